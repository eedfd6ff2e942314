"""`hmsched pack`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hmsched.cli.buffer_list import COLUMNS, read_buffers
from hmsched.cli.options import PATH, files_option, json_option, packing_options
from hmsched.cli.outputs import check_files
from hmsched.export.table import csv_text
from hmsched.files import write_file
from hmsched.planner.packing import Packing, pack
from hmsched.plans import Options
from hmsched.plans.encoding import to_text
from hmsched.viz.packing import packing_report

_WRITERS: dict[str, Callable[[Packing], str]] = {
    ".csv": lambda packing: csv_text((*COLUMNS, "offset"), (list(row.values()) for row in packing.rows())),
    ".json": lambda packing: to_text(packing.to_dict()),
}


@click.command("pack")
@click.argument("buffers", type=PATH, metavar="BUFFERS.csv")
@packing_options
@json_option
@files_option("Write the offsets as .csv or .json.")
def command(buffers: Path, as_json: bool, outputs: tuple[Path, ...], **options: Any) -> int:
    """Find offsets for a bare list of buffers.

    The columns are id, lower, upper and size; a buffer lives from lower up to, but not including, upper.
    """
    check_files(outputs, _WRITERS, buffers)
    packing = pack(read_buffers(buffers), Options.of(options))
    for path in outputs:
        write_file(path, _WRITERS[path.suffix.lower()](packing))
    click.echo(_WRITERS[".json"](packing) if as_json else packing_report(packing, buffers.name) + "\n", nl=False)
    return 0 if packing.fits else 1
