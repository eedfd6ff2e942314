"""An order with repeats, and what it costs."""

from collections.abc import Sequence

from hmsched.memory.repeats import RepeatTimeline
from hmsched.rewrite.recompute.tasks import Tasks


class Trace(RepeatTimeline):
    """The order, less the runs whose results are replaced before they are read."""

    def __init__(self, tasks: Tasks, order: Sequence[int]) -> None:
        super().__init__(tasks.model, _without_unread(tasks, order))
        self.tasks = tasks
        self.first_position = _first_positions(self.order)
        self.multiplications = sum(tasks.steps[step].multiplications for step in self.order)
        self.cost = sum(tasks.steps[step].cost for step in self.order)


def _without_unread(tasks: Tasks, order: Sequence[int]) -> list[int]:
    first = _first_positions(order)
    wanted = set(tasks.outputs)
    kept = []
    for position in reversed(range(len(order))):
        step = order[position]
        task = tasks.steps[step]
        if not wanted.isdisjoint(task.makes) or (task.essential and first[step] == position):
            wanted.difference_update(task.makes)
            wanted.update(task.reads)
            kept.append(step)
    return kept[::-1]


def _first_positions(order: Sequence[int]) -> dict[int, int]:
    return dict(zip(reversed(order), reversed(range(len(order))), strict=True))
