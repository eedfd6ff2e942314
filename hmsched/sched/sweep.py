"""Is there an order of a stretch that stays within a limit? A beam search, exact when the beam is wide enough."""

from typing import NamedTuple

from hmsched.clock import Clock
from hmsched.sched.stretch import Stretch

_LOOKAHEAD = 6  # moves in one safe run
_FAR = 2**100

Trail = tuple["Trail", int] | None  # the moves made, last first


class Outcome(NamedTuple):
    steps: list[int] | None
    exhaustive: bool = False  # no state was dropped, so a failure is a proof
    next_limit: int = 0  # after a failure: the least limit at which the search would go otherwise


def sweep(stretch: Stretch, limit: int, width: int, clock: Clock) -> Outcome:
    """Advance all states one move at a time, keeping the `width` emptiest of those that have made equally many.

    Live bytes depend only on the set of moves made, so that set is the state.
    """
    moves = stretch.moves
    table = [
        (move.hill, move.growth, move.shared, move.overwrites, [(later, moves[later].needs) for later in move.enables])
        for move in moves
    ]
    refused = _FAR

    def level_after(number: int, done: int, live: int) -> int:
        """What is live after a move, or _FAR if it would pass the limit."""
        nonlocal refused
        hill, growth, shared, overwrites, _ = table[number]
        if live + hill > limit:
            for others, size in overwrites:
                if done & others == others:
                    hill -= size
                    break
            if live + hill > limit:
                refused = min(refused, live + hill)
                return _FAR
        for others, size in shared:
            if done & others == others:
                live -= size
        return live + growth

    def safe_run(number: int, done: int, live: int, floor: int, depth: int) -> tuple[list[int], int] | None:
        """Moves, each enabled by the one before, that end at or below `floor` and pass only higher levels on the way.

        Live bytes are submodular, so making such a run at once never loses an order.
        """
        live = level_after(number, done, live)
        if live <= floor:
            return [number], live
        if live < _FAR and depth:
            done |= 1 << number
            for later, needs in table[number][4]:
                if done & needs == needs and (rest := safe_run(later, done, live, floor, depth - 1)):
                    return [number, *rest[0]], rest[1]
        return None

    def advance(run: list[int], done: int, ready: list[int], trail: Trail) -> tuple[int, list[int], Trail]:
        ready = ready.copy()
        for number in run:
            ready.remove(number)
            done |= 1 << number
            trail = (trail, number)
            ready += [later for later, needs in table[number][4] if done & needs == needs]
        return done, ready, trail

    levels: dict[int, dict[int, tuple[int, list[int], Trail]]] = {}
    seen: dict[int, set[int]] = {}

    def settle(done: int, live: int, ready: list[int], trail: Trail) -> None:
        while True:
            known = seen.setdefault(done.bit_count(), set())
            if done in known:
                return
            known.add(done)
            for number in reversed(ready):
                if found := safe_run(number, done, live, live, _LOOKAHEAD):
                    live = found[1]
                    done, ready, trail = advance(found[0], done, ready, trail)
                    break
            else:
                levels.setdefault(done.bit_count(), {})[done] = (live, ready, trail)
                return

    settle(0, stretch.start_bytes, [number for number, move in enumerate(moves) if not move.needs], None)
    exhaustive = True
    for depth in range(len(moves)):
        seen.pop(depth, None)
        states = list(levels.pop(depth, {}).items())
        if len(moves) in levels:
            break
        if len(states) > width:
            states, exhaustive = sorted(states, key=lambda state: state[1][0])[:width], False
        for done, (live, ready, trail) in states:
            for number in ready:
                if (level := level_after(number, done, live)) < _FAR:
                    child, enabled, longer = advance([number], done, ready, trail)
                    settle(child, level, enabled, longer)
                    if len(ready) > 64 and clock.expired():
                        return Outcome(None, False, limit + 1)
            if clock.expired():
                return Outcome(None, False, limit + 1)
    if len(moves) not in levels:
        return Outcome(None, exhaustive, refused)
    ((_, _, trail),) = levels[len(moves)].values()
    steps: list[int] = []
    while trail:
        trail, number = trail
        steps += reversed(moves[number].steps)
    return Outcome(steps[::-1])
