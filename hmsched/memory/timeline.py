"""Live bytes along an order."""

from collections.abc import Sequence

from hmsched.memory.model import MemoryModel


class Timeline:
    """An order with the bytes live at each position. A stretch can be reordered at the cost of its own length."""

    def __init__(self, model: MemoryModel, order: Sequence[int]) -> None:
        self.model = model
        self.order = list(order)
        self.during = [0] * len(order)
        self.before = [model.start_bytes] * (len(order) + 1)
        # The position of each storage's last reader, and the order's length for one that never dies.
        self.death = [len(order) if storage.pinned else -1 for storage in model.storages]
        self._measure(0, len(order))

    @property
    def peak(self) -> int:
        """The most that is live at a step, before the first or after the last."""
        return max(self.model.input_bytes, max(self.during, default=0), self.before[-1])

    def reorder(self, start: int, steps: Sequence[int]) -> None:
        """Put the steps from `start` on into another order."""
        self.order[start : start + len(steps)] = steps
        self._measure(start, start + len(steps))

    def _measure(self, start: int, stop: int) -> None:
        model, death, order = self.model, self.death, self.order
        uses, storages, claimed_bytes, left_bytes = model.uses, model.storages, model.claimed_bytes, model.left_bytes
        for position in range(start, stop):
            for index in uses[order[position]].reads:
                if death[index] < stop:
                    death[index] = position
        live_bytes = self.before[start]
        for position in range(start, stop):
            step = order[position]
            overwritable = uses[step].overwritable
            freed_bytes = saved_bytes = 0
            for index in uses[step].reads:
                if death[index] == position:
                    freed_bytes += storages[index].bytes
                    if index in overwritable and overwritable[index] > saved_bytes:
                        saved_bytes = overwritable[index]
            self.during[position] = live_bytes + claimed_bytes[step] - saved_bytes
            live_bytes += left_bytes[step] - freed_bytes
            self.before[position + 1] = live_bytes
