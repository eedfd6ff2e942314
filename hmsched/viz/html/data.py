"""What the report's script needs to know of a plan."""

from collections.abc import Callable
from typing import Any

from hmsched.plans import Plan, Step
from hmsched.plans.buffers import PlacedBuffer, skyline
from hmsched.viz.curves import curves_of, headroom
from hmsched.viz.modules import Module, module_tree
from hmsched.viz.peaks import next_peaks, runs_above
from hmsched.viz.style import as_typed, counted, kernel_of, shape_of


def report_data(plan: Plan) -> dict[str, Any]:
    """Plain data. The long lists hold rows, not objects, which halves the file; `model.js` names their columns."""
    blocks, tensors = plan.buffers, plan.tensors
    number_of = {tensor.name: number for number, tensor in enumerate(tensors)}
    last_reader = {name: number for number, step in enumerate(plan.steps) for name in step.inputs}
    outputs, live = set(plan.outputs), dict(enumerate(step.live_bytes for step in plan.steps))

    def block_row(block: PlacedBuffer) -> list[Any]:
        return [block.offset, block.bytes, block.first, block.last, [number_of[t.name] for t in block.tensors]]

    return {
        "peakStep": plan.peak_step,
        "arenaBytes": plan.arena_bytes,
        "arenaTop": headroom(plan, plan.arena_bytes),
        "overBudget": [] if plan.budget_bytes is None else runs_above(live, plan.budget_bytes),
        "curves": [
            {"kind": c.kind, "name": c.name, "bytes": c.bytes, "live": c.live_bytes, "remark": c.remark}
            for c in curves_of(plan)
        ],
        "skyline": skyline(blocks, len(plan.steps)),
        "steps": [[as_typed(s.name), as_typed(s.op), kernel_of(s), [*map(as_typed, s.fused)]] for s in plan.steps],
        "tensors": [
            [as_typed(t.name), shape_of(t), t.dtype, t.bytes, t.offset, t.first, t.last, last_reader.get(t.name)]
            for t in tensors
        ],
        "bodies": {number: _bodies(step) for number, step in enumerate(plan.steps) if step.bodies},
        "outputs": [number for name, number in number_of.items() if name in outputs],
        "blocks": [block_row(block) for block in blocks],
        "peaks": _peaks(plan, block_row),
        "modules": _modules(module_tree(plan)),
    }


def _peaks(plan: Plan, block_row: Callable[[PlacedBuffer], list[Any]]) -> list[dict[str, Any]]:
    return [
        {
            "bytes": p.bytes,
            "steps": p.steps,
            "largest": block_row(p.largest),
            "next": p.next_bytes,
            "runs": p.above_next,
        }
        for p in next_peaks(plan)
    ]


def _bodies(step: Step, path: str = "") -> list[dict[str, Any]]:
    """Each body at any depth, with what it holds in the step's scratch at its own peak."""
    found = []
    for body in step.bodies:
        name = path + body.name
        top = max(range(len(body.steps)), key=lambda number: body.steps[number].live_bytes, default=-1)
        live = {t.buffer: t for t in sorted(body.tensors, key=lambda t: t.first) if t.first <= top <= t.last}
        rows = [[as_typed(t.name), shape_of(t), t.dtype, t.bytes, t.offset] for t in live.values()]
        place = f" at {body.steps[top].op} {body.steps[top].name}" if body.steps else ""
        if body.steps and (scratch := body.steps[top].scratch):
            rows.append([f"({kernel_of(body.steps[top])})", "", "", scratch.bytes, scratch.offset])
        title = f"{name}: {counted(len(body.steps), 'step')}, with its peak{place}"
        found.append({"title": as_typed(title), "live": rows})
        found += [inner for own in body.steps for inner in _bodies(own, f"{name}/")]
    return found


def _modules(parent: Module) -> list[list[Any]]:
    """The modules inside one, those that matter most to the peak first."""
    inside = sorted(parent.children.values(), key=lambda module: (-module.held_bytes, -module.peak_bytes))
    return [
        [as_typed(m.name), m.steps, m.held_bytes, m.peak_bytes, m.peak_step, m.made_bytes, _modules(m)] for m in inside
    ]
