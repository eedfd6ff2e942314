"""What the peak of a training step is made of."""

from collections import Counter

from hmsched.planner import Plan
from hmsched.units import format_size
from hmsched.viz.terminal import table

_ACTIVATIONS, _GRADIENTS, _WEIGHTS = "saved activations", "gradients", "weights"


def peak_split(plan: Plan) -> list[str]:
    """The report's lines on a training step's peak; none for another model."""
    shares = peak_shares(plan)
    if not shares or not plan.peak_bytes:
        return []
    rows = [[kind, format_size(size), f"{size / plan.peak_bytes:.0%}", ""] for kind, size in shares.items()]
    if plan.constant_bytes:
        rows[2][3] = f"and {format_size(plan.constant_bytes)} of constants outside the arena"
    return ["The peak of this training step holds:", *table(rows, right=(1, 2), indent="  ")]


def peak_shares(plan: Plan) -> dict[str, int]:
    """The bytes of each kind at the peak. Only inputs and outputs are told by name, so it survives any rewrite."""
    inputs, outputs = set(plan.inputs), set(plan.outputs)
    weights = {name for name in inputs if f"{name}_new" in outputs}
    seeds = inputs & {f"{name}_grad" for name in outputs}
    if "loss" in outputs:
        seeds |= inputs & {"labels"}
    if not seeds or not (weights or any(name.endswith("_grad") for name in outputs)):
        return {}
    kinds = dict.fromkeys(inputs, _ACTIVATIONS) | dict.fromkeys(seeds, _GRADIENTS) | dict.fromkeys(weights, _WEIGHTS)
    for step in plan.steps:
        read = {kinds[name] for name in step.inputs}
        kind = _GRADIENTS if _GRADIENTS in read else _WEIGHTS if read == {_WEIGHTS} else _ACTIVATIONS
        for name in step.outputs:
            kinds[name] = _WEIGHTS if name in outputs and name.removesuffix("_new") in weights else kind
    shares = Counter(dict.fromkeys((_ACTIVATIONS, _GRADIENTS, _WEIGHTS), 0))
    for tensor in plan.live_at(plan.peak_step):
        shares[kinds[tensor.name]] += tensor.bytes
    if rest := plan.peak_bytes - shares.total():
        shares["scratch"] = rest
    return dict(shares)
