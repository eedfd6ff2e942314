"""`hmsched plan`."""

from pathlib import Path
from typing import Any

import click

from hmsched.api.planning import plan
from hmsched.api.saving import check_output, save
from hmsched.cli.options import json_option, model_argument, output_options, planning_options
from hmsched.viz.advice import advised
from hmsched.viz.report import report


@click.command("plan")
@model_argument
@planning_options
@json_option
@output_options
def command(model: Path, as_json: bool, outputs: tuple[Path, ...], c_prefix: str, **options: Any) -> int:
    """Order a model's steps, place its tensors and report the bytes."""
    for path in outputs:
        check_output(path, model)
    result = plan(model, **options)
    if not as_json:
        result = advised(result)  # once, for the terminal and for any HTML report
    try:
        for path in outputs:
            save(result, path, c_prefix=c_prefix)
    finally:  # the figures are worth having even if a file cannot be written
        click.echo(result.to_json() if as_json else report(result) + "\n", nl=False)
    return 0 if result.fits else 1
