"""What the peak of a training step is made of."""

from hmsched.plans import Plan
from hmsched.plans.buffers import live_buffers, unshared_bytes
from hmsched.terminal import table
from hmsched.units import format_size

_ACTIVATIONS, _GRADIENTS, _WEIGHTS = "saved activations", "gradients", "weights"
_UPDATED = ("{}_new", "updated.{}", "updated_{}", "new_{}")  # the first is what `hmsched backward` writes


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
    kinds = _kinds(plan)
    if not kinds:
        return {}
    shares = dict.fromkeys((_ACTIVATIONS, _GRADIENTS, _WEIGHTS), 0)
    stored = {tensor.buffer for tensor in plan.tensors if tensor.first < 0 and kinds[tensor.name] == _WEIGHTS}
    live = [buffer for buffer in live_buffers(plan.buffers, plan.peak_step) if buffer.tensors]
    for buffer, size in zip(live, unshared_bytes(live), strict=True):
        tensor = buffer.tensor_at(plan.peak_step)
        shares[_WEIGHTS if tensor.buffer in stored else kinds[tensor.name]] += size
    if rest := plan.peak_bytes - sum(shares.values()):
        shares["scratch"] = rest
    return shares


def _kinds(plan: Plan) -> dict[str, str]:
    """A gradient is whatever depends on the outputs' gradients or the labels. Empty unless it is a training step."""
    inputs, outputs = set(plan.inputs), set(plan.outputs)
    seeded = {name for name in outputs if f"{name}_grad" in inputs}
    seeds = {f"{name}_grad" for name in seeded} | (inputs & {"labels"} if "loss" in outputs else set())
    results = outputs - seeded  # the forward model's own state has a seed, and is no weight
    updates = {new: name for name in inputs for form in _UPDATED if (new := form.format(name)) in results}
    if not seeds or not (updates or any(name.endswith("_grad") for name in results)):
        return {}
    kinds = dict.fromkeys(inputs, _ACTIVATIONS) | dict.fromkeys(seeds, _GRADIENTS)
    kinds |= dict.fromkeys(updates.values(), _WEIGHTS)
    for step in plan.steps:
        read = {kinds[name] for name in step.inputs}
        kind = _WEIGHTS if read == {_WEIGHTS} else _ACTIVATIONS
        if _GRADIENTS in read:
            kind = _GRADIENTS
        kinds.update((name, _WEIGHTS if name in updates else kind) for name in step.outputs)
    return kinds
