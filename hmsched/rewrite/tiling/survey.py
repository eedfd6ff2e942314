"""Which cuts are worth pricing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from hmsched.rewrite.tiling.estimate import Estimate, Offer
from hmsched.rewrite.tiling.profile import Profile
from hmsched.rewrite.tiling.rules import SUMMED, Axis
from hmsched.rewrite.tiling.trace import Bands, Strips

_STRIPS = (2, 3, 4, 6, 8, 11, 16, 23, 32, 56, 112)
_BANDS = (4, 2, 8, 3, 6, 16)
_SHORTEST, _LONGEST = 24, 400  # the limit on the stages in one cut, when work is short and when it is not
_SHARES = 4
_WORK_A_PLACE = 50  # with less than this for each, only the likeliest places are tried
_NEAR = 6  # so many starts in a row are priced, and further back ever fewer


@dataclass
class Survey:
    """Prices the cuts that lower steps above `floor`, need at most `ceiling`, and stay within the limits."""

    profile: Profile
    floor: int
    ceiling: int
    most_macs: int
    most_nodes: int
    work_left: int  # in the units of `Estimate.work`: a count and not a time, so that every machine finds the same

    def places(self) -> list[int]:
        """Where a cut may begin or end: on the way out from a high step, wherever less is live than so far."""
        stages, between = self.profile.stages, self.profile.between
        found = set()
        for way, behind in ((range(1, len(stages) + 1), -1), (range(len(stages) - 1, -1, -1), 0)):
            least = 0
            for place in way:
                if stages[place + behind].live_bytes > self.floor:
                    least = self.ceiling + 1
                elif stages[place + behind].rule is None:
                    least = 0
                if between[place] < least and place not in self.profile.closed:
                    found.add(place)
                    least = between[place]
        places = sorted(found)
        for _ in range(2):
            places = self._valleys(places) if len(places) * _WORK_A_PLACE > self.work_left else places
        return places

    def _valleys(self, places: list[int]) -> list[int]:
        """Those where no more is live than at their neighbours, or that a cut cannot go past. A flat keeps its ends."""
        stages, between, kept = self.profile.stages, self.profile.between, places[:1]
        for before, place, after in zip(places, places[1:], places[2:], strict=False):
            flat = after - before == 2 and between[before] == between[place] == between[after]
            lowest = between[place] <= min(between[before], between[after])
            if (lowest and not flat) or not all(stage.rule for stage in stages[before:after]):
                kept.append(place)
        return kept + places[1:][-1:]

    def offers(self, banded: bool) -> Iterator[tuple[int, list[Offer]]]:
        """For each place, the cuts that end there: those in strips alone or sums, or else all the others."""
        places = self.places()
        for index, stop in enumerate(places):
            # Most places need far less than their share of the work, so each may take several shares.
            allowance = self.work_left * _SHARES // max(_SHARES, len(places) - index)
            longest = min(_LONGEST, max(_SHORTEST, allowance // _SHARES))
            starts = self._thinned([start for start in places[:index] if start >= stop - longest])
            found: list[Offer] = []
            for bands, strips in self._forms(stop, banded) if starts else ():
                if allowance > 0 or bands.axis is None:
                    estimate = Estimate(bands, strips, stop - starts[-1])
                    found += self._grown(estimate, starts)
                    allowance -= estimate.work
                    self.work_left -= estimate.work
            yield stop, found

    def _forms(self, stop: int, banded: bool) -> Iterator[tuple[Bands, Strips]]:
        """The ways to cut the stage before `stop`, the likeliest first."""
        rule = self.profile.stages[stop - 1].rule
        axes = rule.axes if rule else {}
        # Of an image's equal sides only one need be tried for the strips, and the other for the bands.
        twins = {b: a for a, b in pairwise(sorted(axes)) if a >= 2 and axes[a].size == axes[b].size}
        along = [Strips(self.profile, stop, n, _counts(axes[n])) for n in axes if n != SUMMED and n not in twins]
        along.append(Strips(self.profile, stop, None, [1]))
        across = [] if banded else [Bands(self.profile, stop, None, 1)]
        numbers = [n for n in sorted(axes, reverse=True) if banded != (n == SUMMED) and n not in twins.values()]
        for count in _BANDS:
            across += [Bands(self.profile, stop, n, count) for n in numbers if count * axes[n].grain <= axes[n].size]
        return ((bands, strips) for bands in across for strips in along if bands.axis != strips.axis)

    def _thinned(self, places: list[int]) -> list[int]:
        """From the nearest backwards: all at first, then the emptiest of ever longer runs, and the furthest."""
        places = places[::-1]
        result: list[int] = []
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
