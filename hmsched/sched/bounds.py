"""Lower bounds from minimum cuts, tried where an order is highest."""

import heapq
from collections.abc import Container, Iterable
from contextlib import suppress

from hmsched.clock import Clock, OutOfTime
from hmsched.memory import MemoryModel, Timeline
from hmsched.sched.cuts import closure, emptiest_before, least_during, plain_bound

_WORK = 400_000  # steps visited, over all cuts
_SMALL_GRAPH = 2000  # steps
_PARTNERS = 4  # fellow readers that a step is paired with
_NEIGHBOURHOOD = 400  # steps to each side, among which its neighbours on the spine are sought

Moment = tuple[int, tuple[int, ...]]  # a step, and others that have run before it


class Bounds:
    """The best bound so far, and the moments behind it."""

    def __init__(self, model: MemoryModel, clock: Clock, known: int = 0) -> None:
        self.value = max(known, plain_bound(model))
        self._model, self._clock = model, clock
        self._least: dict[Moment, int] = {}
        self._unavoidable: list[Moment] = []

    def try_highest(self, timeline: Timeline, positions: Iterable[int], count: int) -> None:
        """Only a step that is above the bound in some order can raise it."""
        untried = (position for position in positions if (timeline.order[position], ()) not in self._least)
        for position in heapq.nlargest(count, untried, key=timeline.during.__getitem__):
            if timeline.during[position] > self.value:
                self._try([(timeline.order[position], ())])

    def try_pairs(self, timeline: Timeline, position: int, spine: Container[int]) -> None:
        """Two steps may each be cheap when they come first, but one of them must come second.

        The partners are those that likely hold the step where it is: its fellow readers, and its neighbours.
        """
        order, model, step = timeline.order, self._model, timeline.order[position]
        fellows = [reader for index in model.uses[step].reads for reader in model.storages[index].readers[:_PARTNERS]]
        earlier = order[max(0, position - _NEIGHBOURHOOD) : position]
        later = order[position + 1 : position + _NEIGHBOURHOOD]
        neighbours = [next((other for other in side if other in spine), step) for side in (earlier[::-1], later)]
        if not self._has_work_left():
            return
        ordered = closure([step], model.successors) | closure([step], model.predecessors)
        for other in [*fellows[:_PARTNERS], *neighbours]:
            if timeline.during[position] > self.value and other not in ordered and (step, (other,)) not in self._least:
                self._try([(step, (other,)), (other, (step,))])

    def tightest(self, steps: Container[int]) -> Moment | None:
        """The moment among these steps that needs most. An order that meets the bound must look much like it there."""
        moments = [(step, after) for step, after in self._unavoidable if step in steps]
        return max(moments, key=self._least.__getitem__, default=None)

    def steps_before(self, moment: Moment) -> set[int]:
        return emptiest_before(self._model, *moment, self._clock)[0]

    def _has_work_left(self) -> bool:
        return len(self._least) * len(self._model.uses) <= _WORK

    def _try(self, cases: list[Moment]) -> None:
        """Every order passes through one of the `cases`."""
        if self._has_work_left():
            if self._least:  # the first is tried even without time: it often settles all
                self._clock.check()
            for step, after in cases:
                self._least[step, after] = least_during(self._model, step, self._clock, after)
            self._unavoidable.append(min(cases, key=self._least.__getitem__))
            self.value = max(self.value, self._least[self._unavoidable[-1]])


def quick_bound(timeline: Timeline, clock: Clock) -> int:
    """A bound on the peak of every order that takes no search."""
    bounds = Bounds(timeline.model, clock)
    with suppress(OutOfTime):
        bounds.try_highest(timeline, range(len(timeline.order)), 8 if len(timeline.order) <= _SMALL_GRAPH else 1)
    return bounds.value
