"""TFLite models in TFLite Micro's interpreter, before and after planning."""

from importlib.metadata import version
from pathlib import Path

import hmsched
from benchmarks.suite import Suite, table
from hmsched.targets.tflm.interpreter import INSTALL, Job, ample_arena, is_installed, run_jobs
from hmsched.targets.tflm.planned_file import PlannedFile
from hmsched.targets.tflm.writing import planned_bytes

_TITLE = "# TFLite Micro"
_CMSIS = ("tflm-cmsis-dsp", "tflm-cmsis-mve")


def run(suite: Suite) -> str:
    paths = suite.files(".tflite", beside="tflite")
    if not paths:
        return f"{_TITLE}\n\nNot measured: neither the folder nor a folder `tflite` beside it holds a .tflite file."
    if not is_installed():
        return f"{_TITLE}\n\nNot measured: it needs the package tflite-micro; {INSTALL}."
    plans, refusals = [], []
    for path in paths:
        try:
            plans.append(hmsched.plan(path))
        except hmsched.Error as error:
            refusals.append(f"Refused: {error}.")
    header = ["model", "head before", "head after", "saved", "lower bound", "tail", "arena before", "arena after"]
    return "\n\n".join(
        [
            _TITLE,
            f"Bytes, measured in tflite-micro {version('tflite-micro')} with the reference kernels on a 64-bit host. "
            "*Before* is the file as it is, and *after* is the planned file. *Arena* is the smallest whole arena that "
            "loads it, in steps of 16. *Predicted* says whether the report gave both heads exactly, and *identical* "
            "whether `hmsched verify` passed.",
            table([*header, "predicted", "identical"], map(_measured, plans)),
            *refusals,
            "## With CMSIS-NN",
            "Heads in bytes, computed and not measured: the kernels' scratch comes from reading their source.",
            table(["model", "DSP before", "DSP after", "MVE before", "MVE after"], map(_computed, plans)),
        ]
    )


def _measured(plan: hmsched.Plan) -> list[object]:
    file, name = PlannedFile.of(plan), Path(plan.model).stem
    room = ample_arena(file.model, file.as_stored.bytes)
    before, after = run_jobs([Job(data, room, find_arena=True) for data in (file.data, planned_bytes(file))])
    if before.failure or after.failure:
        return [name, "does not load", *[""] * 8]
    predicted = (before.head, after.head) == (plan.baselines["tflm"].arena_bytes, plan.arena_bytes)
    heads = [before.head, after.head, f"{1 - after.head / (before.head or 1):.1%}", plan.arena_lower_bound]
    verdicts = ("yes" if predicted else "no", _identical(plan))
    return [name, *heads, after.tail, before.least_arena, after.least_arena, *verdicts]


def _identical(plan: hmsched.Plan) -> str:
    try:
        return "yes" if hmsched.verify(plan) else "no"
    except hmsched.Error:
        return "the original does not run"


def _computed(reference: hmsched.Plan) -> list[object]:
    plans = (hmsched.plan(PlannedFile.of(reference).graph, target=target) for target in _CMSIS)
    sizes = (size for plan in plans for size in (plan.baselines["tflm"].arena_bytes, plan.arena_bytes))
    return [Path(reference.model).stem, *sizes]
