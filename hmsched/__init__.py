"""hmsched: a memory planner for neural networks. The names in `__all__` are its public interface."""

from importlib import import_module
from typing import TYPE_CHECKING

from hmsched.errors import Error
from hmsched.version import VERSION as __version__

if TYPE_CHECKING:
    from hmsched import arena, run, viz
    from hmsched.api.comparing import diff
    from hmsched.api.compiling import compile
    from hmsched.api.fitting import fit
    from hmsched.api.planning import plan
    from hmsched.api.saving import save
    from hmsched.api.sizing import largest
    from hmsched.api.stages import compute_lifetimes, estimate_peak, hierarchical_schedule, reverse_post_order
    from hmsched.api.stored import load_plan
    from hmsched.api.verifying import verify
    from hmsched.graph import Graph, load
    from hmsched.plans import Plan
    from hmsched.rewrite.training import backward
    from hmsched.viz.report import report

# Each name is imported on first use, so that a command loads only what it needs.
_HOMES = {
    "Graph": "graph",
    "load": "graph",
    "Plan": "plans",
    "plan": "api.planning",
    "compile": "api.compiling",
    "compute_lifetimes": "api.stages",
    "estimate_peak": "api.stages",
    "hierarchical_schedule": "api.stages",
    "reverse_post_order": "api.stages",
    "load_plan": "api.stored",
    "largest": "api.sizing",
    "diff": "api.comparing",
    "save": "api.saving",
    "report": "viz.report",
    "verify": "api.verifying",
    "fit": "api.fitting",
    "backward": "rewrite.training",
}
_PACKAGES = ("arena", "run", "viz")

__all__ = [
    "Error",
    "Graph",
    "Plan",
    "__version__",
    "arena",
    "backward",
    "compile",
    "compute_lifetimes",
    "diff",
    "estimate_peak",
    "fit",
    "hierarchical_schedule",
    "largest",
    "load",
    "load_plan",
    "plan",
    "report",
    "reverse_post_order",
    "run",
    "save",
    "verify",
    "viz",
]


if not TYPE_CHECKING:  # a type checker that saw this would accept any name

    def __getattr__(name: str) -> object:
        if name in _PACKAGES:
            return import_module(f"hmsched.{name}")
        if name in _HOMES:
            return getattr(import_module(f"hmsched.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'hmsched' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
