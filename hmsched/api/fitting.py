"""`hmsched.fit`."""

from dataclasses import replace
from math import isfinite
from numbers import Real
from typing import Unpack

from hmsched.api.planning import plan_with
from hmsched.errors import Error, about
from hmsched.graph import Graph, ModelSource
from hmsched.plans import Options
from hmsched.plans.options import SearchKeywords, Size
from hmsched.rewrite.fitting import fit_graph
from hmsched.rewrite.result import Fit
from hmsched.targets import TARGETS, target_for

_COMPILED = "c"


def fit(
    model: ModelSource,
    budget: Size | None = None,
    *,
    max_extra: float = 25,
    ram: Size | None = None,
    **options: Unpack[SearchKeywords],
) -> Fit:
    """Rewrite a model to meet the limits with the fewest extra multiplications, at most `max_extra` percent.

    Without a limit it goes as low as it can. The other keywords are those of `hmsched.plan`.
    """
    if isinstance(max_extra, bool) or not isinstance(max_extra, Real) or not isfinite(max_extra) or max_extra < 0:
        raise Error(f"--max-extra must be a percentage of 0 or more, not {max_extra!r}")
    chosen = Options.of({**options, "budget": budget, "ram": ram})
    graph = chosen.load(model)
    if graph.source is None:
        raise Error(f"{graph.name} was not read from a file, so it cannot be written; give the model itself")
    target = target_for(graph, chosen)
    if target.name == _COMPILED:
        raise Error("`hmsched compile` runs a model in pieces by itself; give it the model as it is")
    with about(graph.name):
        result = fit_graph(graph, target, chosen, max_extra)
    if graph.source.format == "tflite":
        return replace(result, compiled_ram_bytes=_compiled_ram_bytes(graph, chosen))
    return result


def _compiled_ram_bytes(graph: Graph, options: Options) -> int | None:
    """None if the C kernels cannot run the model."""
    if _COMPILED not in TARGETS:
        return None
    try:
        return plan_with(graph, Options(target=_COMPILED, time_limit=options.time_limit / 5)).ram_bytes
    except Error:
        return None
