"""Offsets for a bare list of buffers."""

from bisect import bisect_left, insort
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hmsched.arena import best, greedy
from hmsched.arena.buffers import Buffer, most_live
from hmsched.clock import Clock
from hmsched.planner.target import Target
from hmsched.plans import Options
from hmsched.plans.checker import UnsoundPlan
from hmsched.plans.encoding import FORMAT


@dataclass(frozen=True)
class Packing:
    """Buffers and their offsets, by id."""

    buffers: Mapping[str, Buffer]
    offsets: Mapping[str, int]
    allocator: str
    alignment: int
    arena_bytes: int
    arena_lower_bound: int
    timed_out: bool
    budget_bytes: int | None

    @property
    def optimal(self) -> bool:
        return self.arena_bytes == self.arena_lower_bound

    @property
    def fits(self) -> bool:
        return self.budget_bytes is None or self.arena_bytes <= self.budget_bytes

    def rows(self) -> list[dict[str, Any]]:
        """The rows of the input, half-open as there, each with its offset."""
        return [
            {"id": name, "lower": first, "upper": last + 1, "size": size, "offset": self.offsets[name]}
            for name, (size, first, last, _) in self.buffers.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        figures = ("allocator", "alignment", "arena_bytes", "arena_lower_bound", "optimal", "timed_out")
        return {
            "format": FORMAT,
            **{name: getattr(self, name) for name in figures},
            "repeatable": not self.timed_out,
            "peak_bytes": most_live(list(self.buffers.values())),
            "buffers": self.rows(),
        }


def pack(buffers: Mapping[str, Buffer], options: Options) -> Packing:
    """Only the allocator, alignment, time limit and budget of `options` matter here."""
    listed, alignment = list(buffers.values()), options.align or Target.alignment
    clock, allocator = Clock(options.time_limit, options.progress), greedy.ALLOCATORS[options.allocator]
    layout = allocator(listed, alignment, clock) if allocator else best.best(listed, alignment, clock, options.budget)
    offsets, bound = dict(zip(buffers, layout.offsets, strict=True)), most_live(listed, alignment)
    packing = Packing(
        buffers, offsets, options.allocator, alignment, layout.size, bound, clock.timed_out, options.budget
    )
    _check(packing)
    return packing


def _check(packing: Packing) -> None:
    """Play the births and deaths through; each new buffer must lie between its neighbours."""
    events = []
    for name, buffer in packing.buffers.items():
        if buffer.size:
            span = (packing.offsets[name], packing.offsets[name] + buffer.size)
            events += [(buffer.first, True, span, name), (buffer.last + 1, False, span, name)]
    live = [(-1, 0), (packing.arena_bytes, packing.arena_bytes + 1)]
    for _, is_birth, span, name in sorted(events):
        index = bisect_left(live, span)
        if not is_birth:
            del live[index]
        elif (
            0 < index < len(live)
            and live[index - 1][1] <= span[0]
            and span[1] <= live[index][0]
            and not span[0] % packing.alignment
        ):
            insort(live, span)
        else:
            raise UnsoundPlan(f"this is a bug in hmsched, please report it with the file: {name!r} is misplaced")
