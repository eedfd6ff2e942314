"""Time and memory on generated graphs of 10,000 and 100,000 steps."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx

import hmsched
import models
from benchmarks.processes import command
from benchmarks.suite import Suite, table

_BUILDERS = (models.wired_stack, models.deep_transformer, models.fan_out)
_LIMITS = (1, 3)


def run(suite: Suite) -> str:
    graphs = {f"{build.__name__}, 10,000 steps": hmsched.load(build(10_000)) for build in _BUILDERS}
    graphs |= {f"tangle, {steps:,} steps": hmsched.load(models.tangle(steps)) for steps in (5_000, 20_000)}
    graphs["randwire, seed 3"] = hmsched.load(models.randwire(3, resolution=32))
    graphs |= {own.name: hmsched.load(own.path, dims=own.dims) for own in suite.named("resnet18_train_b8")}
    return "\n\n".join(
        [
            "# Large graphs",
            "One whole `hmsched plan` process with default options on graphs from `models/scale.py`: its seconds, its "
            "largest resident size in MiB, and what it says of the arena.",
            table(
                ["graph", "steps", "seconds", "MiB", "time grows", "memory grows", "arena"],
                (row for build in _BUILDERS for row in _growth(build)),
            ),
            "## The time limit",
            "Seconds that `hmsched.plan` takes on a loaded graph; a star marks a search that the limit cut short.",
            table(
                ["graph", *(f"limit {limit} s" for limit in _LIMITS)],
                ([name, *(_limited(graph, limit) for limit in _LIMITS)] for name, graph in graphs.items()),
            ),
        ]
    )


def _growth(build: Callable[[int], onnx.ModelProto]) -> list[list[object]]:
    runs = {}
    with tempfile.TemporaryDirectory() as folder:
        for steps in (10_000, 100_000):
            onnx.save(build(steps), Path(folder) / "model.onnx")
            runs[steps] = command("plan", Path(folder) / "model.onnx")
    small, rows = runs[10_000], list[list[object]]()
    for steps, own in runs.items():
        ratios = (own.seconds / small.seconds, own.resident_bytes / small.resident_bytes)
        growth = ["" if own is small else f"{ratio:.1f}x" for ratio in ratios]
        verdict = "at its bound" if b"needs less" in own.output else "above its bound"
        rows.append([build.__name__, steps, f"{own.seconds:.1f}", own.resident_bytes >> 20, *growth, verdict])
    return rows


def _limited(graph: hmsched.Graph, limit: float) -> str:
    start = time.perf_counter()
    plan = hmsched.plan(graph, time_limit=limit)
    return f"{time.perf_counter() - start:.2f}" + "\\*" * plan.timed_out
