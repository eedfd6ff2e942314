"""The table of gradients. Keys are operators of ONNX's own domain."""

from hmsched.graph.onnx.parsing import domain_of
from hmsched.graph.onnx.structure import Entry
from hmsched.rewrite.gradients import convolution, layers, movement, pointwise, pooling
from hmsched.rewrite.gradients.site import Gradient

GRADIENTS = {
    kind: row
    for family in (convolution, layers, movement, pointwise, pooling)
    for kinds, row in family.ROWS.items()
    for kind in kinds.split()
}
# Their float results do not change with a small change of their inputs.
_FLAT = frozenset({"Ceil", "EyeLike", "Floor", "Hardmax", "RandomNormalLike", "RandomUniformLike", "Round", "Sign"})


def gradient_of(entry: Entry) -> Gradient | None:
    return None if domain_of(entry.proto) else GRADIENTS.get(entry.proto.op_type)


def operands(entry: Entry) -> tuple[str, ...]:
    """The inputs that a gradient flows back to; for an operator without a row, all that it might."""
    if row := gradient_of(entry):
        return entry.inputs[: row.inputs]
    return () if entry.proto.op_type in _FLAT and not domain_of(entry.proto) else entry.inputs + entry.captured


def settings(entry: Entry) -> tuple[str, ...]:
    """The inputs that steer an operator and are never trained, such as frozen statistics and bounds."""
    row = gradient_of(entry)
    return entry.inputs[row.inputs :] if row and row.inputs and entry.proto.op_type != "CastLike" else ()
