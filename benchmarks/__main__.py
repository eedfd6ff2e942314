"""Run the sections, and write a page for each."""

import pkgutil
from importlib import import_module
from pathlib import Path

import click

from benchmarks import sections
from benchmarks.suite import Suite, machine

_ROOT = Path(__file__).resolve().parents[1]
_SECTIONS = [module.name for module in pkgutil.iter_modules(sections.__path__)]


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default=_ROOT / "models")
@click.option("--only", type=click.Choice(_SECTIONS), multiple=True, help="Run only this section. Repeatable.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default=_ROOT / "build" / "benchmarks")
def main(folder: Path, only: tuple[str, ...], out: Path) -> None:
    """Measure hmsched on the models in FOLDER (default: models/), and write pages and charts to --out."""
    out.mkdir(parents=True, exist_ok=True)
    for name in only or _SECTIONS:
        text = import_module(f"{sections.__name__}.{name}").run(Suite(folder, out)).rstrip()
        page = f"{text}\n\nMade by `python -m benchmarks FOLDER --only {name}` on {machine()}.\n"
        (out / f"{name}.md").write_text(page, encoding="utf-8")
        click.echo(page)
    click.echo(f"The pages and charts are in {out}.")


main()
