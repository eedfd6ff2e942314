"""The text report of a bare list of buffers."""

from hmsched.planner.packing import Packing
from hmsched.terminal import printable, shortened, table
from hmsched.viz.report import NOT_REPEATABLE
from hmsched.viz.verdict import arena_lines

_SHOWN_BUFFERS = 20


def packing_report(packing: Packing, name: str) -> str:
    """What `hmsched pack` prints."""
    rows = [[shortened(row["id"]), *(f"{cell:,}" for cell in list(row.values())[1:])] for row in packing.rows()]
    lines = [f"{printable(name)}   {len(rows):,} buffers   alignment {packing.alignment}", ""]
    lines += table([["id", "lower", "upper", "size", "offset"], *rows[:_SHOWN_BUFFERS]], right=(1, 2, 3, 4))
    if len(rows) > _SHOWN_BUFFERS:
        lines.append(f"and {len(rows) - _SHOWN_BUFFERS:,} more; -o FILE.csv or --json gives all")
    lines.append("")
    if packing.timed_out:
        lines.append(f"Note: {NOT_REPEATABLE}")
    return "\n".join([*lines, *arena_lines(packing, "", "No layout needs less.")])
