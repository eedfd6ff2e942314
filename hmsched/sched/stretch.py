"""A stretch of an order as a small problem of its own, in the form that the search needs."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from hmsched.memory import MemoryModel, Timeline

LOOKAHEAD = 6  # moves that may follow the first in one safe run
_UNCHECKED = -(2**80)  # the rise of a step that may run however much is live


@dataclass(slots=True)
class Move:
    """Steps of one sequence that can run back to back without loss. Sets of moves are bit masks.

    A storage is contested if the order decides which move reads it last. `frees` and `overwrites` have a row for each
    such storage: its other readers, and the bytes that this move gains if those are done.
    """

    steps: list[int]
    rise_bytes: int  # the most that it adds while it runs
    growth_bytes: int  # what it has added once it is over
    frees: list[tuple[int, int]] = field(default_factory=list)  # these come off its growth
    overwrites: list[tuple[int, int]] = field(default_factory=list)  # one comes off its rise; the largest is first
    needs: int = 0  # the moves that it waits for
    enables: list[int] = field(default_factory=list)  # those that wait for it
    affects: int = 0  # the moves whose safe runs may change once this one is made


@dataclass(frozen=True)
class Stretch:
    """Moves in an order that works, and what is live before the first."""

    moves: list[Move]
    start_bytes: int


def stretch_of(timeline: Timeline, start: int, stop: int, unchecked: Container[int] = ()) -> Stretch:
    """The steps from `start` to `stop`, given that those before are done and those after are not.

    The `unchecked` steps are not held to the search's limit.
    """
    model, last_readers = timeline.model, _possible_last_readers(timeline, start, stop)
    moves: list[Move] = []
    move_of: dict[int, int] = {}  # by step
    contested_by: dict[int, list[int]] = {}  # by step
    closed: set[int] = set()  # moves that may save more than they free, and so can absorb nothing
    for step in timeline.order[start:stop]:
        overwritable = model.uses[step].overwritable
        dying = [index for index in model.uses[step].reads if step in last_readers.get(index, ())]
        surely_dying = [index for index in dying if len(last_readers[index]) == 1]
        contested = [index for index in dying if len(last_readers[index]) > 1]
        saved_bytes = max((overwritable.get(index, 0) for index in surely_dying), default=0)
        move = Move(
            steps=[step],
            rise_bytes=_UNCHECKED if step in unchecked else model.claimed_bytes[step] - saved_bytes,
            growth_bytes=model.left_bytes[step] - sum(model.storages[index].bytes for index in surely_dying),
        )
        needed = sorted({move_of[earlier] for earlier in model.predecessors[step] if earlier in move_of})
        if not contested and len(needed) == 1 and needed[0] not in closed and _can_absorb(moves[needed[0]], move):
            move_of[step] = needed[0]
            moves[needed[0]].steps.append(step)
            moves[needed[0]].growth_bytes += move.growth_bytes
            continue
        move_of[step] = len(moves)
        moves.append(move)
        for number in needed:
            move.needs |= 1 << number
            moves[number].enables.append(move_of[step])
        if contested:
            contested_by[step] = contested
            if any(overwritable.get(index, 0) > model.storages[index].bytes for index in contested):
                closed.add(move_of[step])

    reading_moves = {
        index: sum({1 << move_of[step] for step in readers})
        for index, readers in last_readers.items()
        if len(readers) > 1
    }
    for step, contested in contested_by.items():
        other_readers = {index: reading_moves[index] & ~(1 << move_of[step]) for index in contested}
        _add_contested(model, step, moves[move_of[step]], other_readers)
    _find_effects(moves)
    return Stretch(moves, timeline.before[start])


def members(mask: int) -> Iterator[int]:
    """The numbers of the bits that are set, rising."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _possible_last_readers(timeline: Timeline, start: int, stop: int) -> dict[int, list[int]]:
    """For each storage that dies in the stretch, its readers there that no other reader must follow."""
    model, steps = timeline.model, timeline.order[start:stop]
    bit = {step: 1 << position for position, step in enumerate(steps)}
    ancestors = dict.fromkeys(steps, 0)
    readers: dict[int, list[int]] = {}
    for step in steps:
        for earlier in model.predecessors[step]:
            if earlier in bit:
                ancestors[step] |= ancestors[earlier] | bit[earlier]
        for index in model.uses[step].reads:
            if timeline.death[index] < stop:
                readers.setdefault(index, []).append(step)
    for index, group in readers.items():
        followed = reduce(or_, (ancestors[step] for step in group))
        readers[index] = [step for step in group if not followed & bit[step]]
    return readers


def _can_absorb(move: Move, following: Move) -> bool:
    """Whether a step that waits only for `move` loses nothing by running at once.

    It must leave no more than it finds, and rise no higher than `move` just did. An overwrite lowers that rise only
    when it also frees those bytes, so the comparison holds in every state.
    """
    headroom = max(move.rise_bytes - move.growth_bytes, _UNCHECKED)
    return following.growth_bytes <= 0 and following.rise_bytes <= headroom


def _add_contested(model: MemoryModel, step: int, move: Move, other_readers: Mapping[int, int]) -> None:
    always_saved = model.claimed_bytes[step] - move.rise_bytes
    for index, others in other_readers.items():
        move.frees.append((others, model.storages[index].bytes))
        saved_bytes = model.uses[step].overwritable.get(index, 0)
        if saved_bytes > always_saved:
            move.overwrites.append((others, saved_bytes - always_saved))
    move.overwrites.sort(key=lambda overwrite: -overwrite[1])


def _find_effects(moves: Sequence[Move]) -> None:
    """A move affects the runs that pass through what it enables, or through a fellow reader of what it reads."""
    reaching = [1 << number for number in range(len(moves))]  # for each move, those whose runs can reach it
    for _ in range(LOOKAHEAD):
        for number in reversed(range(len(moves))):
            for later in moves[number].enables:
                reaching[later] |= reaching[number]
    reaching_any: dict[int, int] = {}  # the same for a set of readers, which all of them ask for
    for number, move in enumerate(moves):
        for later in move.enables:
            move.affects |= reaching[later]
        for others, _ in move.frees:
            readers = others | (1 << number)
            if readers not in reaching_any:
                reaching_any[readers] = reduce(or_, (reaching[reader] for reader in members(readers)))
            move.affects |= reaching_any[readers]
