"""Operators join into sequences, and sequences into cells between the graph's narrow points."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from hmsched.clock import Clock, OutOfTime
from hmsched.memory import MemoryModel, Timeline
from hmsched.sched.cuts import emptiest
from hmsched.sched.orders import file_order

_NARROWER = 1.5  # a narrow point is this much narrower than the graph on both sides of it
_FLOATING_ALLOWANCE = 64  # steps that may float across a narrow point, beyond four for each step since the last


@dataclass(frozen=True)
class Cell:
    """The steps between two narrow points, as sequences: chains in which each step feeds only the next."""

    sequences: tuple[tuple[int, ...], ...]
    peak_bytes: int  # the most that is live at one of its steps

    @property
    def steps(self) -> tuple[int, ...]:
        return tuple(sorted(step for sequence in self.sequences for step in sequence))


@dataclass(frozen=True)
class Hierarchy:
    """Every step, in exactly one sequence of exactly one cell."""

    cells: tuple[Cell, ...]

    @property
    def sequences(self) -> tuple[tuple[int, ...], ...]:
        return tuple(sequence for cell in self.cells for sequence in cell.sequences)


class Cells:
    """A division of the steps at narrow points of the graph's longest path, its spine.

    A step that may run on either side of a narrow point floats, and goes to the side that leaves the least live
    there. Live bytes are submodular, so a step that is confined between two points loses nothing if the order passes
    through those emptiest moments. The least peak of a run of cells, with its floating steps unchecked, is therefore a
    bound for every order.
    """

    def __init__(self, model: MemoryModel, clock: Clock | None = None) -> None:
        self._model = model
        order = file_order(model)
        spine = _longest_path(model, order)
        self._after, self._before = _positions_on_spine(model, order, spine)
        self._points = [-1, *self._narrow_points(spine), len(spine)]
        try:
            self.cell_of = self._assign(clock or Clock())
        except OutOfTime:  # one cell for the whole graph needs no cut
            self._points = [-1, len(spine)]
            self.cell_of = [0] * len(order)
        self.spine = frozenset(spine)

    def is_confined(self, step: int, first: int, last: int) -> bool:
        """Whether every order runs `step` between the narrow points around the cells from `first` to `last`."""
        return self._after[step] >= self._points[first] and self._before[step] <= self._points[last + 1]

    def _widths(self, spine: list[int]) -> tuple[list[int], list[int]]:
        """After each position on the spine: how many sequences are open there, and how many steps float across."""
        after, before, on_spine = self._after, self._before, set(spine)
        open_ends, floating = [0] * (len(spine) + 2), [0] * (len(spine) + 2)
        for step, later in enumerate(self._model.successors):
            if step not in on_spine:
                floating[after[step] + 1] += 1
                floating[before[step]] -= 1
            if step in on_spine or not _continues(self._model, step):
                open_ends[max(0, after[step])] += 1
                open_ends[max((before[other] for other in later), default=len(spine))] -= 1
        return list(accumulate(open_ends))[: len(spine) - 1], list(accumulate(floating))

    def _narrow_points(self, spine: list[int]) -> list[int]:
        """The bottom of each valley in the graph's width."""
        widths, floating = self._widths(spine)
        points = [-1]
        valley = 0  # the narrowest position since the last ridge
        ridge = None  # the greatest width since the last valley; None while in a valley
        for position, width in enumerate(widths):
            if ridge is not None:
                ridge = max(ridge, width)
                if width * _NARROWER <= ridge:
                    valley, ridge = position, None
            elif width <= widths[valley]:
                valley = position
            elif width >= widths[valley] * _NARROWER:
                ridge = width
                # Each point costs a minimum cut over its floating steps, so their total must stay linear.
                if floating[valley] <= _FLOATING_ALLOWANCE + 4 * (valley - points[-1]):
                    points.append(valley)
        return points[1:]

    def _assign(self, clock: Clock) -> list[int]:
        """Each step's cell. A step floats from the first point that it may precede, until a cell takes it."""
        after, before = self._after, self._before
        cell_of = [-1] * len(after)
        arrivals = sorted(range(len(after)), key=lambda step: -min(after[step] + 1, before[step]))
        floating: list[int] = []
        for cell, point in enumerate(self._points[1:]):
            while arrivals and (after[arrivals[-1]] < point or before[arrivals[-1]] <= point):
                floating.append(arrivals.pop())
            for step in floating:
                if before[step] <= point:
                    cell_of[step] = cell
            if floating := [step for step in floating if cell_of[step] < 0]:
                for step in emptiest(self._model, lambda step: cell_of[step] >= 0, floating, clock)[0]:
                    cell_of[step] = cell
                floating = [step for step in floating if cell_of[step] < 0]
        return cell_of


def describe_hierarchy(
    timeline: Timeline, cell_of: Sequence[int], names: Sequence[int] | None = None, live_bytes: Sequence[int] = ()
) -> Hierarchy:
    """The cells with their sequences and peaks in an order, by the timeline or else by a layout's `live_bytes`.

    Steps are given as `names[step]`, if there are names.
    """
    model = timeline.model
    sequence_of: dict[int, list[int]] = {}
    cells: dict[int, list[list[int]]] = {}
    peaks: dict[int, int] = {}
    for step, live in zip(timeline.order, live_bytes or timeline.during, strict=True):
        cell, earlier = cell_of[step], model.predecessors[step]
        if len(earlier) == 1 and _continues(model, earlier[0]) and cell_of[earlier[0]] == cell:
            sequence_of[step] = sequence_of[earlier[0]]
        else:
            sequence_of[step] = []
            cells.setdefault(cell, []).append(sequence_of[step])
        sequence_of[step].append(names[step] if names else step)
        peaks[cell] = max(peaks.get(cell, 0), live)
    return Hierarchy(tuple(Cell(tuple(map(tuple, cells[cell])), peaks[cell]) for cell in sorted(cells)))


def _continues(model: MemoryModel, step: int) -> bool:
    later = model.successors[step]
    return len(later) == 1 and len(model.predecessors[later[0]]) == 1


def _longest_path(model: MemoryModel, order: list[int]) -> list[int]:
    depth = [0] * len(order)
    for step in order:
        depth[step] = 1 + max(map(depth.__getitem__, model.predecessors[step]), default=0)
    path: list[int] = []
    candidates: Sequence[int] = order
    while candidates:
        path.append(max(candidates, key=depth.__getitem__))
        candidates = model.predecessors[path[-1]]
    return path[::-1]


def _positions_on_spine(model: MemoryModel, order: list[int], spine: list[int]) -> tuple[list[int], list[int]]:
    """For each step, the last position on the spine that it must follow and the first that must follow it."""
    after, before = [-1] * len(order), [len(spine)] * len(order)
    for position, step in enumerate(spine):
        after[step] = before[step] = position
    for step in order:
        for earlier in model.predecessors[step]:
            after[step] = max(after[step], after[earlier])
    for step in reversed(order):
        for later in model.successors[step]:
            before[step] = min(before[step], before[later])
    return after, before
