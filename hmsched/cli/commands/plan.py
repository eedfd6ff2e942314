"""`hmsched plan`."""

from pathlib import Path
from typing import Any

import click

from hmsched.api.planning import plan
from hmsched.api.saving import check_output
from hmsched.cli.options import json_option, model_argument, output_options, planning_options
from hmsched.cli.outputs import save_and_print
from hmsched.viz.advice import advised


@click.command("plan")
@model_argument
@planning_options
@json_option
@output_options
def command(model: Path, as_json: bool, outputs: tuple[Path, ...], c_prefix: str | None, **options: Any) -> int:
    """Order a model's steps, place its tensors and report the bytes."""
    for path in outputs:
        check_output(path, model)
    result = plan(model, **options)
    if not as_json:
        result = advised(result)  # once, for the terminal and for any HTML report
    save_and_print(result, outputs, c_prefix, as_json)
    return 0 if result.fits else 1
