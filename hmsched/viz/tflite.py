"""What the report adds about a TFLite model when the real interpreter is at hand."""

from hmsched.errors import Error
from hmsched.export.tflite import planned_bytes
from hmsched.planner import Plan
from hmsched.planner.tflm_file import PlannedFile
from hmsched.run.interpreter import INSTALL, Job, ample_arena, is_installed, run_jobs
from hmsched.targets.tflm import REFERENCE
from hmsched.viz.terminal import printable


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
        room = ample_arena(file.model, max(file.before.bytes, file.after.bytes))
        (run,) = run_jobs([Job(data, room, find_arena=True)])
    except Error as error:
        return [f"The tail was not measured: {printable(str(error))}."]
    if run.failure:
        return [f"The tail was not measured, since TFLite Micro does not load the model: {printable(run.failure)}."]
    lines = [f"Tail: {run.tail:,} bytes, measured on this 64-bit host with the reference kernels; a device's differs."]
    if plan.target == REFERENCE:
        # The gap between the arena and its two parts is only alignment, unless setting up is what decides.
        reason = ", since setting up needs more than the head" if run.least_arena > run.head + run.tail + 64 else ""
        lines.append(f"The smallest whole arena that loads the planned file here is {run.least_arena:,} bytes{reason}.")
    if plan.budget_bytes is not None and plan.fits and plan.arena_bytes + run.tail > plan.budget_bytes:
        lines.append("The budget is for the head alone. With this tail, the arena would be over it.")
    return lines
