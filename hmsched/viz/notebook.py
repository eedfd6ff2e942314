"""How a plan shows itself in Jupyter."""

from base64 import b64encode
from html import escape

from hmsched.plans import Plan
from hmsched.viz.drawing import rendered
from hmsched.viz.report import report
from hmsched.viz.style import as_typed, peak_caption
from hmsched.viz.timeline import timeline_figure
from hmsched.viz.verdict import figures


def notebook_html(plan: Plan) -> str:
    """The verdict, the timeline and the text report. It has no script, so it also shows where none may run."""
    picture = b64encode(rendered(lambda: timeline_figure(plan), "png")).decode()
    lines = "<br>".join(map(escape, reversed(figures(plan))))
    return (
        f'<div><p><strong style="white-space: pre-wrap">{escape(as_typed(plan.model))}</strong><br>{lines}</p>'
        f'<img src="data:image/png;base64,{picture}" width="780" style="max-width: 100%"'
        f' alt="Live memory by step. {escape(peak_caption(plan))}">'
        f"<details><summary>The orders, and what is live at the peak</summary><pre>{escape(report(plan))}</pre>"
        "</details></div>"
    )
