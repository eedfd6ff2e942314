"""Which steps a picture shows one by one, and how the others fold together."""

from itertools import accumulate, pairwise

from hmsched.errors import Error, suggestion
from hmsched.plans import Plan
from hmsched.sched import Cell, Hierarchy
from hmsched.units import whole

Around = int | str | None


def step_at(plan: Plan, around: Around) -> int:
    """The number of the step that `around` means: the peak, a number or a name."""
    if around is None or around == "peak":
        return plan.peak_step
    if isinstance(around, str) and not (around.removeprefix("-").isdecimal() and len(around) < 20):
        names = [step.name for step in plan.steps]
        if around not in names:
            raise Error(f"--around takes peak, or a step's number or name, not {around!r}; {suggestion(around, names)}")
        return names.index(around)
    number = whole(int(around) if isinstance(around, str) else around, "--around")
    if number >= len(plan.steps):
        choices = f"a number from 0 to {len(plan.steps) - 1}, or peak" if plan.steps else "peak"
        raise Error(f"there is no step {number}; give --around {choices}")
    return number


def window(plan: Plan, around: Around, steps: int | None, usual: int) -> range:
    """`steps` steps with `around` in their middle, or about the `usual` number; all, if neither is given."""
    total, middle = len(plan.steps), step_at(plan, around)
    if steps is None and (around is None or total <= usual * 3 // 2):
        return range(total)
    count = min(total, usual if steps is None else whole(steps, "--steps", 1))
    start = max(0, min(middle - count // 2, total - count))
    stop = start + count
    if steps is None:  # a fold of one step would take as much room as the step
        start = 0 if start == 1 else start
        stop = total if stop == total - 1 else stop
    return range(start, stop)


def whole_cells(plan: Plan, step: int, usual: int, most: int) -> range:
    """The cell of a step, with its neighbours while they total under `usual` steps; empty if it is over `most`."""
    borders = cell_borders(plan)
    high = next((index for index, border in enumerate(borders) if border > max(step, 0)), 0)
    low = high - 1
    if not high or borders[high] - borders[low] > most:
        return range(0)
    while True:
        wider = [(a, b) for a, b in ((low - 1, high), (low, high + 1)) if a >= 0 and b < len(borders)]
        fitting = [(a, b) for a, b in wider if borders[b] - borders[a] <= usual]
        if not fitting:
            return range(borders[low], borders[high])
        low, high = min(fitting, key=lambda ends: abs(borders[ends[0]] + borders[ends[1]] - 2 * step))


def folds(plan: Plan, shown: range, near: int) -> list[range]:
    """The other steps in runs: on each side the `near` nearest cells, then the rest. Runs keep the graph acyclic."""
    borders = cell_borders(plan)
    before = [border for border in borders if border < shown.start][-near:]
    after = [border for border in borders if border > shown.stop][:near]
    sides = ({0, *before, shown.start}, {shown.stop, *after, len(plan.steps)})
    return [range(*ends) for side in sides for ends in pairwise(sorted(side))]


def cell_borders(plan: Plan) -> list[int]:
    """The positions in the order at which no cell is under way, both ends included."""
    opened = [0] * (len(plan.steps) + 1)
    for steps in (cell.steps for cell in hierarchy_of(plan).cells if cell.sequences):
        opened[steps[0] + 1] += 1
        opened[steps[-1] + 1] -= 1
    return [position for position, count in enumerate(accumulate(opened)) if not count]


def hierarchy_of(plan: Plan) -> Hierarchy:
    """A stored plan has lost its cells, so it gets one, in which a step that reads only the last one continues it."""
    if plan.hierarchy:
        return plan.hierarchy
    sequences: list[list[int]] = []
    last_read = {tensor.name: tensor.last for tensor in plan.tensors}
    for number, step in enumerate(plan.steps):
        given = plan.steps[number - 1].outputs if number else ()
        reads = {name for name in step.inputs if name in last_read}
        if not (given and reads == set(given) and all(last_read[name] == number for name in given)):
            sequences.append([])
        sequences[-1].append(number)
    return Hierarchy((Cell(tuple(map(tuple, sequences)), plan.peak_bytes),) if sequences else ())
