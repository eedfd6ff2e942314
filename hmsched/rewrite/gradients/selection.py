"""Which weights are trained, and which tensors lie between them and the outputs."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from hmsched.errors import Error, listing
from hmsched.graph.onnx.structure import Entry
from hmsched.rewrite.gradients.forward import Forward
from hmsched.rewrite.gradients.table import gradient_of, operands


def influencing(forward: Forward, entries: Sequence[Entry], outputs: Iterable[str]) -> set[str]:
    """The float tensors that the outputs' gradients can flow back to."""
    found = set(outputs)
    for entry in reversed(entries):
        if not found.isdisjoint(entry.outputs):
            found.update(name for name in operands(entry) if name and forward.is_float(name))
    return found


def influenced(forward: Forward, entries: Sequence[Entry], weights: Iterable[str]) -> set[str]:
    """The float tensors that change with the weights."""
    found = set(weights)
    for entry in entries:
        if not found.isdisjoint(operands(entry)):
            found.update(name for name in entry.outputs if name and forward.is_float(name))
    return found


def aliases(forward: Forward, entries: Sequence[Entry]) -> dict[str, str]:
    """Each initializer under all its names: exporters store equal weights once, and add Identity nodes."""
    found = {tensor.name: tensor.name for tensor in forward.model.graph.initializer}
    for entry in entries:
        if entry.proto.op_type == "Identity" and entry.inputs[0] in found:
            found[entry.outputs[0]] = found[entry.inputs[0]]
    return found


def trained_weights(forward: Forward, entries: Sequence[Entry], reached: set[str], globs: Sequence[str]) -> list[str]:
    """The initializers that the globs choose among those `reached`; without globs, all but the scalars."""
    trainable = [tensor.name for tensor in forward.model.graph.initializer if tensor.name in reached]
    if not globs:
        chosen = {name for name in trainable if forward.shape(name)}
        if not chosen:
            cure = "name its scalars with --train" if trainable else "export it with its weights as initializers"
            raise Error(f"no float initializer with an axis affects its outputs, so there is nothing to train; {cure}")
    else:
        keys = [(key, name) for key, name in _keys(forward, entries, trainable) if name in reached]
        chosen = {name for glob in globs for name in _matching(glob, keys)}
    return [name for name in trainable if name in chosen]


def _keys(forward: Forward, entries: Sequence[Entry], trainable: list[str]) -> Iterable[tuple[str, str]]:
    """What a weight answers to: its name, and `node:` or `bias:` before the name of a node that uses it."""
    yield from ((name, name) for name in trainable)
    weight_of = aliases(forward, entries)
    for entry in entries:
        row = gradient_of(entry)
        for index, name in enumerate(operands(entry)):
            if name in weight_of and forward.shape(name):
                yield f"node:{entry.name}", weight_of[name]
                added = entry.proto.op_type == "Add" and sum(size != 1 for size in forward.shape(name)) <= 1
                if added or (row and row.bias == index):
                    yield f"bias:{entry.name}", weight_of[name]


def _matching(glob: str, keys: Sequence[tuple[str, str]]) -> list[str]:
    prefix = glob[:5] if glob.startswith(("node:", "bias:")) else ""
    offered = {(key, name): None for key, name in keys if (key.startswith(prefix) if prefix else key == name)}
    if found := [name for key, name in offered if key == glob or fnmatchcase(key, glob)]:
        return found
    names = list(dict.fromkeys(key for key, _ in offered))
    others = "" if prefix else "\nTo choose by the nodes that use them, write 'node:GLOB', or 'bias:GLOB' for biases."
    raise Error(f"--train {glob!r} matches no weight that can be trained; there are {listing(names)}{others}")
