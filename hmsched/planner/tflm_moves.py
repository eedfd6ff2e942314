"""Moving a plan's buffers so that the scratch which the interpreter places by itself does no harm."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from hmsched.arena.buffers import Buffer
from hmsched.arena.solver import HEURISTICS, Solver
from hmsched.clock import Clock
from hmsched.planner.result import Body, Plan, Step
from hmsched.units import round_up

_Part = TypeVar("_Part", Plan, Body)
_Key = tuple[str, int]  # a buffer by its number, or a hole by its step's
_SEARCHED_NODES = 100_000  # a count and not a time, so that the result repeats
_MOST_BUFFERS = 2000


def with_inputs_on_top(plan: Plan) -> Plan:
    """Scratch takes the lowest gap, even a finished input's bytes. So the inputs that are kept go above every hole."""
    buffers, offsets = _buffers(plan)
    names = set(plan.inputs) - set(plan.state.values())
    for kept in dict.fromkeys(("buffer", tensor.buffer) for tensor in plan.tensors if tensor.name in names):
        size, place = round_up(buffers[kept].size, plan.alignment), offsets[kept]
        # It lives throughout, so everything else lies wholly above or wholly below it.
        offsets = {key: offset - size if offset >= place + size else offset for key, offset in offsets.items()}
        offsets[kept] = plan.arena_bytes - size
    return _moved(plan, offsets)


def with_room_on_top(plan: Plan, ceilings: Mapping[int, int], capacity: int) -> Plan | None:
    """A layout within `capacity` in which all that is live at some steps lies below those steps' ceilings."""
    buffers, _ = _buffers(plan)
    if len(buffers) > _MOST_BUFFERS:
        return None
    floors = {step: ceiling - ceiling % plan.alignment for step, ceiling in ceilings.items() if ceiling < capacity}
    rooms = [Buffer(capacity - floor, step, step) for step, floor in floors.items()]
    solver = Solver([*buffers.values(), *rooms], plan.alignment, dict(enumerate(floors.values(), len(buffers))))
    for heuristic in HEURISTICS:
        if found := solver.fit(capacity, heuristic, _SEARCHED_NODES, Clock()):
            offsets = dict(zip(buffers, found, strict=False))
            top = max(offsets[key] + buffer.size for key, buffer in buffers.items())
            return replace(_moved(plan, offsets), arena_bytes=round_up(top, plan.alignment))
    return None


def _buffers(plan: Plan) -> tuple[dict[_Key, Buffer], dict[_Key, int]]:
    buffers: dict[_Key, Buffer] = {}
    offsets: dict[_Key, int] = {}
    for tensor in plan.tensors:
        key = ("buffer", tensor.buffer)
        known = buffers.get(key, Buffer(tensor.bytes, tensor.first, tensor.last))
        buffers[key] = Buffer(tensor.bytes, min(known.first, tensor.first), max(known.last, tensor.last))
        offsets[key] = tensor.offset or 0
    for number, step in enumerate(plan.steps):
        if step.scratch:
            buffers["hole", number] = Buffer(step.scratch.bytes, number, number)
            offsets["hole", number] = step.scratch.offset
    return buffers, offsets


def _moved(plan: Plan, offsets: Mapping[_Key, int]) -> Plan:
    steps = [
        _shifted_step(step, offsets["hole", number] - step.scratch.offset) if step.scratch else step
        for number, step in enumerate(plan.steps)
    ]
    return _with(plan, steps, [offsets["buffer", tensor.buffer] for tensor in plan.tensors])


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
