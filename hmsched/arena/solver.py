"""Exact packing, by OmniMalloc's branch and bound.

It runs on one thread and is stopped by a count of nodes, so that the same buffers get the same offsets on every
machine. Only the clock can make a result differ.
"""

import importlib.machinery
import importlib.util
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import cache
from typing import Any

from hmsched.arena.buffers import Buffer
from hmsched.clock import Clock

# The orders in which buffers are tried: by Total load, Width in time and Area. Each is quick where others are stuck.
HEURISTICS = ("TWA", "TAW", "WAT", "AWT")


@cache
def _core() -> Any:
    """The compiled solver alone: its package would import pyplot, which takes longer than a whole plan."""
    name = "omnimalloc._cpp"
    package = importlib.util.find_spec("omnimalloc")
    if name not in sys.modules and package:
        spec = importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
        if spec and spec.loader:
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
    return sys.modules.get(name) or importlib.import_module(name)


def _allocations(buffers: Sequence[Buffer], alignment: int, offsets: Sequence[int | None]) -> list[Any]:
    """In OmniMalloc's terms: sizes in units of the alignment, half-open times from 0, and nothing empty."""
    moments = sorted({step for buffer in buffers for step in (buffer.first, buffer.last + 1)})
    time = {step: index for index, step in enumerate(moments)}
    return [
        _core().Allocation(index, -(-size // alignment), time[first], time[last + 1], offset and offset // alignment)
        for index, ((size, first, last, _), offset) in enumerate(zip(buffers, offsets, strict=True))
        if size
    ]


class FirstFit:
    """Places buffers, none of them empty, among obstacles: each in turn at the lowest offset that fits."""

    def __init__(self, buffers: Sequence[Buffer], alignment: int, obstacles: Sequence[tuple[Buffer, int]]) -> None:
        self.buffers, self._alignment = buffers, alignment
        everything = [*buffers, *(buffer for buffer, _ in obstacles)]
        offsets = [*[None] * len(buffers), *(offset for _, offset in obstacles)]
        self._placer = _core().FirstFitPlacer(_allocations(everything, alignment, offsets))
        self._obstacles = range(len(buffers), len(everything))

    def place(self, order: Sequence[int]) -> list[int]:
        offsets = {placed.id: placed.offset for placed in self._placer.place([*self._obstacles, *order])}
        return [offsets[index] * self._alignment for index in range(len(self.buffers))]


class Solver:
    """Searches the layouts of one set of buffers."""

    def __init__(self, buffers: Sequence[Buffer], alignment: int) -> None:
        self._count, self._alignment = len(buffers), alignment
        self._partition = _core().Partition.from_allocations(_allocations(buffers, alignment, [None] * len(buffers)))

    def fit(self, capacity: int, heuristic: str, nodes: int, clock: Clock) -> list[int]:
        """Offsets within `capacity`, or none after so many nodes. With no heuristic, buffers are tried as listed.

        Raises OutOfTime if there is no time to start.
        """
        clock.check()
        above = capacity // self._alignment + 1
        problem = self._partition.reorder(heuristic).with_bound(above)
        rules = dict.fromkeys(("canonical", "dominance", "floor_inference", "monotonic_floor", "decompose"), True)
        timeout = min(clock.remaining + 0.01, 1e6)
        solution = _interruptibly(
            lambda: _core().try_solve_many([problem], above, nodes, timeout=timeout, num_threads=1, **rules), clock
        )
        clock.give_up_if_expired()  # the solver's own timeout may have ended it
        if solution is None:
            return []
        offsets = [0] * self._count
        for allocation in solution.allocations:
            offsets[allocation.id] = allocation.offset * self._alignment
        return offsets


def is_running() -> bool:
    """Whether an interrupted attempt goes on. If it ends while Python shuts down, the process aborts."""
    return any(thread.name == __name__ for thread in threading.enumerate())


def _interruptibly(work: Callable[[], Any], clock: Clock) -> Any:
    """Compiled code sees neither Ctrl-C nor the progress bar, so it runs beside the main thread."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, name=__name__, daemon=True)
    thread.start()
    try:
        while wait([future], timeout=0.1).not_done:
            clock.show_progress()
    finally:
        thread.join(0.5)  # after Ctrl-C; most attempts are over by then
    return future.result()
