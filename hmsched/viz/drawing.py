"""A view of a plan as a picture file."""

import io
import os
import shutil
import subprocess
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hmsched.errors import Error, choose
from hmsched.files import check_destination, write_file
from hmsched.plans import Plan
from hmsched.viz.dot import graph_dot, hierarchy_dot
from hmsched.viz.focus import Around

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DIAGRAMS = {"graph": graph_dot, "hierarchy": hierarchy_dot}
_PICTURES = (".svg", ".png", ".pdf")
VIEWS = {
    **dict.fromkeys(_DIAGRAMS, (*_PICTURES, ".dot")),
    **dict.fromkeys(("timeline", "arena"), _PICTURES),
}
_DPI = 200
_DOT_SECONDS = 300  # hundreds of steps with long edges can take it hours
_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "hmsched"}
_LARGEST_PNG_INCHES = 40  # beyond this a bitmap takes gigabytes


def draw(
    plan: Plan, path: str | os.PathLike[str], view: str = "graph", *, around: Around = None, steps: int | None = None
) -> None:
    """Write a view in the form that the suffix of `path` names. A large graph is folded away from the peak."""
    if not isinstance(plan, Plan) or not isinstance(path, str | os.PathLike):
        raise Error("draw takes a Plan and then a path")
    path = Path(path)
    check_drawing(path, view, plan.source.path if plan.source else None)
    form = path.suffix.lower()[1:]
    if view in _DIAGRAMS:
        text = _DIAGRAMS[view](plan, around="peak" if around is None else around, steps=steps)
        write_file(path, text if form == "dot" else _laid_out(text, form))
    else:
        from hmsched.viz.arena_map import arena_figure
        from hmsched.viz.timeline import timeline_figure

        plot = timeline_figure if view == "timeline" else arena_figure
        write_file(path, rendered(lambda: plot(plan, around=around, steps=steps), form))


def check_drawing(path: Path, view: str, model: Path | None) -> None:
    """Refuse what cannot be drawn before any time is spent on planning."""
    suffixes, suffix = choose(VIEWS, view, "view"), path.suffix.lower()
    if suffix not in suffixes:
        hint = "; `hmsched.save` writes the HTML report" if suffix == ".html" else ""
        raise Error(f"{path}: the {view} view cannot be written so; end the name with {', '.join(suffixes)}{hint}")
    check_destination(path, model)
    if view in _DIAGRAMS and suffix != ".dot" and not shutil.which("dot"):
        raise Error(
            f"drawing the {view} as {suffix} needs Graphviz's `dot` program, which is not on the PATH.\n"
            "Install it: `apt install graphviz`, `brew install graphviz` or `winget install graphviz`.\n"
            "A .dot file, --view timeline and --view arena work without it."
        )


def rendered(plot: Callable[[], "Figure"], form: str) -> bytes:
    """A plot's file, the same on every run. In an SVG the text stays text, for the viewer's fonts to draw."""
    import matplotlib

    from hmsched.viz.lettering import pdf_font_type, spell_out_missing

    content = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(form)
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = plot()
        if form != "svg":
            spell_out_missing(figure)
        matplotlib.rcParams["pdf.fonttype"] = pdf_font_type(figure)
        figure.savefig(content, format=form, dpi=_DPI, metadata=undated, bbox_inches="tight")
    return content.getvalue()


def _laid_out(text: str, form: str) -> bytes:
    bitmap = [f"-Gdpi={_DPI}", f"-Gsize={_LARGEST_PNG_INCHES}"] if form == "png" else []
    command = [shutil.which("dot") or "dot", f"-T{form}", *bitmap]
    cure = "try fewer --steps, or write a .dot file"
    try:
        result = subprocess.run(command, input=text.encode(), capture_output=True, check=False, timeout=_DOT_SECONDS)
    except subprocess.TimeoutExpired:
        raise Error(f"Graphviz's `dot` did not finish in {_DOT_SECONDS} s; {cure}") from None
    except OSError as error:
        raise Error(f"Graphviz's `dot` cannot be run ({error.strerror}); install it again") from None
    if result.returncode or not result.stdout:
        reason = result.stderr.decode(errors="replace").strip()[-300:] or f"exit status {result.returncode}"
        raise Error(f"Graphviz's `dot` failed: {reason}\nTo get round it, {cure}.")
    return result.stdout
