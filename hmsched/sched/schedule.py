"""The result of ordering."""

from hmsched.sched.hierarchy import Hierarchy


class Schedule(tuple[int, ...]):
    """Node indices in running order, with the order's peak and a bound that no order can go below."""

    peak_bytes: int
    lower_bound: int
    hierarchy: Hierarchy
    timed_out: bool

    @property
    def optimal(self) -> bool:
        return self.peak_bytes == self.lower_bound
