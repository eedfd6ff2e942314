"""What the benchmark's sections share."""

import json
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx

import hmsched
from hmsched.run.weights import with_random_weights


@dataclass(frozen=True)
class Model:
    """A model file, and the dims in `NAME.sizes.json` beside it if there is one."""

    name: str
    path: Path
    dims: dict[str, int]

    def with_weights(self) -> onnx.ModelProto:
        """The whole model in memory, with seeded weights where its own are absent."""
        model = with_random_weights(onnx.load(self.path, load_external_data=False), self.path.parent)
        onnx.load_external_data_for_model(model, str(self.path.parent))
        return model


@dataclass(frozen=True)
class Suite:
    """The folder of models to measure, and where the pages and charts go."""

    folder: Path
    out: Path

    @property
    def models(self) -> list[Model]:
        paths = sorted(path for path in self.folder.iterdir() if path.suffix.lower() == ".onnx")
        return [Model(path.stem, path, self.recorded(f"{path.stem}.sizes.json").get("dims", {})) for path in paths]

    @cached_property
    def plannable(self) -> list[Model]:
        """Those that need no more than their dims."""
        return [model for model in self.models if _loads(model)]

    def named(self, *names: str) -> list[Model]:
        """Those of these models that the folder has."""
        return [model for model in self.models if model.name in names]

    def files(self, suffix: str, beside: str) -> list[Path]:
        """The folder's files of this suffix; if it has none, those of the folder of that name `beside` it."""
        neighbour = self.folder.resolve().parent / beside
        return sorted(self.folder.glob(f"*{suffix}")) or sorted(neighbour.glob(f"*{suffix}"))

    def recorded(self, name: str) -> dict[str, Any]:
        """A JSON file in the folder, or nothing."""
        path = self.folder / name
        return dict(json.loads(path.read_text(encoding="utf-8"))) if path.is_file() else {}


def _loads(model: Model) -> bool:
    try:
        hmsched.load(model.path, dims=model.dims)
    except hmsched.Error:
        return False
    return True


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table with all columns but the first aligned to the right, and thousands marked."""

    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells) + " |"

    return "\n".join([line(header), "|---|" + "--:|" * (len(header) - 1), *map(line, rows)])


def median_seconds(
    *works: Callable[[], object], runs: int = 5, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Each one's median time after a warm-up. They take turns, so that a machine's drift hits all alike."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(runs + 1):
        for work, seconds in zip(works, times, strict=True):
            start = clock()
            work()
            seconds.append(clock() - start)
    return [statistics.median(seconds[1:]) for seconds in times]


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, onnx {version('onnx')}"
