"""The time limit that all searches of one plan share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

Progress = Callable[[str, int, int], None]  # what is being searched, the best bytes so far, and their lower bound


@dataclass
class Clock:
    """Tells a search when to stop, and remembers whether that decided a result."""

    limit: float = inf
    progress: Progress | None = None
    timed_out: bool = False
    _start: float = field(default_factory=time.monotonic)
    _status: tuple[str, int, int] | None = None

    @property
    def remaining(self) -> float:
        return max(0.0, self._start + self.limit - time.monotonic())

    def expired(self) -> bool:
        """Ask only where there is work left to do, since a yes marks the plan as cut short."""
        if self.progress and self._status:
            self.progress(*self._status)
        self.timed_out |= not self.remaining
        return not self.remaining

    def report(self, stage: str, best: int, bound: int) -> None:
        if self._status and self._status[::2] == (stage, bound):  # another try at the same thing starts higher
            best = min(best, self._status[1])
        self._status = (stage, best, bound)

    def share(self, fraction: float) -> "Clock":
        """A clock for one stage, which leaves the rest of the time to later ones."""
        return _Share(self.remaining * fraction, self.progress, whole=self)


@dataclass
class _Share(Clock):
    whole: Clock = field(default_factory=Clock)

    def expired(self) -> bool:
        expired = super().expired()
        clock: Clock = self
        while expired and isinstance(clock, _Share):
            clock = clock.whole
            clock.timed_out = True
        return expired
