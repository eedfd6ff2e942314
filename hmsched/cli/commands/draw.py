"""`hmsched draw`."""

from pathlib import Path
from typing import Any

import click

from hmsched.cli.options import PATH, model_argument, planning_options
from hmsched.planner import plan
from hmsched.viz.drawing import VIEWS, check_drawing, draw
from hmsched.viz.report import verdict


@click.command("draw")
@model_argument
@click.option(
    "--view",
    type=click.Choice(list(VIEWS)),
    default="graph",
    show_default=True,
    help="The dataflow; its cells and sequences; live bytes by step; or each buffer by step and offset.",
)
@click.option(
    "-o",
    "--output",
    "outputs",
    type=PATH,
    metavar="FILE",
    multiple=True,
    required=True,
    help="Write a file, by its suffix: .svg .png .pdf, or .dot for the first two views. Repeatable.",
)
@click.option(
    "--around",
    metavar="STEP|peak",
    help="Show the part around a step's number or name.  [default: peak for a large graph; a plot shows all]",
)
@click.option("--steps", type=click.IntRange(1), metavar="N", help="How many steps that part has.")
@planning_options
def command(
    model: Path, view: str, outputs: tuple[Path, ...], around: str | None, steps: int | None, **options: Any
) -> int:
    """Draw where a model's bytes go."""
    for path in outputs:
        check_drawing(path, view, model)
    result = plan(model, **options)
    for path in outputs:
        draw(result, path, view, around=around, steps=steps)
    click.echo("\n".join(verdict(result)))
    return 0 if result.fits else 1
