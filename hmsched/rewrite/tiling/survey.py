"""Which cuts are worth pricing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from hmsched.rewrite.tiling.estimate import Estimate, Offer
from hmsched.rewrite.tiling.profile import Profile
from hmsched.rewrite.tiling.rules import SUMMED, Axis
from hmsched.rewrite.tiling.trace import Bands, Strips

_STRIPS = (2, 3, 4, 6, 8, 11, 16, 23, 32, 56, 112)
_BANDS = (2, 3, 4, 6, 8, 16)
_LONGEST = 400  # stages in one cut
_NEAR = 6  # so many starts in a row are priced, and further back ever fewer


@dataclass(frozen=True)
class Survey:
    """Prices the cuts that lower steps above `floor`, need at most `ceiling`, and stay within the limits."""

    profile: Profile
    floor: int
    ceiling: int
    most_macs: int
    most_nodes: int

    def places(self) -> list[int]:
        """Where a cut may begin or end: on the way out from a high step, wherever less is live than so far."""
        stages, between = self.profile.stages, self.profile.between
        found = set()
        for places, behind in ((range(1, len(stages) + 1), -1), (range(len(stages) - 1, -1, -1), 0)):
            least = 0
            for place in places:
                if stages[place + behind].live_bytes > self.floor:
                    least = self.ceiling + 1
                elif stages[place + behind].rule is None:
                    least = 0
                if between[place] < least and place not in self.profile.closed:
                    found.add(place)
                    least = between[place]
        return sorted(found)

    def offers(self, stop: int, starts: list[int], banded: bool) -> Iterator[Offer]:
        """The cuts that end at `stop`: those in strips alone or sums, or else all the others."""
        last = self.profile.stages[stop - 1]
        starts = self._thinned([start for start in starts if stop - _LONGEST <= start < stop])
        if not last.rule or not starts:
            return
        axes = last.rule.axes
        # Of an image's equal sides only one need be tried for the strips, and the other for the bands.
        twins = {b: a for a, b in pairwise(sorted(axes)) if a >= 2 and axes[a].size == axes[b].size}
        along = [Strips(self.profile, stop, n, _counts(axes[n])) for n in axes if n != SUMMED and n not in twins]
        across = [] if banded else [Bands(self.profile, stop, None, 1)]
        for number, axis in axes.items():
            if banded != (number == SUMMED) and number not in twins.values():
                across += [Bands(self.profile, stop, number, n) for n in _BANDS if n * axis.grain <= axis.size]
        for strips in (*along, Strips(self.profile, stop, None, [1])):
            for bands in across:
                if bands.axis != strips.axis:
                    yield from self._grown(Estimate(bands, strips, stop - starts[-1]), starts)

    def _thinned(self, places: list[int]) -> list[int]:
        """From the nearest backwards: all at first, then the emptiest of ever longer runs, and the furthest."""
        places, result = places[::-1], []
        while places:
            length = 1 if len(result) < _NEAR else 2 + (len(result) - _NEAR) // 2
            run, places = places[:length], places[length:]
            result += sorted({min(run, key=self.profile.between.__getitem__), *([] if places else run[-1:])})[::-1]
        return result

    def _grown(self, estimate: Estimate, starts: list[int]) -> Iterator[Offer]:
        highest, idle = 0, 0
        for start in starts:
            while estimate.start > start:
                if not estimate.grow():
                    return
                highest = max(highest, self.profile.stages[estimate.start].live_bytes)
            if estimate.extra_macs.min() > self.most_macs:
                return
            if highest > self.floor:
                for offer in estimate.offers():
                    if offer.peak_bytes <= min(self.ceiling, highest - 1) and offer.extra_nodes <= self.most_nodes:
                        yield offer
            idle += not estimate.cuts_an_input
            if idle > 2 or estimate.least_bytes > self.ceiling:
                return


def _counts(axis: Axis) -> list[int]:
    """Counts of strips, moved to ones that divide evenly if near. Earlier stages may have more places than this."""
    size = -(-axis.size // axis.grain)

    def even(count: int) -> int:
        near = sorted(range(count - count // 4, count + count // 4 + 1), key=lambda other: abs(other - count))
        return next((other for other in near if not size % other or not other % size), count)

    return sorted({even(count) for count in _STRIPS if count <= 8 * size})
