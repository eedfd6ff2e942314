"""The choices that shape a plan."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Literal, TypedDict

from hmsched.arena.greedy import ALLOCATORS
from hmsched.clock import Progress
from hmsched.errors import Error, choose
from hmsched.graph import Graph, ModelSource, load
from hmsched.graph.loading import InputValues, Shapes
from hmsched.memory import IO_MODES, REUSE
from hmsched.units import parse_size, whole

SCHEDULERS = ("hierarchical", "rpo", "file")
_SIZES = ("budget", "ram", "slow_ram", "max_constants")
_OTHER_NAMES = {
    **{name: f"{name}s" for name in ("dim", "input_shape", "max_shape", "input_value")},
    "alignment": "align",
}

FilePath = str | os.PathLike[str]
Size = int | str  # bytes, or text such as "256KiB"
Reuse = Literal["inplace", "overlap", "hmcos", "none"]
Io = Literal["shared", "kept", "external"]


class SearchKeywords(TypedDict, total=False):
    """The options that are no limits, as the public calls take them."""

    dims: Mapping[str, int] | None
    dim: Mapping[str, int] | None
    input_shapes: Shapes | None
    input_shape: Shapes | None
    max_shapes: Shapes | None
    max_shape: Shapes | None
    input_values: InputValues | None
    input_value: InputValues | None
    scheduler: Literal["hierarchical", "rpo", "file"]
    allocator: Literal["best", "tflite", "hmcos", "greedy"]
    reuse: Reuse | None
    io: Io
    state: Mapping[str, str] | None
    target: str | None
    conv: str | None
    max_constants: Size | None
    fuse: bool
    quantized_io: bool
    channels_last: bool
    align: int | None
    alignment: int | None
    time_limit: float
    progress: Progress | None


class Keywords(SearchKeywords, total=False):
    """All options, as the public calls take them."""

    budget: Size | None
    ram: Size | None
    slow_ram: Size | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The command line's options, checked, under the names that `hmsched.plan` takes as keywords."""

    dims: Mapping[str, int] | None = None
    input_shapes: Shapes | None = None
    max_shapes: Shapes | None = None
    input_values: InputValues | None = None
    scheduler: str = "hierarchical"
    allocator: str = "best"
    reuse: str | None = None  # None leaves it to the target, as for `align`
    io: str = "shared"
    state: Mapping[str, str] | None = None
    target: str | None = None
    conv: str | None = None
    max_constants: int | None = None
    fuse: bool = False
    quantized_io: bool = False
    channels_last: bool = False
    align: int | None = None
    time_limit: float = 10.0
    budget: int | None = None  # for the arena
    ram: int | None = None  # for all that the target holds in RAM
    slow_ram: int | None = None  # a second memory; `ram` then bounds the fast one
    progress: Progress | None = None

    def __post_init__(self) -> None:
        choose(dict.fromkeys(SCHEDULERS), self.scheduler, "scheduler")
        choose(ALLOCATORS, self.allocator, "allocator")
        choose(IO_MODES, self.io, "io mode")
        if self.reuse is not None:
            choose(REUSE, self.reuse, "reuse level")
        if self.align is not None:
            object.__setattr__(self, "align", whole(self.align, "the alignment", 1))
        for size in _SIZES:
            if getattr(self, size) is not None:
                object.__setattr__(self, size, parse_size(getattr(self, size)))
        if not isinstance(self.time_limit, Real) or not self.time_limit >= 0:
            raise Error(f"the time limit must be 0 or more seconds, not {self.time_limit!r}")
        if self.state is not None and not isinstance(self.state, Mapping):
            raise Error(f"state must be a dict from outputs to inputs, not {self.state!r}")

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Options":
        """From keywords; a repeatable flag may keep its own name, as in `dim={"batch": 1}`."""
        known = {field.name: field for field in fields(cls)}
        given = {_OTHER_NAMES.get(name, name): value for name, value in keywords.items()}
        for name in given:
            choose(known, name, "option")
        return cls(**given)

    def is_given(self, name: str) -> bool:
        """Whether an option differs from its default."""
        value = getattr(self, name)
        return bool(value != getattr(Options, name) and value != {})

    def load(self, model: ModelSource) -> Graph:
        return load(
            model,
            dims=self.dims,
            input_shapes=self.input_shapes,
            max_shapes=self.max_shapes,
            input_values=self.input_values,
        )


def flag(option: str) -> str:
    """An option's name on the command line."""
    return "--" + option.replace("_", "-")
