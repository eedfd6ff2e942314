"""The text report of `hmsched fit`."""

from collections.abc import Sequence
from pathlib import Path

from hmsched.plans import Plan
from hmsched.rewrite.fitting import Figures, Fit
from hmsched.rewrite.tiling.operators import can_run_in_pieces
from hmsched.terminal import printable, shortened, table
from hmsched.units import format_shape, format_size

_SHOWN_TENSORS = 5


def fit_report(fit: Fit, written: Path | None = None) -> str:
    """The figures before and after, what holds the arena if that matters, and the verdict."""
    plan = fit.plan
    changed = fit.after != fit.before
    rows = [("before", fit.before), ("after" if fit.fits else "smallest", fit.after)]
    if fit.tradeoff or not changed:
        rows = [("as it is" if point == fit.before else "", point) for point in fit.tradeoff or [fit.before]]
    notes = [f"Note: {printable(note)}" for note in (*fit.notes, *_caveats(fit))] if fit.fits else []
    obstacle = _obstacle(plan) if plan.budget_bytes is None or not fit.fits else []
    sections = [_table(fit.before, rows), obstacle, notes, _verdict(fit, changed, written)]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _change(old: int, new: int) -> str:
    if old == new or not old:
        return ""
    return f"{new / old - 1:+.1%}" if abs(new - old) * 1000 >= old else f"{new / old - 1:+.3%}"


def _table(before: Figures, points: Sequence[tuple[str, Figures]]) -> list[str]:
    rows = [["", "arena bytes", "", "multiplications", "", "nodes"]]
    for label, (arena, macs, nodes) in points:
        saving, extra = _change(before.arena_bytes, arena), _change(before.macs, macs)
        rows.append([label, f"{arena:,}", saving, f"{macs:,}", extra, f"{nodes:,}"])
    return table(rows, right=range(1, 6))


def _caveats(fit: Fit) -> list[str]:
    caveats = []
    if fit.plan.io == "external":
        caveats.append("The inputs and outputs are the caller's, and come on top of the arena.")
    if not fit.plan.repeatable:
        caveats.append("The time limit cut a search short, so another run may differ; keep the model and its plan.")
    return caveats


def _obstacle(plan: Plan) -> list[str]:
    """What is live at the peak, and why it cannot be less."""
    live, number = plan.live_at(plan.peak_step), plan.peak_step
    if not plan.peak_bytes:
        return []
    step = plan.steps[number] if number >= 0 else None
    where = f"step {number}, {printable(step.op)} {shortened(step.name, 70)}" if step else "the inputs"
    roles = dict.fromkeys(plan.outputs, "an output") | dict.fromkeys(plan.inputs, "an input")
    rows = [
        [shortened(tensor.name), format_shape(tensor.shape), format_size(tensor.bytes), roles.get(tensor.name, "")]
        for tensor in live[:_SHOWN_TENSORS]
    ]
    if rest := live[_SHOWN_TENSORS:]:
        rows.append([f"and {len(rest):,} more", "", format_size(sum(tensor.bytes for tensor in rest)), ""])
    if step and step.scratch:
        rows.append(["(its bodies)" if step.bodies else "(scratch)", "", format_size(step.scratch.bytes), ""])
    lines = [f"What holds it at {plan.arena_bytes:,} bytes: {where}", *table(rows, right=(2,), indent="  ")]
    if step and step.node and not step.fused and not can_run_in_pieces(step.node):
        lines.append(f"This {printable(step.op)} cannot run in pieces.")
    elif step and any(tensor.bounded for tensor in live if tensor.name in (*step.inputs, *step.outputs)):
        lines.append(f"This {printable(step.op)} cannot run in pieces, since its size depends on data.")
    if (gaps := plan.arena_bytes - plan.peak_bytes) * 20 > plan.arena_bytes and plan.timed_out:
        lines.append(f"Gaps between tensors add {format_size(gaps)}; a longer --time-limit may close them.")
    if 2 * sum(tensor.bytes for tensor in live if tensor.name in roles) >= plan.peak_bytes:
        lines.append("Inputs and outputs stay whole; with --io external they lie outside the arena.")
    return lines


def _verdict(fit: Fit, changed: bool, written: Path | None) -> list[str]:
    budget, arena = fit.plan.budget_bytes, fit.plan.arena_bytes
    cap = f"with at most {fit.max_extra:g}% more multiplications"
    if budget is None:
        lines = [f"The smallest arena found {cap} is {arena:,} bytes ({format_size(arena)})."]
    elif fit.fits:
        how = "it fits" if changed else "the model fits as it is"
        lines = [f"Budget: {budget:,} bytes; {how}, with {budget - arena:,} to spare."]
    else:
        return [
            f"Budget: {budget:,} bytes; over by {arena - budget:,}. The smallest arena found {cap} is {arena:,} bytes.",
            "Nothing was written.",
        ]
    if written:
        return [*lines, f"Wrote {printable(str(written))}."]
    cure = "-o FILE.onnx writes it" + (", and --budget SIZE picks the cheapest that fits" if budget is None else "")
    return [*lines, f"Nothing was written; {cure}."] if changed else lines
