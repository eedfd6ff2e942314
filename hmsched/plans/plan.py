"""The plan: immutable plain data, field for field what its JSON holds."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any

from hmsched.errors import Error
from hmsched.frozen import FrozenDict
from hmsched.graph import Graph, Source
from hmsched.graph.core import Scalar
from hmsched.graph.fuse import FUSION_NOTE
from hmsched.graph.specs import multiplications
from hmsched.plans.buffers import PlacedBuffer, placed_buffers, through_cascades
from hmsched.plans.encoding import NOT_STORED, OPTIONAL, decode, encode, to_text
from hmsched.plans.options import Options
from hmsched.plans.parts import Baseline, Body, Cascade, NextSize, PlacedTensor, Step
from hmsched.sched import Hierarchy

# Given a step, the values by name and the step's scratch: its kernel on this host, or None to leave it to the executor.
HostKernel = Callable[[Graph, Step, Callable[[str], Any], Any], Callable[[], None] | None]

# Each option that a plan records, and the field that holds it.
RECORDED_OPTIONS = {
    **{name: name for name in ("scheduler", "allocator", "reuse", "io", "target", "fuse", "conv", "max_constants")},
    **{name: name for name in ("dims", "max_shapes", "input_values", "state")},
    **{name: name for name in ("quantized_io", "channels_last")},
    "slow_ram": "slow_limit_bytes",
    "align": "alignment",
    "budget": "budget_bytes",
    "ram": "ram_limit_bytes",
}


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan:
    """An order of steps and an offset for every tensor, with bounds that hold for every order and layout."""

    model: str
    model_hash: str
    scheduler: str
    allocator: str
    reuse: str
    io: str
    target: str
    alignment: int
    dims: Mapping[str, int]
    max_shapes: Mapping[str, str] = field(default_factory=FrozenDict)
    input_values: Mapping[str, Scalar] = field(default_factory=FrozenDict, metadata=OPTIONAL)
    fuse: bool = field(default=False, metadata=OPTIONAL)
    conv: str | None = field(default=None, metadata=OPTIONAL)
    max_constants: int | None = field(default=None, metadata=OPTIONAL)
    quantized_io: bool = field(default=False, metadata=OPTIONAL)
    channels_last: bool = field(default=False, metadata=OPTIONAL)
    ram_bytes: int = 0
    ram: Mapping[str, int] = field(default_factory=FrozenDict)  # the parts of `ram_bytes`
    ram_exact: bool = False
    loads: bool = field(default=True, metadata=OPTIONAL)  # whether the target's runtime can load the model at all
    peak_bytes: int
    peak_lower_bound: int
    arena_bytes: int
    arena_lower_bound: int
    optimal: bool
    timed_out: bool
    repeatable: bool
    constant_bytes: int
    computed_constant_bytes: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    state: Mapping[str, str]
    baselines: Mapping[str, Baseline]
    tflite_arena_bytes: int = 0  # this order under TFLite's allocator
    budget_bytes: int | None = field(default=None, metadata=OPTIONAL)
    ram_limit_bytes: int | None = field(default=None, metadata=OPTIONAL)
    slow_limit_bytes: int | None = field(default=None, metadata=OPTIONAL)
    slow_bytes: int | None = field(default=None, metadata=OPTIONAL)  # in a second memory, and no part of `ram_bytes`
    slow_read_bytes: int | None = field(default=None, metadata=OPTIONAL)  # in each run
    slow_written_bytes: int | None = field(default=None, metadata=OPTIONAL)
    estimated_work: int | None = field(default=None, metadata=OPTIONAL)  # where convolutions have several kernels
    direct_work: int | None = field(default=None, metadata=OPTIONAL)  # the same, were they all direct
    largest: Mapping[str, int] | None = field(default=None, metadata=OPTIONAL)  # by varied dim; empty if none fits
    next_size: NextSize | None = field(default=None, metadata=OPTIONAL)
    notes: tuple[str, ...] = ()
    cascades: tuple[Cascade, ...] = field(default=(), metadata=OPTIONAL)
    steps: tuple[Step, ...]
    tensors: tuple[PlacedTensor, ...]
    # What a stored plan lacks until it is given its model again:
    graph: Graph | None = field(default=None, compare=False, metadata=NOT_STORED)
    hierarchy: Hierarchy | None = field(default=None, compare=False, metadata=NOT_STORED)  # by step number
    loaded_graph: Graph | None = field(default=None, compare=False, metadata=NOT_STORED)  # before any fusion
    advice: tuple[str, ...] | None = field(default=None, compare=False, metadata=NOT_STORED)  # once it is asked for
    host_kernel: HostKernel | None = field(default=None, compare=False, metadata=NOT_STORED)
    stored_macs: int | None = field(default=None, compare=False, metadata=NOT_STORED)  # see `macs`
    is_migrated: bool = field(default=False, compare=False, metadata=NOT_STORED)  # it was stored without its RAM

    def __repr__(self) -> str:
        proof = "optimal" if self.optimal else f"lower bound {self.arena_lower_bound:,}"
        return f"<Plan of {self.model!r}: {len(self.steps)} steps, arena {self.arena_bytes:,} bytes, {proof}>"

    def _repr_html_(self) -> str:
        """How a notebook shows it. The pictures are built on plans, so they can only be looked up here."""
        return str(import_module("hmsched.viz.notebook").notebook_html(self))

    @cached_property
    def offsets(self) -> Mapping[str, int | None]:
        """Each tensor's offset in the arena; None for one that the caller owns."""
        return FrozenDict((tensor.name, tensor.offset) for tensor in self.tensors)

    @cached_property
    def buffers(self) -> tuple[PlacedBuffer, ...]:
        """Everything that takes bytes in the arena: tensors that share them count as one, and scratch counts too."""
        buffers = placed_buffers(self.steps, [tensor for tensor in self.tensors if tensor.memory != "slow"])
        return through_cascades(buffers, self.cascades) if self.cascades else buffers

    @cached_property
    def slow_buffers(self) -> tuple[PlacedBuffer, ...]:
        """The same for the slow memory."""
        slow = [tensor for tensor in self.tensors if tensor.memory == "slow"]
        return through_cascades(placed_buffers((), slow), self.cascades)

    def cascade_at(self, step: int) -> Cascade | None:
        return next((cascade for cascade in self.cascades if cascade.first <= step <= cascade.last), None)

    def is_live(self, tensor: PlacedTensor, step: int) -> bool:
        """Whether a tensor takes bytes of the arena at a step, or anywhere in that step's cascade."""
        during = self.cascade_at(step) or Cascade(step, step)
        in_arena = tensor.offset is not None and tensor.memory != "slow"
        return in_arena and tensor.first <= during.last and during.first <= tensor.last

    @cached_property
    def macs(self) -> int | None:
        """The multiplications of one run. Counting them would add a tenth to planning, so it waits until asked."""
        return self.stored_macs if self.loaded_graph is None else multiplications(self.loaded_graph)

    @property
    def options(self) -> Options:
        """Those that made it. Its inputs' shapes are among its tensors."""
        return Options(**{name: getattr(self, field_name) for name, field_name in RECORDED_OPTIONS.items()})

    def agrees_with(self, option: str, value: object) -> bool:
        """Whether the plan may have been made with this value. A migrated one does not know all of its options."""
        recorded_value = getattr(self, RECORDED_OPTIONS[option])
        if self.is_migrated and recorded_value is None:
            return self.estimated_work is not None
        return bool(value == recorded_value)

    @property
    def peak_step(self) -> int:
        """The first step at which the peak is reached; -1 if only the inputs reach it."""
        return next((number for number, step in enumerate(self.steps) if step.live_bytes == self.peak_bytes), -1)

    @property
    def source(self) -> Source | None:
        """The model's file, if the plan has its model."""
        return self.graph.source if self.graph else None

    @property
    def has_limit(self) -> bool:
        return self.budget_bytes is not None or self.ram_limit_bytes is not None

    @property
    def fits(self) -> bool:
        """Whether the arena is within the budget and all the RAM within its limit, where there are such."""
        return self.meets_budget and self.meets_ram_limit and self.meets_slow_limit

    @property
    def meets_slow_limit(self) -> bool:
        return self.slow_limit_bytes is None or (self.slow_bytes or 0) <= self.slow_limit_bytes

    @property
    def meets_budget(self) -> bool:
        return self.budget_bytes is None or self.arena_bytes <= self.budget_bytes

    @property
    def meets_ram_limit(self) -> bool:
        return self.ram_limit_bytes is None or (self.loads and self.ram_bytes <= self.ram_limit_bytes)

    def with_arena_bytes(self, arena_bytes: int) -> "Plan":
        """Its figures if it had another arena, to ask whether that would fit. The offsets stay as they are."""
        return replace(self, arena_bytes=arena_bytes, ram_bytes=self.ram_bytes - self.arena_bytes + arena_bytes)

    def live_at(self, step: int) -> list[PlacedTensor]:
        """One tensor for each buffer in the arena at a step, largest first: the newest of those that share it."""
        live = (tensor for tensor in self.tensors if self.is_live(tensor, step))
        newest = {tensor.buffer: tensor for tensor in sorted(live, key=lambda tensor: tensor.first)}
        return sorted(newest.values(), key=lambda tensor: (-tensor.bytes, tensor.first))

    def all_bodies(self) -> Iterator[tuple[str, Body]]:
        """Every body at any depth, with a path such as `loop/body`."""
        pending = [(step.name, step) for step in reversed(self.steps) if step.bodies]
        while pending:
            path, step = pending.pop()
            for body in step.bodies:
                yield f"{path}/{body.name}", body
                callers = [inner for inner in reversed(body.steps) if inner.bodies]
                pending += [(f"{path}/{body.name}/{inner.name}", inner) for inner in callers]

    def to_dict(self) -> dict[str, Any]:
        """The plan's JSON, as Python data."""
        return encode(self) if self.macs is None else {**encode(self), "macs": self.macs}

    def to_json(self) -> str:
        return to_text(self.to_dict())

    @classmethod
    def from_json(cls, text: str | bytes) -> "Plan":
        """A stored plan. It has all its figures and offsets, but no `graph`."""
        plan, macs = decode(cls, text), json.loads(text).get("macs")
        if macs is not None and type(macs) is not int:
            raise Error("the plan's field 'macs' must be a whole number; plan the model again")
        plan = replace(plan, stored_macs=macs)
        return plan if plan.ram else _migrated(plan)


def _migrated(plan: Plan) -> Plan:
    """A plan that was stored without its RAM, and that tells of --fuse only in a note."""
    ram = FrozenDict({"arena": plan.arena_bytes, "computed constants": plan.computed_constant_bytes})
    return replace(plan, ram=ram, ram_bytes=sum(ram.values()), fuse=FUSION_NOTE in plan.notes, is_migrated=True)


def recorded(graph: Graph, options: Options) -> dict[str, Any]:
    """The fields of a plan that its graph and its settled options decide, the state aside."""
    return {
        **{field_name: getattr(options, name) for name, field_name in RECORDED_OPTIONS.items() if name != "state"},
        "fuse": bool(options.fuse),
        "model": graph.name,
        "model_hash": graph.source.digest if graph.source else "",
        "dims": graph.dims,
        "max_shapes": graph.max_shapes,
        "input_values": graph.input_values,
        "constant_bytes": graph.constant_bytes,
        "computed_constant_bytes": graph.computed_constant_bytes,
        "inputs": graph.inputs,
        "outputs": graph.outputs,
        "graph": graph,
    }
