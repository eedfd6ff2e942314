"""From estimates to models: make the cuts that the search chooses, and plan the result."""

from collections.abc import Sequence
from contextlib import suppress

from hmsched.memory.state import Conflict
from hmsched.rewrite.tiling.cutting import apply_cuts
from hmsched.rewrite.tiling.estimate import Offer
from hmsched.rewrite.tiling.profile import Profile
from hmsched.rewrite.tiling.search import MOST_NODES, Effort, Search
from hmsched.rewrite.tiling.trace import Cut
from hmsched.rewrite.tiling.trials import Trial, Trials

_ATTEMPTS = 4
_FEW_NODES = 1_500  # so many pieces still pack without gaps, and may end up smaller than more would


class Tiler:
    """Tiles a model that is given in one or more orders; a cut takes in steps that follow one another in one."""

    def __init__(self, trials: Trials, starts: Sequence[Trial], most_macs: int, effort: Effort) -> None:
        self._trials, self._start, self._most_macs = trials, starts[0], most_macs
        profiles = (Profile(start.model, start.graph, start.plan, trials.sharing) for start in starts)
        extra, share = most_macs - self._start.macs, effort._replace(work=effort.work // len(starts))
        self._searches = [Search(profile, extra, share, trials.tick) for profile in profiles]
        self._made: dict[tuple[Search, tuple[Cut, ...]], Trial | None] = {}

    @property
    def made(self) -> list[Trial]:
        """Every tiling so far, those that missed their aim included."""
        return [trial for trial in self._made.values() if trial]

    def within(self, budget: int) -> Trial | None:
        """The cheapest tiling that is found within the budget."""
        limit = budget
        for attempt in range(_ATTEMPTS):
            found = [(search, offers) for search in self._searches if (offers := search.cheapest(limit)) is not None]
            if not found:
                return None
            search, offers = min(found, key=lambda pair: _price(pair[1]))
            trial = self._make(search, offers)
            if trial is None or trial.arena_bytes <= budget:
                return trial
            # The estimate was low, or the pieces pack with gaps: aim lower, by more each time.
            limit = min(limit, search.peak_of(offers)) - (trial.arena_bytes - budget) - budget * attempt // 50
        return None

    def smallest(self, most_macs: int) -> Trial | None:
        """The tiling with the least arena that is found within so many multiplications."""
        best = None
        for most_nodes in (MOST_NODES, _FEW_NODES):
            found = [(search, search.smallest(most_macs - self._start.macs, most_nodes)) for search in self._searches]
            search, offers = min(found, key=lambda pair: (pair[0].peak_of(pair[1]), _price(pair[1])))
            if best is None or search.peak_of(offers) < best.arena_bytes:
                trial = self._make(search, offers)
                best = trial if best is None or (trial and trial.arena_bytes <= best.arena_bytes) else best
        return best

    def _make(self, search: Search, offers: Sequence[Offer]) -> Trial | None:
        cuts = tuple(offer.cut for offer in offers)
        key = (search, cuts)
        if key not in self._made:
            model = apply_cuts(search.profile, cuts)
            self._made[key] = None
            with suppress(Conflict):  # the pieces might leave no order in which a state stays in its place
                trial = self._trials.run(model, self._start.notes)
                self._made[key] = trial if trial.macs <= self._most_macs else None
        return self._made[key]


def _price(offers: Sequence[Offer]) -> tuple[int, int]:
    return sum(offer.extra_macs for offer in offers), sum(offer.extra_nodes for offer in offers)
