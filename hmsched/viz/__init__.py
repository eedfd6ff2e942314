"""Plans for people: the text report, Graphviz, plots and HTML."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hmsched.viz.arena_map import arena_figure
    from hmsched.viz.dot import graph_dot, hierarchy_dot
    from hmsched.viz.drawing import draw
    from hmsched.viz.html import html_report
    from hmsched.viz.timeline import timeline_figure

__all__ = ["arena_figure", "draw", "graph_dot", "hierarchy_dot", "html_report", "timeline_figure"]

# Each is imported on first use, so that the text report does not wait for matplotlib.
_HOMES = {
    "arena_figure": "arena_map",
    "draw": "drawing",
    "graph_dot": "dot",
    "hierarchy_dot": "dot",
    "html_report": "html",
    "timeline_figure": "timeline",
}


if not TYPE_CHECKING:  # a type checker that saw this would accept any name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
