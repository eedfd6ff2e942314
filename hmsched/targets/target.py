"""What a runtime's kernels mean for a plan."""

from collections.abc import Callable
from dataclasses import dataclass

from hmsched.graph import Graph, Node
from hmsched.memory import REUSE, Sharing


@dataclass(frozen=True)
class Target:
    """The alignment, sharing and scratch of the kernels that will run a plan."""

    name: str
    alignment: int = 64
    sharing: Sharing = REUSE["inplace"]
    scratch_bytes: Callable[[Graph, Node], int] = lambda graph, node: 0
    formats: tuple[str, ...] = ("onnx",)  # of the model files that it runs
    rounds_sizes: bool = False  # the runtime rounds every size up itself, so the raw peak is of no interest
    notes: tuple[str, ...] = ()

    def sharing_under(self, reuse: str) -> Sharing:
        """The target's own rules, or as much of a stricter level as they allow."""
        if reuse == "inplace":
            return self.sharing
        level = REUSE[reuse]
        return Sharing(
            level.views, level.overwriters & (self.sharing.overwriters | self.sharing.views), level.first_only
        )


GENERIC = Target("generic")
