"""Is there an order of a stretch that stays within a limit? A beam search, exact when the beam is wide enough."""

from typing import NamedTuple

from hmsched.clock import Clock
from hmsched.sched.stretch import LOOKAHEAD, Stretch, members

_FAR = 2**100
_LONG_STRETCH = 500  # moves; in a longer one, making the safe runs of a single state can take seconds

Trail = tuple["Trail", int] | None  # the moves made, last first


class Outcome(NamedTuple):
    steps: list[int] | None
    exhaustive: bool = False  # no state was dropped, so a failure is a proof
    next_limit: int = 0  # after a failure: the least limit at which the search would go otherwise


def sweep(stretch: Stretch, limit: int, width: int, clock: Clock) -> Outcome:
    """Advance all states one move at a time, keeping the `width` emptiest of those that have made equally many.

    Live bytes depend only on the set of moves made, so that set is the state. May raise OutOfTime.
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

    def advance(number: int, done: int, ready: int) -> tuple[int, int]:
        done |= 1 << number
        for later, needs in table[number][4]:
            if done & needs == needs:
                ready |= 1 << later
        return done, ready ^ 1 << number

    levels: dict[int, dict[int, tuple[int, int, Trail]]] = {}
    seen: dict[int, set[int]] = {}

    def settle(done: int, live: int, ready: int, trail: Trail, changed: int, tried_at: int) -> None:
        """Make every safe run. All were tried at the level `tried_at`, so only those that `changed` can be new."""
        while done not in (known := seen.setdefault(done.bit_count(), set())):
            known.add(done)
            if len(moves) > _LONG_STRETCH:
                clock.check()
            found = None
            while not found and (changed & ready or live < tried_at):
                if not changed & ready:  # with more room, a run that was refused may fit
                    changed, tried_at = ready, live
                    continue
                number = (changed & ready).bit_length() - 1
                changed ^= 1 << number
                found = safe_run(number, done, live, live, LOOKAHEAD)
            if not found:
                levels.setdefault(done.bit_count(), {})[done] = (live, ready, trail)
                return
            run, live = found
            for number in run:
                (done, ready), trail = advance(number, done, ready), (trail, number)
                changed |= moves[number].affects

    first = sum(1 << number for number, move in enumerate(moves) if not move.needs)
    settle(0, stretch.start_bytes, first, None, first, stretch.start_bytes)
    exhaustive = True
    for depth in range(len(moves)):
        seen.pop(depth, None)
        states = list(levels.pop(depth, {}).items())
        if len(moves) in levels:
            break
        if len(states) > width:
            states, exhaustive = sorted(states, key=lambda state: state[1][0])[:width], False
        for done, (live, ready, trail) in states:
            for count, number in enumerate(members(ready)):
                if count % 64 == 0:
                    clock.check()
                if (level := level_after(number, done, live)) < _FAR:
                    child, enabled = advance(number, done, ready)
                    settle(child, level, enabled, (trail, number), moves[number].affects, live)
    if len(moves) not in levels:
        return Outcome(None, exhaustive, refused)
    ((_, _, trail),) = levels[len(moves)].values()
    steps: list[int] = []
    while trail:
        trail, number = trail
        steps += reversed(moves[number].steps)
    return Outcome(steps[::-1])
