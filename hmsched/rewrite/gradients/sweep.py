"""The walk from the outputs back to the weights, and the order of the nodes that it writes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import onnx

from hmsched.errors import Error
from hmsched.graph.onnx.stored import plain_attributes
from hmsched.graph.onnx.structure import Entry
from hmsched.graph.traits import VIEWS
from hmsched.rewrite.gradients.selection import influenced, influencing
from hmsched.rewrite.gradients.site import Site
from hmsched.rewrite.gradients.table import gradient_of, operands, settings
from hmsched.rewrite.gradients.tape import Tape, Term

_CURE = "Choose weights that lie after it with --train, or export the model without it."


def weight_gradients(
    tape: Tape, entries: Sequence[Entry], seeds: Mapping[str, Term], weights: Sequence[str]
) -> Iterator[tuple[str, Term]]:
    """Each weight's gradient, as soon as it is whole and the weight has had its last reader."""
    forward, trained = tape.forward, set(weights)
    changing, reached = influenced(forward, entries, weights), influencing(forward, entries, seeds)
    gradients = {name: seed for name, seed in seeds.items() if name in changing}
    unread = Counter(name for entry in entries for name in entry.inputs + entry.captured if name in trained)
    yield from ((name, gradients[name]) for name in weights if not unread[name])
    for entry in reversed(entries):
        if (row := gradient_of(entry)) and row.check:
            row.check(forward, entry)
        if not reached.isdisjoint(entry.outputs) and (steered := changing.intersection(settings(entry))):
            raise Error(
                f"{entry.label} has no gradient for its input {min(steered)!r}, which training changes\n{_CURE}"
            )
        if any(name in gradients for name in entry.outputs):
            tape.forget()
            # Going backwards, the weights' gradients come first, so the saved input is freed before its own is made.
            for index, name in reversed(list(enumerate(operands(entry)))):
                if name in changing:
                    tape.stem = f"{name}_grad"
                    share = _differentiate(tape, entry, index, [gradients.get(output) for output in entry.outputs])
                    gradients[name] = gradients[name] + share if name in gradients else share
        for name in filter(trained.__contains__, entry.inputs + entry.captured):
            unread[name] -= 1
            if not unread[name]:
                yield name, gradients[name]


def _differentiate(tape: Tape, entry: Entry, index: int, gradients: Sequence[Term | None]) -> Term:
    row = gradient_of(entry)
    if not row or (row.outputs and any(gradients[row.outputs :])):
        what = " for its later outputs" if row else ""
        raise Error(f"{entry.label} has no gradient{what}, and lies between a trained weight and an output\n{_CURE}")
    try:
        if any(tape.forward.is_bounded(name) for name in entry.inputs + entry.outputs if name):
            raise Error(tape.forward.dispute() or "its sizes depend on the data")
        return row.formula(Site(tape, entry.proto, plain_attributes(entry.proto), gradients, index))
    except Error as error:
        cure = "" if "; " in str(error) else f"\n{_CURE}"
        raise Error(f"{entry.label} cannot be differentiated: {error}{cure}") from None


def in_running_order(forward: Sequence[onnx.NodeProto], tape: Tape) -> list[onnx.NodeProto]:
    """The forward nodes and then the tape's.

    A node that makes a stand-in, such as a mask, moves up to just after the last other reader of the tensor that it
    stands in for, so that this tensor can be freed.
    """
    nodes = [*forward, *tape.nodes]
    viewed: dict[str, str] = {}  # a view -> the tensor whose bytes it is
    made_at: dict[str, int] = {}
    last_read_at: dict[str, int] = {}
    for position, node in enumerate(nodes):
        if node.output and node.output[0] in tape.stand_ins:
            continue
        made_at.update(dict.fromkeys(node.output, position))
        if node.op_type in VIEWS:
            viewed[node.output[0]] = viewed.get(node.input[0], node.input[0])
        last_read_at.update((viewed.get(name, name), position) for name in node.input)
    runs_at = list(range(len(nodes)))
    for position, node in enumerate(nodes):
        if source := node.output and tape.stand_ins.get(node.output[0]):
            earliest = max(made_at.get(name, -1) for name in node.input)
            if node.op_type != "Shape":  # which reads no bytes, and so need not wait
                earliest = max(earliest, last_read_at.get(viewed.get(source, source), -1))
            made_at[node.output[0]] = runs_at[position] = min(position, earliest)
    return [nodes[position] for position in sorted(range(len(nodes)), key=runs_at.__getitem__)]
