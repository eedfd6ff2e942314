"""What a runtime's kernels mean for a plan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from hmsched.graph import Graph, Node
from hmsched.graph.fuse import PATTERNS, Pattern
from hmsched.memory import REUSE, Sharing


class Kernel(NamedTuple):
    """How one node runs. It has a name only where the target has several ways."""

    name: str | None = None
    scratch_bytes: int = 0
    tile: tuple[int, ...] = ()


@dataclass(frozen=True)
class Target:
    """The alignment, sharing and scratch of the kernels that will run a plan."""

    name: str
    alignment: int = 64
    sharing: Sharing = REUSE["inplace"]
    scratch_bytes: Callable[[Graph, Node], int] = lambda graph, node: 0
    formats: tuple[str, ...] = ("onnx",)  # of the model files that it runs
    rounds_sizes: bool = False  # the runtime rounds every size up itself, so the raw peak is of no interest
    fusions: tuple[Pattern, ...] = ()
    notes: tuple[str, ...] = ()

    def kernel(self, graph: Graph, node: Node, algorithm: str | None = None) -> Kernel:
        """The kernel that a node gets; `algorithm` is the user's choice for convolutions, where there is one."""
        return Kernel(None, self.scratch_bytes(graph, node))

    def sharing_under(self, reuse: str) -> Sharing:
        """The target's own rules, or as much of a stricter level as they allow."""
        if reuse == "inplace":
            return self.sharing
        level = REUSE[reuse]
        return Sharing(
            level.views, level.overwriters & (self.sharing.overwriters | self.sharing.views), level.first_only
        )


GENERIC = Target("generic", fusions=PATTERNS)
