"""Memory by module."""

from dataclasses import dataclass, field

from hmsched.plans import Plan
from hmsched.plans.buffers import live_buffers, unshared_bytes
from hmsched.plans.difference import INPUTS

_DEEPEST = 12


@dataclass
class Module:
    """A module's figures, with those of the modules inside it."""

    name: str
    steps: int = 0
    peak_bytes: int = 0  # the most that is live, in the whole model, at one of its steps
    peak_step: int = -1
    held_bytes: int = 0  # of its making, at the plan's peak
    made_bytes: int = 0  # all that its steps write, shared or not
    children: dict[str, "Module"] = field(default_factory=dict)


def module_tree(plan: Plan) -> Module:
    """The whole model as a tree. A step without a module goes under its operator."""
    root, peak = Module(plan.model), plan.peak_step
    made, held = [0] * (len(plan.steps) + 1), [0] * (len(plan.steps) + 1)  # the last is step -1, the inputs
    for tensor in plan.tensors:
        made[tensor.first] += tensor.bytes
    live = live_buffers(plan.buffers, peak)
    for buffer, size in zip(live, unshared_bytes(live), strict=True):
        held[buffer.maker_at(peak)] += size
    for number, step in enumerate(plan.steps):
        for module in _along(root, step.module_path[:_DEEPEST]):
            module.steps += 1
            module.held_bytes += held[number]
            module.made_bytes += made[number]
            if module.peak_step < 0 or step.live_bytes > module.peak_bytes:
                module.peak_bytes, module.peak_step = step.live_bytes, number
    if made[-1]:
        for module in _along(root, (INPUTS,)):
            module.held_bytes += held[-1]
            module.made_bytes += made[-1]
    return root


def _along(root: Module, path: tuple[str, ...]) -> list[Module]:
    modules = [root]
    for name in path:
        modules.append(modules[-1].children.setdefault(name, Module(name)))
    return modules
