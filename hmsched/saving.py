"""Write a plan in the form that a file's suffix names."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from hmsched.errors import Error
from hmsched.export.c_header import DEFAULT_PREFIX, to_c_header
from hmsched.files import check_destination, write_file
from hmsched.planner import Plan


def _lazy(module: str, function: str) -> Callable[..., Any]:
    """A writer is imported only when it is used, since some are slow to load."""
    return lambda *arguments: getattr(import_module(f"hmsched.{module}"), function)(*arguments)


_TEXTS: dict[str, Callable[[Plan], str]] = {
    ".json": Plan.to_json,
    ".csv": _lazy("export.table", "to_csv"),
    ".dot": _lazy("viz.dot", "graph_dot"),
    ".html": _lazy("viz.html", "html_report"),
}
_MODELS: dict[str, Callable[[Plan, Path], None]] = {
    ".onnx": _lazy("targets.onnxruntime.writing", "write_onnx"),
    ".tflite": _lazy("targets.tflm.writing", "write_tflite"),
}
SUFFIXES = (*_MODELS, *_TEXTS, ".h")


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse a destination before any time is spent on planning."""
    if path.suffix.lower() not in SUFFIXES:
        hint = "; `hmsched draw` makes pictures" if path.suffix.lower() in (".svg", ".png", ".pdf") else ""
        raise Error(f"{path}: cannot tell what to write; end the name with one of {', '.join(SUFFIXES)}{hint}")
    check_destination(path, *inputs)


def save(plan: Plan, path: str | os.PathLike[str], *, c_prefix: str = DEFAULT_PREFIX) -> None:
    """Write the plan, or the model in its order, by the suffix of `path`. The file appears whole or not at all."""
    if not isinstance(plan, Plan) or not isinstance(path, str | os.PathLike):
        raise Error("save takes a Plan and then a path")
    path = Path(path)
    check_output(path, plan.graph.source.path if plan.graph and plan.graph.source else None)
    suffix = path.suffix.lower()
    if suffix in _MODELS:
        _MODELS[suffix](plan, path)
    else:
        write_file(path, to_c_header(plan, c_prefix) if suffix == ".h" else _TEXTS[suffix](plan))
