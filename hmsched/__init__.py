"""hmsched: a memory planner for neural networks. The names in `__all__` are its public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hmsched.errors import Error
from hmsched.version import VERSION as __version__

if TYPE_CHECKING:
    from hmsched import arena, run, viz
    from hmsched.graph import Graph, load
    from hmsched.planner import Plan, plan
    from hmsched.planner.stages import compute_lifetimes, estimate_peak, hierarchical_schedule, reverse_post_order
    from hmsched.planner.stored import load_plan
    from hmsched.rewrite.fitting import fit
    from hmsched.rewrite.training import backward
    from hmsched.run.verification import verify
    from hmsched.saving import save
    from hmsched.viz.report import report

# Each name is imported on first use, so that a command loads only what it needs.
_HOMES = {
    "Graph": "graph",
    "load": "graph",
    "Plan": "planner",
    "plan": "planner",
    "compute_lifetimes": "planner.stages",
    "estimate_peak": "planner.stages",
    "hierarchical_schedule": "planner.stages",
    "reverse_post_order": "planner.stages",
    "load_plan": "planner.stored",
    "save": "saving",
    "report": "viz.report",
    "verify": "run.verification",
    "fit": "rewrite.fitting",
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
    "compute_lifetimes",
    "estimate_peak",
    "fit",
    "hierarchical_schedule",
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


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"hmsched.{name}")
    if name in _HOMES:
        return getattr(import_module(f"hmsched.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hmsched' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
