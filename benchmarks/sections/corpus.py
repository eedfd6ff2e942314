"""Bytes and time on a folder of models, beside other planners."""

import statistics
import time
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import onnx
from matplotlib.figure import Figure

import hmsched
from benchmarks.processes import command, python
from benchmarks.suite import Model, Suite, median_seconds, table
from hmsched.viz.style import AMBER, BLUE, GREY, PURPLE

_LOAD = "import onnx, sys; onnx.load(sys.argv[1], load_external_data=False)"


@dataclass(frozen=True)
class _Result:
    name: str
    plan: hmsched.Plan
    greedy_bytes: int
    onnxsim_bytes: int | None
    onnxsim_unplanned: int
    onnxsim_seconds: float
    plan_seconds: float
    command_seconds: float
    load_seconds: float

    @property
    def saving(self) -> float:
        return 1 - self.plan.arena_bytes / self.greedy_bytes if self.greedy_bytes else 0


def run(suite: Suite) -> str:
    results = [_measured(model) for model in suite.plannable]
    if not results:
        return "# Bytes and time\n\nNot measured: the folder holds no ONNX model that plans as it is."
    _chart(results, suite.out / "corpus.png")
    same = [result.name for result in results if result.saving <= 0]
    left_out = [model.name for model in suite.models if model not in suite.plannable]
    ratio = statistics.median(result.command_seconds / result.load_seconds for result in results)
    parts = [
        "# Bytes and time",
        f"With default options, the arena equals its proved lower bound on "
        f"{sum(result.plan.optimal for result in results)} of {len(results)} models. **On {len(same)} hmsched gains "
        "nothing** over the file's order with greedy packing; there it only proves that no order does better."
        + f" Left out, since they need more than their dims: {', '.join(left_out)}."
        * bool(left_out),
        "![The arena of each model beside that of the file's order with greedy packing](corpus.png)",
        "## Bytes",
        f"*Greedy* is `--scheduler file --allocator greedy`. *onnxsim* is `plan_activation_memory` of onnxsim "
        f"{version('onnxsim')} in the same run. Its arena lacks the *unplanned* tensors, of which some are constants.",
        table(["model", "steps", "greedy", "onnxsim", "unplanned", "hmsched", "bound", "saved"], map(_bytes, results)),
        "## Time",
        "Seconds. *hmsched* and *onnxsim* are one library call each, reading the file included. *Command* is the whole "
        "`hmsched plan` process, and *load* a Python process that only calls `onnx.load`, both the median of 3 runs. "
        f"On the median model the command takes **{ratio:.1f} times** as long as the load.",
        table(["model", "hmsched", "onnxsim", "command", "load"], map(_seconds, results)),
    ]
    return "\n\n".join([*parts, *_beside_hmcos(suite, results)])


def _measured(model: Model) -> _Result:
    start = time.perf_counter()
    plan = hmsched.plan(model.path, dims=model.dims)
    seconds = time.perf_counter() - start
    greedy = hmsched.plan(model.path, dims=model.dims, scheduler="file", allocator="greedy")
    flags = [f"--dim={name}={value}" for name, value in model.dims.items()]
    whole, load = median_seconds(
        partial(command, "plan", model.path, *flags), partial(python, "-c", _LOAD, model.path), runs=3
    )
    return _Result(model.name, plan, greedy.arena_bytes, *_onnxsim(model.path, plan), seconds, whole, load)


def _onnxsim(path: Path, plan: hmsched.Plan) -> tuple[int | None, int, float]:
    from onnxsim import plan_activation_memory

    start = time.perf_counter()
    model, shapes = onnx.load(path, load_external_data=False), {tensor.name: tensor.shape for tensor in plan.tensors}
    for value in (value for value in model.graph.input if value.name in plan.inputs):
        for dim, size in zip(value.type.tensor_type.shape.dim, shapes[value.name], strict=False):
            dim.dim_value = size
    try:
        theirs = plan_activation_memory(model)
    except (RuntimeError, ValueError):
        return None, 0, time.perf_counter() - start
    return theirs.arena_bytes, len(theirs.unplanned), time.perf_counter() - start


def _bytes(result: _Result) -> list[object]:
    plan = result.plan
    theirs = ["fails", ""] if result.onnxsim_bytes is None else [result.onnxsim_bytes, result.onnxsim_unplanned]
    ours = [plan.arena_bytes, "met" if plan.optimal else plan.arena_lower_bound, f"{result.saving:.1%}"]
    return [result.name, len(plan.steps), result.greedy_bytes, *theirs, *ours]


def _seconds(result: _Result) -> list[object]:
    times = (result.plan_seconds, result.onnxsim_seconds, result.command_seconds, result.load_seconds)
    return [result.name, *(f"{seconds:.2f}" for seconds in times)]


def _beside_hmcos(suite: Suite, results: list[_Result]) -> list[str]:
    recorded = suite.recorded("peers.json").get("hmcos", {}).get("models", {})
    rows, total = [], 0.0
    for result in (result for result in results if result.name in recorded):
        ours = hmsched.plan(result.plan.graph or "", reuse="hmcos")
        theirs = recorded[result.name].get("hierarchical") or {}
        figures = [theirs.get(name, "aborts") for name in ("peak_bytes", "arena_bytes", "cpu_seconds")]
        rows.append([result.name, figures[0], ours.peak_bytes, figures[1], ours.arena_bytes, figures[2]])
        total += result.command_seconds
    text = (
        "HMCOS (DAC 2022) is not run here: its figures are those recorded in the folder's `peers.json`, on another "
        "machine. hmsched plans with `--reuse hmcos`, the paper's rule. With default options, its whole commands for "
        f"these {len(rows)} models take **{total:.1f} s** together."
    )
    header = ["model", "HMCOS peak", "hmsched peak", "HMCOS arena", "hmsched arena", "HMCOS seconds"]
    return ["## Beside HMCOS", text, table(header, rows)] if rows else []


def _chart(results: list[_Result], path: Path) -> None:
    results = sorted((result for result in results if result.greedy_bytes), key=lambda result: result.saving)
    figure = Figure(figsize=(10, 1.4 + 0.23 * len(results)), layout="constrained")
    sizes, times = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    rows = range(len(results))
    sizes.barh(rows, [100 * (1 - result.saving) for result in results], color=BLUE, label="hmsched")
    whole = [(row, r) for row, r in enumerate(results) if r.onnxsim_bytes and not r.onnxsim_unplanned]
    shares = [100 * (result.onnxsim_bytes or 0) / result.greedy_bytes for _, result in whole]
    sizes.plot(shares, [row for row, _ in whole], "D", color=AMBER, label="onnxsim, where it plans every tensor")
    sizes.axvline(100, color=GREY, linestyle="--", label="file order, greedy")
    sizes.set_yticks(rows, [result.name for result in results], parse_math=False)
    sizes.set(xlabel="arena (% of the file's order with greedy packing)", ylim=(-0.7, len(results) - 0.3))
    times.plot([result.plan_seconds for result in results], rows, "o", color=BLUE)
    times.plot([result.onnxsim_seconds for result in results], rows, "D", color=AMBER)
    times.plot([result.command_seconds for result in results], rows, "x", color=PURPLE, label="the whole command")
    times.set(xlabel="time (seconds)", xscale="log")
    times.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)
