"""A stretch of an order as a small problem of its own, in the form that the search needs."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from hmsched.memory import Timeline

LOOKAHEAD = 6  # moves that may follow the first in one safe run
_UNCHECKED = -(2**80)  # the hill of a step that may run at any level


@dataclass(slots=True)
class Move:
    """Steps of one sequence that can run back to back without loss. Sets of moves are bit masks."""

    steps: list[int]
    hill: int  # the most that it adds while it runs
    growth: int  # what it has added once it is over, not counting `shared`
    shared: list[tuple[int, int]] = field(default_factory=list)  # (other readers, bytes freed if they are done)
    overwrites: list[tuple[int, int]] = field(default_factory=list)  # the same, for bytes taken off the hill
    needs: int = 0
    enables: list[int] = field(default_factory=list)
    affects: int = 0  # the moves whose safe runs may change once this one is made


@dataclass(frozen=True)
class Stretch:
    """Moves in an order that works, and what is live before the first."""

    moves: list[Move]
    start_bytes: int


def stretch_of(timeline: Timeline, start: int, stop: int, unchecked: Container[int] = ()) -> Stretch:
    """The steps from `start` to `stop`, given that those before are done and those after are not."""
    model, steps = timeline.model, timeline.order[start:stop]
    inside = set(steps)
    readers: dict[int, list[int]] = {}  # of the storages that die in the stretch
    for step in steps:
        for index in model.uses[step].reads:
            if timeline.death[index] < stop:
                readers.setdefault(index, []).append(step)
    ancestors: dict[int, int] = {}
    bit = {step: 1 << position for position, step in enumerate(steps)}
    for step in steps:
        ancestors[step] = bit[step]
        for earlier in inside.intersection(model.predecessors[step]):
            ancestors[step] |= ancestors[earlier]

    # Only a reader that no other reader follows can be the last. With one such reader, the death is its own.
    for index, group in readers.items():
        covered = 0
        for step in group:
            covered |= ancestors[step] ^ bit[step]
        readers[index] = [step for step in group if not covered & bit[step]]

    moves: list[Move] = []
    move_of: dict[int, int] = {}
    contested: dict[int, list[int]] = {}
    closed: set[int] = set()  # moves that may save more than they free, and so can absorb nothing
    for step in steps:
        use = model.uses[step]
        dying = [index for index in use.reads if step in readers.get(index, ())]
        sole = [index for index in dying if len(readers[index]) == 1]
        saved = max((use.overwritable.get(index, 0) for index in sole), default=0)
        hill = _UNCHECKED if step in unchecked else model.claimed_bytes[step] - saved
        move = Move([step], hill, model.left_bytes[step] - sum(model.storages[index].bytes for index in sole))
        earlier_moves = {move_of[other] for other in model.predecessors[step] if other in inside}
        if len(sole) == len(dying) and len(earlier_moves) == 1:
            (number,) = earlier_moves
            if number not in closed and _absorbs(moves[number], move):
                move_of[step] = number
                continue
        move_of[step] = len(moves)
        for number in sorted(earlier_moves):
            move.needs |= 1 << number
            moves[number].enables.append(len(moves))
        moves.append(move)
        if len(sole) < len(dying):
            contested[step] = [index for index in dying if index not in sole]
            if any(use.overwritable.get(index, 0) > model.storages[index].bytes for index in contested[step]):
                closed.add(move_of[step])

    masks = {index: sum({1 << move_of[step] for step in group}) for index, group in readers.items() if len(group) > 1}
    for step, indices in contested.items():
        move, use = moves[move_of[step]], model.uses[step]
        always_saved = model.claimed_bytes[step] - move.hill
        for index in indices:
            others = masks[index] & ~(1 << move_of[step])
            move.shared.append((others, model.storages[index].bytes))
            if use.overwritable.get(index, 0) > always_saved:
                move.overwrites.append((others, use.overwritable[index] - always_saved))
        move.overwrites.sort(key=lambda overwrite: -overwrite[1])
    _find_effects(moves)
    return Stretch(moves, timeline.before[start])


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _find_effects(moves: list[Move]) -> None:
    """A move affects the runs that pass through what it enables, or through a fellow reader of what it reads."""
    leading = [1 << number for number in range(len(moves))]  # the moves whose runs can reach each
    for _ in range(LOOKAHEAD):
        for number in reversed(range(len(moves))):
            for later in moves[number].enables:
                leading[later] |= leading[number]
    through: dict[int, int] = {}
    for number, move in enumerate(moves):
        for later in move.enables:
            move.affects |= leading[later]
        for others, _ in move.shared:
            if (readers := others | 1 << number) not in through:
                through[readers] = reduce(or_, (leading[reader] for reader in members(readers)))
            move.affects |= through[readers]


def _absorbs(move: Move, following: Move) -> bool:
    """Append a step that waits only for `move`, if running it at once can never hurt."""
    # It leaves no more than it finds, and stays under the hill that was just climbed. An overwrite lowers that hill
    # only when it also frees those bytes, so the comparison holds in every state.
    if following.growth > 0 or following.hill > max(move.hill - move.growth, _UNCHECKED):
        return False
    move.steps += following.steps
    move.growth += following.growth
    return True
