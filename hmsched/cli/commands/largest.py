"""`hmsched largest`."""

from pathlib import Path
from typing import Any

import click

from hmsched.api.saving import check_output
from hmsched.api.sizing import largest
from hmsched.cli.options import json_option, model_argument, output_options, planning_options
from hmsched.cli.outputs import save_and_print


@click.command("largest")
@model_argument
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="DIM",
    help="A dim to raise, or INPUT:AXIS of an --input-shape. Repeatable; all get the same value.",
)
@click.option("--multiple", type=click.IntRange(1), default=1, metavar="N", help="Try only multiples of N.")
@planning_options
@json_option
@output_options
def command(model: Path, as_json: bool, outputs: tuple[Path, ...], c_prefix: str | None, **options: Any) -> int:
    """Find the largest context, batch or image that fits --ram or --budget."""
    for path in outputs:
        check_output(path, model)
    result = largest(model, **options)
    save_and_print(result, outputs, c_prefix, as_json)
    return 0 if result.fits else 1
