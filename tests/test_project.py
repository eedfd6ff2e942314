"""The promises of the project as a whole: one-way imports, listed public names, and docs that hold."""

import ast
import re
from importlib import import_module

import click
import pytest

from hmsched.cli import hmsched as commands

from support import ROOT

LAYERS = ["graph", "memory", "sched", "arena", "targets", "planner", "export", "rewrite", "run", "viz", "saving", "cli"]
PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "hmsched":
            yield from node.module.split(".")[1:2] or [alias.name for alias in node.names]


def test_a_layer_imports_only_from_those_before_it():
    backwards = set()
    for path in (ROOT / "hmsched").rglob("*.py"):
        layer = path.relative_to(ROOT / "hmsched").parts[0].removesuffix(".py")
        later = LAYERS[LAYERS.index(layer) + 1 :] if layer in LAYERS else [] if layer.startswith("__") else LAYERS
        backwards |= {(path.name, part) for part in imported_parts(path) if part in later}
    assert backwards == set()


def test_the_arena_knows_nothing_of_graphs():
    parts = {part for path in (ROOT / "hmsched" / "arena").glob("*.py") for part in imported_parts(path)}
    assert parts & set(LAYERS) == {"arena"}


@pytest.mark.parametrize("package", ["hmsched", "hmsched.arena", "hmsched.run", "hmsched.viz"])
def test_the_public_names_are_those_that_the_docs_list(package):
    row = re.search(rf"^\| `{package}` \|(.*)", (ROOT / "docs" / "library.md").read_text(encoding="utf-8"), re.M)
    module = import_module(package)
    assert sorted(re.findall(r"`(\w+)`", row[1])) == sorted(module.__all__)
    assert all(getattr(module, name) for name in module.__all__)


def test_every_flag_is_in_the_manual():
    context, manual = click.Context(commands), (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    options = [own for name in commands.list_commands(context) for own in commands.get_command(context, name).params]
    assert {flag for own in options for flag in own.opts if flag[0] == "-" and f"`{flag}" not in manual} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
