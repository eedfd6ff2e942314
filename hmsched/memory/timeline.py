"""Live bytes along an order."""

from collections.abc import Sequence

from hmsched.memory.model import MemoryModel


class Timeline:
    """An order with the bytes live at each place in it. A stretch can be reordered at the cost of its own length."""

    def __init__(self, model: MemoryModel, order: Sequence[int]) -> None:
        self.model = model
        self.order = list(order)
        self.during = [0] * len(order)
        self.before = [model.start_bytes] * (len(order) + 1)
        # The place of each storage's last reader, and the order's length for one that never dies.
        self.death = [len(order) if storage.pinned else -1 for storage in model.storages]
        self._measure(0, len(order))

    @property
    def peak(self) -> int:
        return max(self.model.input_bytes, max(self.during, default=0))

    def reorder(self, start: int, steps: Sequence[int]) -> None:
        """Put the steps from `start` on into another order."""
        self.order[start : start + len(steps)] = steps
        self._measure(start, start + len(steps))

    def _measure(self, start: int, stop: int) -> None:
        model, death, order = self.model, self.death, self.order
        uses, storages, claimed, left = model.uses, model.storages, model.claimed_bytes, model.left_bytes
        for place in range(start, stop):
            for index in uses[order[place]].reads:
                if death[index] < stop:
                    death[index] = place
        live = self.before[start]
        for place in range(start, stop):
            step = order[place]
            freed = overwritten = 0
            for index in uses[step].reads:
                if death[index] == place:
                    freed += storages[index].bytes
                    if index in uses[step].overwritable:
                        overwritten = storages[index].bytes
            self.during[place] = live + claimed[step] - overwritten
            self.before[place + 1] = live = live + left[step] - freed
