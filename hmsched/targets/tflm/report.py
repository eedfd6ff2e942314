"""What the report adds about a TFLite model when the real interpreter is at hand."""

from hmsched.errors import Error
from hmsched.plans import Plan
from hmsched.targets.tflm.interpreter import INSTALL, Job, ample_arena, is_installed, run_jobs
from hmsched.targets.tflm.kernels import REFERENCE
from hmsched.targets.tflm.planned_file import PlannedFile
from hmsched.targets.tflm.writing import planned_bytes
from hmsched.terminal import printable

_PADDING = 64  # the most that alignment adds to head and tail


def tail_lines(plan: Plan) -> list[str]:
    """The tail and the whole arena of the planned file, as this host measures them."""
    if not plan.graph or not plan.graph.source or plan.graph.source.format != "tflite":
        return []
    if not is_installed():
        return [f"The tail can be measured with the package tflite-micro; {INSTALL}."]
    file = PlannedFile.of(plan)
    if file.model.has_outer_weights:
        return []
    try:
        data = file.data if file.reason_to_keep and file.original_serves else planned_bytes(file)
        room = ample_arena(file.model, max(file.as_stored.bytes, file.after.bytes))
        is_measurable = plan.target == REFERENCE  # other kernels have other scratch
        run, original = run_jobs([Job(one, room, find_arena=is_measurable) for one in (data, file.data)])
    except Error as error:
        return [f"The tail was not measured: {printable(str(error))}."]
    if run.failure:
        return [f"The tail was not measured, since TFLite Micro does not load the model: {printable(run.failure)}."]
    lines = [f"Tail: {run.tail:,} bytes, measured on this 64-bit host with the reference kernels; a device's differs."]
    if is_measurable:
        before = "" if original.failure or file.stored_fault else f"; the original needs {original.least_arena:,}"
        lines.append(f"The smallest whole arena that loads the planned file here is {run.least_arena:,} bytes{before}.")
        if run.least_arena > run.head + run.tail + _PADDING:
            lines.append("That is more than head and tail together, since setting up needs more than the head.")
    whole = max(plan.arena_bytes + run.tail, run.least_arena)
    if plan.budget_bytes is not None and plan.fits and whole > plan.budget_bytes:
        lines.append(
            f"The budget is for the head alone. The whole arena is {whole - plan.budget_bytes:,} bytes over it."
        )
    return lines
