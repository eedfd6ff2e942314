"""Moving a plan's buffers so that the scratch which the interpreter places by itself does no harm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import TypeVar

from hmsched.arena.buffers import Buffer
from hmsched.arena.solver import FirstFit
from hmsched.plans import Body, Plan, Step
from hmsched.plans.buffers import input_bytes, with_occupied_bytes
from hmsched.units import round_up

_Part = TypeVar("_Part", Plan, Body)
_Key = tuple[str, int]  # a buffer by its number, or a hole by its step's


def with_inputs_on_top(plan: Plan) -> Plan:
    """Scratch takes the lowest gap, even a finished input's bytes. So the inputs that are kept go above every hole."""
    buffers, offsets = _buffers(plan)
    names = set(plan.inputs) - set(plan.state.values())
    inputs = [tensor for tensor in plan.tensors if tensor.name in names and tensor.bytes]
    for kept in dict.fromkeys(("buffer", tensor.buffer) for tensor in inputs):
        size, start = round_up(buffers[kept].size, plan.alignment), offsets[kept]
        # It lives throughout, so everything else lies wholly above or wholly below it.
        offsets = {key: offset - size if offset >= start + size else offset for key, offset in offsets.items()}
        offsets[kept] = plan.arena_bytes - size
    return _moved(plan, offsets)


def with_room_on_top(plan: Plan, ceilings: Mapping[int, int], capacity: int) -> Plan | None:
    """A layout within `capacity` in which all that is live at some steps lies below those steps' ceilings."""
    everything, offsets = _buffers(plan)
    keys, buffers = list(everything), list(everything.values())
    floors = {step: ceiling - ceiling % plan.alignment for step, ceiling in ceilings.items() if ceiling < capacity}
    rooms = [(Buffer(capacity - floor, step, step), floor) for step, floor in floors.items()]
    placer = FirstFit(buffers, plan.alignment, rooms)

    def top(layout: Sequence[int]) -> int:
        ends = (offset + buffer.size for offset, buffer in zip(layout, buffers, strict=True))
        return round_up(max(ends, default=0), plan.alignment)

    best = min(map(placer.place, _placing_orders(buffers, [offsets[key] for key in keys], floors)), key=top)
    if top(best) > capacity:
        return None
    return replace(_moved(plan, dict(zip(keys, best, strict=True))), arena_bytes=top(best))


def _placing_orders(buffers: Sequence[Buffer], offsets: list[int], floors: Mapping[int, int]) -> Iterator[list[int]]:
    """The plan's own layout, upside down, and largest first; each also with the most confined buffers leading."""
    limits = [
        min((floor for step, floor in floors.items() if buffer.first <= step <= buffer.last), default=inf)
        for buffer in buffers
    ]
    upside_down = [-offset - buffer.size for offset, buffer in zip(offsets, buffers, strict=True)]
    for ranks in (offsets, upside_down, [-buffer.size for buffer in buffers]):
        order = sorted(range(len(buffers)), key=ranks.__getitem__)
        yield order
        yield sorted(order, key=limits.__getitem__)


def _buffers(plan: Plan) -> tuple[dict[_Key, Buffer], dict[_Key, int]]:
    """The plan's buffers and their offsets. A state's two stays count as one, since they must move together."""
    buffers: dict[_Key, Buffer] = {}
    offsets: dict[_Key, int] = {}
    for placed in plan.buffers:
        key = ("buffer", placed.tensors[0].buffer) if placed.tensors else ("hole", placed.first)
        first = buffers[key].first if key in buffers else placed.first
        buffers[key], offsets[key] = Buffer(placed.bytes, first, placed.last), placed.offset
    return buffers, offsets


def _moved(plan: Plan, offsets: Mapping[_Key, int]) -> Plan:
    steps = [
        _shifted_step(step, offsets.get(("hole", number), 0) - step.scratch.offset) if step.scratch else step
        for number, step in enumerate(plan.steps)
    ]
    moved = _with(plan, steps, [offsets.get(("buffer", tensor.buffer), 0) for tensor in plan.tensors])
    if plan.reuse != "overlap":
        return moved
    measured = with_occupied_bytes(moved.steps, moved.tensors)  # buffers that overlapped may now lie apart
    return replace(
        moved, steps=measured, peak_bytes=max([input_bytes(moved.buffers), *(step.live_bytes for step in measured)])
    )


def _shifted_step(step: Step, distance: int) -> Step:
    bodies = tuple(
        _with(
            body,
            [_shifted_step(inner, distance) for inner in body.steps],
            [(tensor.offset or 0) + distance for tensor in body.tensors],
        )
        for body in step.bodies
    )
    scratch = step.scratch and replace(step.scratch, offset=step.scratch.offset + distance)
    return replace(step, scratch=scratch, bodies=bodies)


def _with(part: _Part, steps: Sequence[Step], offsets: Sequence[int]) -> _Part:
    tensors = tuple(replace(tensor, offset=offset) for tensor, offset in zip(part.tensors, offsets, strict=True))
    return replace(part, steps=tuple(steps), tensors=tensors)
