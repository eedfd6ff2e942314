"""The plan: immutable plain data, field for field what its JSON holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

from hmsched.frozen import FrozenDict
from hmsched.graph import Graph, Node
from hmsched.plans.encoding import NOT_STORED, OPTIONAL, decode, encode, to_text
from hmsched.sched import Hierarchy


@dataclass(frozen=True, slots=True)
class PlacedTensor:
    """A tensor's size, lifetime and place. Tensors that share bytes have the same `buffer`."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    bytes: int
    offset: int | None  # None: the caller owns it
    buffer: int
    first: int
    last: int
    bounded: bool = field(default=False, metadata=OPTIONAL)


@dataclass(frozen=True, slots=True)
class Scratch:
    """Bytes that a step needs while it runs, besides its tensors."""

    offset: int
    bytes: int


@dataclass(frozen=True, slots=True)
class Body:
    """A branch or loop body, planned inside its step's scratch; offsets are in the same arena."""

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    steps: tuple["Step", ...]
    tensors: tuple[PlacedTensor, ...]


@dataclass(frozen=True, slots=True)
class Step:
    """One kernel call."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    live_bytes: int
    scratch: Scratch | None = field(default=None, metadata=OPTIONAL)
    kernel: str | None = field(default=None, metadata=OPTIONAL)
    tile: tuple[int, ...] = field(default=(), metadata=OPTIONAL)  # spatial pack's VH, VW and VC
    fused: tuple[str, ...] = field(default=(), metadata=OPTIONAL)  # computed inside it, never in the arena
    bodies: tuple[Body, ...] = field(default=(), metadata=OPTIONAL)
    node: Node | None = field(default=None, compare=False, repr=False, metadata=NOT_STORED)


@dataclass(frozen=True, slots=True)
class Baseline:
    """What another order needs under TFLite's allocator."""

    peak_bytes: int
    arena_bytes: int
    live_bytes: tuple[int, ...] = field(default=(), compare=False, repr=False, metadata=NOT_STORED)  # by step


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
    estimated_work: int | None = field(default=None, metadata=OPTIONAL)  # of the convolutions, under arm-cpu
    direct_work: int | None = field(default=None, metadata=OPTIONAL)  # the same, were they all direct
    notes: tuple[str, ...] = ()
    steps: tuple[Step, ...]
    tensors: tuple[PlacedTensor, ...]
    # What a stored plan lacks until it is given its model again:
    graph: Graph | None = field(default=None, compare=False, metadata=NOT_STORED)
    hierarchy: Hierarchy | None = field(default=None, compare=False, metadata=NOT_STORED)  # by step number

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

    @property
    def peak_step(self) -> int:
        """The first step at which the peak is reached; -1 if only the inputs reach it."""
        return next((number for number, step in enumerate(self.steps) if step.live_bytes == self.peak_bytes), -1)

    @property
    def fits(self) -> bool:
        """Whether the arena is within the budget, if there is one."""
        return self.budget_bytes is None or self.arena_bytes <= self.budget_bytes

    def live_at(self, step: int) -> list[PlacedTensor]:
        """One tensor for each buffer in the arena at a step, largest first: the newest of those that share it."""
        live = (t for t in self.tensors if t.first <= step <= t.last and t.offset is not None)
        newest = {tensor.buffer: tensor for tensor in sorted(live, key=lambda tensor: tensor.first)}
        return sorted(newest.values(), key=lambda tensor: (-tensor.bytes, tensor.first))

    def all_bodies(self) -> Iterator[tuple[str, Body]]:
        """Every body at any depth, with a path such as `loop/body`."""
        pending = [(step.name, step) for step in reversed(self.steps) if step.bodies]
        while pending:
            path, step = pending.pop()
            for body in step.bodies:
                yield f"{path}/{body.name}", body
                pending += [(f"{path}/{body.name}/{s.name}", s) for s in reversed(body.steps) if s.bodies]

    def to_dict(self) -> dict[str, Any]:
        """The plan's JSON, as Python data."""
        return encode(self)

    def to_json(self) -> str:
        return to_text(self.to_dict())

    @classmethod
    def from_json(cls, text: str | bytes) -> "Plan":
        """A stored plan. It has all its figures and offsets, but no `graph`."""
        return decode(cls, text)
