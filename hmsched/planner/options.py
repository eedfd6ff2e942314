"""The choices that shape a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from hmsched.arena.greedy import ALLOCATORS
from hmsched.clock import Progress
from hmsched.errors import Error, choose
from hmsched.graph import Graph, ModelSource, load
from hmsched.graph.fuse import FUSION_NOTE
from hmsched.memory import IO_MODES, REUSE
from hmsched.plans.plan import Plan
from hmsched.targets import DEFAULT_TARGETS, TARGETS, Target
from hmsched.targets.arm import ALGORITHM_NAMES, ARM_CPU
from hmsched.units import parse_shape, parse_size, whole

SCHEDULERS = ("hierarchical", "rpo", "file")
_FLAG_NAMES = {"dim": "dims", "input_shape": "input_shapes", "max_shape": "max_shapes", "alignment": "align"}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The command line's options, under the names that `hmsched.plan` takes as keywords."""

    dims: Mapping[str, int] | None = None
    input_shapes: Mapping[str, str | Sequence[int]] | None = None
    max_shapes: Mapping[str, str | Sequence[int]] | None = None
    scheduler: str = "hierarchical"
    allocator: str = "best"
    reuse: str = "inplace"
    io: str = "shared"
    state: Mapping[str, str] | None = None
    target: str | None = None
    conv: str | None = None
    max_constants: int | None = None
    fuse: bool = False
    align: int | None = None
    time_limit: float = 10.0
    budget: int | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        choose(dict.fromkeys(SCHEDULERS), self.scheduler, "scheduler")
        choose(ALLOCATORS, self.allocator, "allocator")
        choose(REUSE, self.reuse, "reuse level")
        choose(IO_MODES, self.io, "io mode")
        if self.target is not None:
            choose(TARGETS, self.target, "target")
        if self.align is not None:
            object.__setattr__(self, "align", whole(self.align, "the alignment", 1))
        if self.conv is not None:
            choose(dict.fromkeys(ALGORITHM_NAMES), self.conv, "convolution algorithm")
        for size in ("budget", "max_constants"):
            if getattr(self, size) is not None:
                object.__setattr__(self, size, parse_size(getattr(self, size)))
        if (self.conv or self.max_constants is not None) and self.target != ARM_CPU.name:
            raise Error(f"--conv and --max-constants choose among Arm's kernels; add --target {ARM_CPU.name}")
        if not isinstance(self.time_limit, Real) or not self.time_limit >= 0:
            raise Error(f"the time limit must be 0 or more seconds, not {self.time_limit!r}")
        if self.state is not None and not isinstance(self.state, Mapping):
            raise Error(f"state must be a dict from outputs to inputs, not {self.state!r}")

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Options":
        """From keywords; a repeatable flag may keep its own name, as in `dim={"batch": 1}`."""
        known = {field.name: field for field in fields(cls)}
        given = {_FLAG_NAMES.get(name, name): value for name, value in keywords.items()}
        for name in given:
            choose(known, name, "option")
        return cls(**given)

    def load(self, model: ModelSource) -> Graph:
        return load(model, dims=self.dims, input_shapes=self.input_shapes, max_shapes=self.max_shapes)

    def target_for(self, graph: Graph) -> Target:
        form = graph.source.format if graph.source else "onnx"
        target = TARGETS[self.target or DEFAULT_TARGETS[form]]
        if form not in target.formats:
            others = ", ".join(name for name, other in TARGETS.items() if form in other.formats)
            raise Error(f"the target {target.name} does not run .{form} models; choose one of {others}")
        if target.rounds_sizes and (self.align or 0) % target.alignment:
            raise Error(f"{target.name} aligns to {target.alignment} bytes itself; give --align a multiple of that")
        if self.fuse and not target.fusions:
            raise Error(f"{target.name} runs the file's operators as they are; leave --fuse out")
        return target

    def refuse_changes_to(self, plan: Plan) -> None:
        """A finished plan knows its own options. Those that repeat them are welcome, and others a mistake."""
        shapes = {tensor.name: tensor.shape for tensor in plan.tensors}
        wrong = [name for name, value in (self.dims or {}).items() if plan.dims.get(name) != value]
        wrong += [name for name, own in (self.input_shapes or {}).items() if shapes.get(name) != parse_shape(own)]
        wrong += [name for name in self.max_shapes or {} if name not in plan.max_shapes]
        if wrong:
            raise Error(f"the plan was made for another size of {wrong[0]!r}; plan the model again")
        made_with = {name: getattr(plan, name) for name in ("scheduler", "allocator", "reuse", "io", "state", "target")}
        made_with |= {"align": plan.alignment, "fuse": FUSION_NOTE in plan.notes, "conv": None, "max_constants": None}
        for name, value in made_with.items():
            if (getattr(self, name) or None) not in (value, getattr(Options, name) or None):
                raise Error(f"the plan is already made, so --{name.replace('_', '-')} cannot change it; leave that out")
