"""The work of the shape walk, counted so that no model can make it last."""

from collections.abc import Sequence

from hmsched.graph import limits
from hmsched.graph.onnx.scope import LocatedError, Scope
from hmsched.graph.onnx.types import Value

_PARTS_TO_A_NODE = 8  # following this many parts of a sequence takes about as long as visiting a node


class Effort:
    """Counts the nodes of each body once, and its later walks apart."""

    def __init__(self) -> None:
        self.open_loops: list[float] = []  # for each loop that the walk is inside, how often it may walk its body
        self.unsettled_loops = 0  # how often a loop's state has come back in another shape
        self._walked: set[tuple[object, ...]] = set()
        self._nodes = self._revisits = 0

    @property
    def visits(self) -> int:
        return self._nodes + self._revisits

    def count(self, scope: Scope, inputs: Sequence[Value]) -> None:
        """Count a walk of this graph, or refuse it."""
        if scope.path in self._walked:
            parts = sum(len(value.type.parts or ()) for value in inputs if value.type)
            self._revisits += len(scope.proto.node) + 1 + parts // _PARTS_TO_A_NODE
            self.expect(0)
        else:
            self._walked.add(scope.path)
            self._nodes += len(scope.proto.node)
        if self._nodes > limits.NODES:
            raise LocatedError(f"it has more than the limit of {limits.NODES:,} nodes; plan a part of it")

    def expect(self, revisits: float) -> None:
        """Refuse now if this many more visits would pass the limit."""
        if self._revisits + revisits > limits.REVISITED_NODES:
            raise LocatedError(
                f"following its loops takes more than the limit of {limits.REVISITED_NODES:,} node visits; "
                "give the loops' states fixed shapes, or plan a body as a model"
            )
