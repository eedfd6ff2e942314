"""Rewrite a model so that it computes the same results in fewer bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple, Unpack

import onnx

from hmsched.errors import Error, about
from hmsched.graph import ModelSource
from hmsched.graph.onnx.parsing import parse_model
from hmsched.graph.specs import multiplications
from hmsched.planner.pipeline import plan_graph
from hmsched.plans import Options, Plan
from hmsched.plans.onnx_model import ordered_model
from hmsched.plans.options import SearchKeywords, Size
from hmsched.rewrite.recompute import RECOMPUTE_NOTE, recompute
from hmsched.rewrite.repeats.writing import with_repeats
from hmsched.rewrite.tiling.search import BRIEF, THOROUGH, Effort
from hmsched.rewrite.tiling.starts import starting_versions
from hmsched.rewrite.tiling.summaries import order_with_repeats
from hmsched.rewrite.tiling.tiler import Tiler
from hmsched.rewrite.tiling.trials import Trial, Trials
from hmsched.targets import target_for

_LATER_ROUNDS = 2  # each rewrites the smallest model of the one before
_ANY_EXTRA = 1e6  # percent; a higher cap changes nothing, and might overflow
_NEAR_MISS = 1.2  # a better order and a longer packing may take this much off a version's arena
_REWRITABLE_NODES, _REWRITABLE_GROWTH = 2500, 1200  # beyond either, another round takes long and gains little
_SHARES = (3 / 4, 1 / 2, 1 / 3, 1 / 4, 1 / 6, 1 / 10, 1 / 20)  # of the arena: the budgets of the trade-off


class Figures(NamedTuple):
    """What one version of a model needs. Nodes that only make constants are not counted."""

    arena_bytes: int
    macs: int
    nodes: int


@dataclass(frozen=True)
class Fit:
    """A rewritten model with its plan. If the budget is out of reach, it is the smallest that was found."""

    model: onnx.ModelProto = field(repr=False)
    plan: Plan
    before: Figures
    after: Figures
    max_extra: float
    tradeoff: tuple[Figures, ...] = ()  # without a budget: versions in between, by falling arena
    notes: tuple[str, ...] = ()

    @property
    def fits(self) -> bool:
        """Whether the arena is within the budget, if there is one."""
        return self.plan.fits

    def to_dict(self) -> dict[str, Any]:
        """The plan's JSON, with the multiplications and the original's figures."""
        original = {"arena_bytes": self.before.arena_bytes, "macs": self.before.macs}
        tradeoff = {"tradeoff": [point._asdict() for point in self.tradeoff]} if self.tradeoff else {}
        return {**self.plan.to_dict(), "macs": self.after.macs, "original": original, **tradeoff}


def fit(
    model: ModelSource,
    budget: int | str | None = None,
    *,
    ram: Size | None = None,
    max_extra: float = 25,
    **options: Unpack[SearchKeywords],
) -> Fit:
    """Meet the budget with the fewest extra multiplications, at most `max_extra` percent; without one, go lowest.

    The other keywords are those of `hmsched.plan`.
    """
    if isinstance(max_extra, bool) or not isinstance(max_extra, Real) or not isfinite(max_extra) or max_extra < 0:
        raise Error(f"--max-extra must be a percentage of 0 or more, not {max_extra!r}")
    chosen = Options.of({**options, "budget": budget, "ram": ram})
    graph = chosen.load(model)
    if not graph.source or graph.source.format != "onnx":
        raise Error(f"{graph.name}: only ONNX models can be rewritten; convert it to ONNX, or fit what it came from")
    plan, proto = plan_graph(graph, target_for(graph, chosen), chosen), parse_model(graph.source)
    before = Figures(plan.arena_bytes, multiplications(graph), len(graph.nodes))
    unchanged = Fit(proto, plan, before, before, max_extra)
    if not graph.nodes or (chosen.budget is not None and plan.fits):
        return unchanged
    trials = Trials(graph, graph.source, chosen)
    with about(graph.name):
        starts = starting_versions(trials, trials.lightened(proto), graph, plan)
        most_macs = before.macs + int(before.macs * min(max_extra, _ANY_EXTRA) / 100)
        found = _versions(trials, starts, chosen.budget, most_macs)
        if min(trial.arena_bytes for trial in found) >= plan.arena_bytes:
            return unchanged
        best, result, final = _chosen(trials, found)
        if chosen.budget is not None and best.arena_bytes <= chosen.budget < final.arena_bytes:
            # It fitted in its own order, but `hmsched plan` tries another and runs out of time: leave it more room.
            found = _versions(trials, starts, best.arena_bytes * chosen.budget // final.arena_bytes, most_macs)
            best, result, final = _chosen(trials, [min(found, key=_figures)])
    if final.arena_bytes >= plan.arena_bytes:
        return unchanged
    final = replace(final, repeatable=final.repeatable and not trials.timed_out)
    after = _figures(best)._replace(arena_bytes=final.arena_bytes)
    between = (
        trial for trial in found if trial is not best and final.arena_bytes < trial.arena_bytes < plan.arena_bytes
    )
    tradeoff = _unbeaten([before, *map(_figures, between), after])
    return Fit(result, final, before, after, max_extra, tradeoff if chosen.budget is None else (), best.notes)


def _versions(trials: Trials, starts: Sequence[Trial], budget: int | None, most_macs: int) -> list[Trial]:
    """Tile and recompute; while the budget is not met, do both again to the smallest result."""
    found = list(starts)
    least = min(trial.arena_bytes for trial in found)
    found += _rewrites(trials, starts, budget, most_macs, THOROUGH, survey=budget is None)
    best, first = min(found, key=_figures), starts[0]
    if best.arena_bytes > (budget or 0):
        order = order_with_repeats(first.graph, best.arena_bytes, budget or 0, most_macs - first.macs)
        if order:
            twice = trials.run(with_repeats(first.model, first.graph, order), (*first.notes, RECOMPUTE_NOTE))
            found += _rewrites(trials, [twice], budget, most_macs, THOROUGH)
    most_nodes = min(_REWRITABLE_NODES, len(first.graph.nodes) + _REWRITABLE_GROWTH)
    for _ in range(_LATER_ROUNDS):
        best = min(found, key=_figures)
        if not (budget or 0) < best.arena_bytes <= least * 0.98 or len(best.graph.nodes) > most_nodes:
            break
        least = best.arena_bytes
        found += _rewrites(trials, [best], budget, most_macs, BRIEF)
    return found


def _rewrites(
    trials: Trials, starts: Sequence[Trial], budget: int | None, most_macs: int, effort: Effort, survey: bool = False
) -> list[Trial]:
    """One round, which ends as soon as nothing cheaper could meet the budget. A `survey` adds sizes in between."""
    start, tiler = starts[0], Tiler(trials, starts, most_macs, effort)
    tiled = None if budget is None else tiler.within(budget)
    if tiled and tiled.macs <= start.macs:
        return tiler.made
    repeated = _recomputed(trials, start, budget, (tiled.macs if tiled else most_macs) - start.macs)
    if not tiled and not (repeated and budget is not None and repeated.arena_bytes <= budget):
        smallest = tiler.smallest(most_macs)
        if survey and smallest:
            for size in (int(start.arena_bytes * share) for share in _SHARES):
                if size > smallest.arena_bytes * 1.1:
                    tiler.within(size)
            if smallest.macs > start.macs:
                tiler.smallest(start.macs)
    return [*tiler.made, *([repeated] if repeated else [])]


def _recomputed(trials: Trials, start: Trial, budget: int | None, extra_macs: int) -> Trial | None:
    tried: list[Trial] = []

    def replan(model: onnx.ModelProto) -> Plan:
        trial = trials.run(model, start.notes)
        repeats = len(trial.graph.nodes) > len(start.graph.nodes) and RECOMPUTE_NOTE not in start.notes
        tried.append(replace(trial, notes=(*start.notes, RECOMPUTE_NOTE)) if repeats else trial)
        return tried[-1].plan

    model = recompute(start.model, start.plan, budget, extra_macs, replan)
    return next((trial for trial in tried if trial.model is model), None)


def _rank(trial: Trial, budget: int | None) -> tuple[int, int, int]:
    """Bytes count only as far as they are over the budget."""
    return max(trial.arena_bytes, budget or 0), trial.macs, len(trial.graph.nodes)


def _chosen(trials: Trials, found: Sequence[Trial]) -> tuple[Trial, onnx.ModelProto, Plan]:
    """The best version, finished. One with fewer multiplications that nearly fits gets its chance first."""
    budget = trials.options.budget
    best = min(found, key=lambda trial: _rank(trial, budget))
    near = [t for t in found if t.macs < best.macs and t.arena_bytes <= (budget or 0) * _NEAR_MISS]
    if near:
        cheaper = min(near, key=lambda trial: (trial.macs, trial.arena_bytes))
        model, plan = _finished(trials, cheaper)
        if plan.fits:
            return cheaper, model, plan
    return best, *_finished(trials, best)


def _finished(trials: Trials, trial: Trial) -> tuple[onnx.ModelProto, Plan]:
    """The model with its weights, and the plan that `hmsched plan` finds for it."""
    model = trials.restored(trial.model)
    plan = plan_graph(trials.read(model), trials.target, trials.options)
    if plan.timed_out and plan.arena_bytes < trial.arena_bytes > (plan.budget_bytes or 0):
        # The result rests on an order that a search with less time might miss, so the file must have it.
        model = ordered_model(plan)
        plan = plan_graph(trials.read(model), trials.target, trials.options)
    return model, plan


def _figures(trial: Trial) -> Figures:
    return Figures(trial.arena_bytes, trial.macs, len(trial.graph.nodes))


def _unbeaten(points: Sequence[Figures]) -> tuple[Figures, ...]:
    """Those that no smaller one matches in both multiplications and nodes, by falling arena."""
    kept: list[Figures] = []
    for point in sorted(points):
        if not any(other.macs <= point.macs and other.nodes <= point.nodes for other in kept):
            kept.append(point)
    return tuple(reversed(kept))
