"""Fills the report's page in."""

import json
import re
from html import escape
from importlib.resources import files
from string import Template

from hmsched.plans import Plan
from hmsched.units import format_size
from hmsched.version import VERSION
from hmsched.viz.html.data import report_data
from hmsched.viz.report import report, verdict
from hmsched.viz.style import as_typed, counted, peak_caption

_SCRIPTS = ("model.js", "elements.js", "painting.js", "charts.js", "tables.js", "main.js")


def html_report(plan: Plan) -> str:
    """The interactive report, as one page that asks nothing of the network."""
    # With no `<` in the data, no name can end its script element.
    data = json.dumps(report_data(plan), separators=(",", ":")).replace("<", "\\u003c")
    settings = f"reuse {plan.reuse} · io {plan.io} · target {plan.target} · aligned to {plan.alignment} bytes"
    text = report(plan)
    notes = [line for line in text.splitlines() if line.startswith("Note: ")]  # the plan's own, and the caveats
    texts = {
        "model": as_typed(plan.model),
        "headline": _headline(plan),
        "outcome": "fits" if plan.fits else "over",
        "peak": peak_caption(plan),
        "facts": f"{counted(len(plan.steps), 'step')} · constants {format_size(plan.constant_bytes)} · {settings}",
        "report": text,
        "version": VERSION,
    }
    return Template(_asset("page.html")).substitute(
        {name: escape(words) for name, words in texts.items()},
        verdict="".join(map(_paragraph, reversed(verdict(plan)))),
        notes="".join(f"<p>{escape(note)}</p>" for note in notes),
        style=_asset("page.css"),
        data=data,
        script="\n".join(map(_asset, _SCRIPTS)),
    )


def _headline(plan: Plan) -> str:
    needs = f"Needs {format_size(plan.arena_bytes)}"
    if plan.budget_bytes is None:
        return needs
    margin = format_size(abs(plan.budget_bytes - plan.arena_bytes))
    return f"{needs}: fits, with {margin} to spare" if plan.fits else f"{needs}: {margin} over budget"


def _paragraph(line: str) -> str:
    return "<p>" + re.sub("`([^`]+)`", r"<code>\1</code>", escape(line)) + "</p>"


def _asset(name: str) -> str:
    return files("hmsched.viz.html").joinpath(name).read_text(encoding="utf-8")
