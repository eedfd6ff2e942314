"""`hmsched draw`."""

from pathlib import Path
from typing import Any

import click

from hmsched.api.planning import plan
from hmsched.api.saving import SUFFIXES, check_output, save
from hmsched.cli.options import files_option, json_option, model_argument, planning_options
from hmsched.viz.drawing import VIEWS, check_drawing, draw
from hmsched.viz.verdict import verdict

_PLAN_FILES = set(SUFFIXES) - {".dot"}  # written as `hmsched plan` does, so that they match the picture


@click.command("draw")
@model_argument
@click.option(
    "--view",
    type=click.Choice(list(VIEWS)),
    default="graph",
    show_default=True,
    help="The dataflow; its cells and sequences; live bytes by step; or each buffer by step and offset.",
)
@files_option("Write .svg .png .pdf, .dot for the first two views, or a file of `plan` such as .html.", required=True)
@click.option(
    "--around",
    metavar="STEP|peak",
    help="Show the part around a step's number or name.  [default: peak for a large graph; a plot shows all]",
)
@click.option("--steps", type=click.IntRange(1), metavar="N", help="How many steps that part has.")
@planning_options
@json_option
def command(
    model: Path,
    view: str,
    outputs: tuple[Path, ...],
    around: str | None,
    steps: int | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Draw where a model's bytes go."""
    files = [path for path in outputs if path.suffix.lower() in _PLAN_FILES]
    pictures = [path for path in outputs if path not in files]
    for path in pictures:
        check_drawing(path, view, model)
    for path in files:
        check_output(path, model)
    result = plan(model, **options)
    for path in pictures:
        draw(result, path, view, around=around, steps=steps)
    for path in files:
        save(result, path)
    click.echo(result.to_json() if as_json else "\n".join(verdict(result)) + "\n", nl=False)
    return 0 if result.fits else 1
