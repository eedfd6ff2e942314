"""The report's section on cascades and memories."""

from hmsched.plans import Cascade, Plan
from hmsched.terminal import shortened, table
from hmsched.units import format_size

_SHOWN_CASCADES = 12


def cascade_lines(plan: Plan) -> list[str]:
    if not plan.cascades:
        return ["No cascades: each step runs from its first row to its last."]
    inside = sum(cascade.last + 1 - cascade.first for cascade in plan.cascades)
    rows = [["steps", "from", "to", "rings", "in rings", "most live"]]
    rows += [_row(plan, cascade) for cascade in plan.cascades[:_SHOWN_CASCADES]]
    lines = [f"Cascades: {len(plan.cascades):,}, which run {inside:,} of the {len(plan.steps):,} steps row by row."]
    lines += table(rows, right=(3, 4, 5), indent="  ")
    if len(plan.cascades) > _SHOWN_CASCADES:
        lines.append(f"  and {len(plan.cascades) - _SHOWN_CASCADES:,} more; --json lists all")
    return lines


def _row(plan: Plan, cascade: Cascade) -> list[str]:
    steps = plan.steps[cascade.first : cascade.last + 1]
    rings = [own for own in plan.tensors if own.rows is not None and cascade.first <= own.first <= cascade.last]
    return [
        f"{cascade.first}-{cascade.last}",
        shortened(steps[0].op, 24),
        shortened(steps[-1].op, 24),
        f"{len(rings):,}",
        format_size(sum(ring.bytes for ring in rings)),
        format_size(max(step.live_bytes for step in steps)),
    ]


def slow_lines(plan: Plan) -> list[str]:
    if plan.slow_bytes is None:
        return []
    count = sum(tensor.memory == "slow" for tensor in plan.tensors)
    return [
        f"Fast memory: {plan.arena_bytes:,} bytes. Slow memory: {plan.slow_bytes:,} bytes, for {count:,} tensors.",
        f"Each run reads {plan.slow_read_bytes or 0:,} bytes of rows in the slow memory, "
        f"and writes {plan.slow_written_bytes or 0:,}.",
    ]


def remedies(plan: Plan) -> list[str]:
    """What would let a plan that is over its limit need less."""
    ends = [tensor for tensor in plan.tensors if tensor.name in (*plan.inputs, *plan.outputs)]
    has_integers = any(tensor.dtype != "float32" for tensor in plan.tensors)
    found = ["--reuse overlap"] if plan.reuse != "overlap" else []
    if has_integers and not plan.quantized_io and any(tensor.dtype == "float32" for tensor in ends):
        found.append("--quantized-io")
    if not plan.channels_last and any(step.op == "Transpose" for step in plan.steps[:1]):
        found.append("--channels-last")
    if plan.io == "kept":
        found.append("--io shared")
    if plan.io != "external":
        found.append("--io external, if the input already lies in a buffer of yours")
    found.append("--slow-ram, if there is a second memory" if plan.slow_bytes is None else "a larger --slow-ram")
    return [*found, *([] if has_integers else ["quantising"]), "a smaller input"]
