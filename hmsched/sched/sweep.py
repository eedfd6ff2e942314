"""Is there an order of a stretch that stays within a limit? A beam search, exact when the beam is wide enough.

Live bytes depend only on the set of moves that are done, so that set, as a bit mask, is the search's state.
"""

from collections import defaultdict
from typing import NamedTuple

from hmsched.clock import Clock
from hmsched.sched.stretch import LOOKAHEAD, Stretch, members

_OVER_LIMIT = 2**100  # in place of the live bytes after a move that is refused
_LONG_STRETCH = 500  # moves; in a longer one, making the safe runs of a single state can take seconds
_MOVES_BETWEEN_CHECKS = 64  # of the clock

_Trail = tuple["_Trail", int] | None  # the moves before the last, and the last


class Outcome(NamedTuple):
    steps: list[int] | None
    exhaustive: bool = False  # no state was dropped, so a failure is a proof
    next_limit: int = 0  # after a failure: the least limit at which the search would go otherwise


class _State(NamedTuple):
    done: int
    ready: int  # the moves that can be made next
    live_bytes: int
    trail: _Trail


def sweep(stretch: Stretch, limit: int, width: int, clock: Clock) -> Outcome:
    """Advance all states one move at a time, and keep the `width` emptiest at each depth. May raise OutOfTime."""
    return _Sweep(stretch, limit, clock).run(width)


class _Sweep:
    """A state's depth is the number of moves that it has made."""

    def __init__(self, stretch: Stretch, limit: int, clock: Clock) -> None:
        self._moves, self._start_bytes = stretch.moves, stretch.start_bytes
        self._limit, self._clock = limit, clock
        self._least_refused = _OVER_LIMIT
        self._states: defaultdict[int, list[_State]] = defaultdict(list)  # by depth
        self._seen: defaultdict[int, set[int]] = defaultdict(set)  # by depth

    def run(self, width: int) -> Outcome:
        ready = sum(1 << number for number, move in enumerate(self._moves) if not move.needs)
        self._add(0, ready, self._start_bytes, None, untried=ready, tried_at_bytes=self._start_bytes)
        finished, exhaustive = self._states[len(self._moves)], True
        for depth in range(len(self._moves)):
            if finished:
                break
            self._seen.pop(depth, None)
            states = self._states.pop(depth, [])
            if len(states) > width:
                states, exhaustive = sorted(states, key=lambda state: state.live_bytes)[:width], False
            for state in states:
                self._expand(state)
        if not finished:
            return Outcome(None, exhaustive, self._least_refused)
        return Outcome(self._steps_along(finished[0].trail))

    def _expand(self, state: _State) -> None:
        for count, number in enumerate(members(state.ready)):
            if count % _MOVES_BETWEEN_CHECKS == 0:
                self._clock.check()
            live_bytes = self._live_after(number, state.done, state.live_bytes)
            if live_bytes < _OVER_LIMIT:
                done, ready = self._make(number, state.done, state.ready)
                self._add(done, ready, live_bytes, (state.trail, number), self._moves[number].affects, state.live_bytes)

    def _add(self, done: int, ready: int, live_bytes: int, trail: _Trail, untried: int, tried_at_bytes: int) -> None:
        """Make every safe run, and keep the state that this leads to, unless it is known.

        The runs from all but the `untried` moves have failed already, when `tried_at_bytes` were live.
        """
        while done not in (seen := self._seen[done.bit_count()]):
            seen.add(done)
            if len(self._moves) > _LONG_STRETCH:
                self._clock.check()
            found = None
            while not found:
                if not untried & ready and live_bytes < tried_at_bytes:  # with more room, a refused run may fit
                    untried, tried_at_bytes = ready, live_bytes
                if not untried & ready:
                    self._states[done.bit_count()].append(_State(done, ready, live_bytes, trail))
                    return
                number = (untried & ready).bit_length() - 1
                untried ^= 1 << number
                found = self._safe_run(number, done, live_bytes, live_bytes, LOOKAHEAD)
            run, live_bytes = found
            for number in run:
                done, ready = self._make(number, done, ready)
                trail = (trail, number)
                untried |= self._moves[number].affects

    def _safe_run(
        self, number: int, done: int, live_bytes: int, goal_bytes: int, lookahead: int
    ) -> tuple[list[int], int] | None:
        """Moves, each enabled by the one before, that come down to `goal_bytes` only with the last; and what is left.

        Live bytes are submodular, so making such a run at once never loses an order.
        """
        live_bytes = self._live_after(number, done, live_bytes)
        if live_bytes <= goal_bytes:
            return [number], live_bytes
        if live_bytes < _OVER_LIMIT and lookahead:
            done |= 1 << number
            for later in self._moves[number].enables:
                needs = self._moves[later].needs
                if done & needs == needs and (
                    rest := self._safe_run(later, done, live_bytes, goal_bytes, lookahead - 1)
                ):
                    return [number, *rest[0]], rest[1]
        return None

    def _live_after(self, number: int, done: int, live_bytes: int) -> int:
        move = self._moves[number]
        during = live_bytes + move.rise_bytes
        if during > self._limit:
            for other_readers, saved_bytes in move.overwrites:
                if done & other_readers == other_readers:
                    during -= saved_bytes
                    break
            if during > self._limit:
                self._least_refused = min(self._least_refused, during)
                return _OVER_LIMIT
        for other_readers, freed_bytes in move.frees:
            if done & other_readers == other_readers:
                live_bytes -= freed_bytes
        return live_bytes + move.growth_bytes

    def _make(self, number: int, done: int, ready: int) -> tuple[int, int]:
        """The moves that are done, and those that are ready, after one more."""
        done |= 1 << number
        for later in self._moves[number].enables:
            needs = self._moves[later].needs
            if done & needs == needs:
                ready |= 1 << later
        return done, ready ^ (1 << number)

    def _steps_along(self, trail: _Trail) -> list[int]:
        steps: list[int] = []
        while trail:
            trail, number = trail
            steps += reversed(self._moves[number].steps)
        return steps[::-1]
