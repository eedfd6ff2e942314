"""`hmsched pack` on bare lists of buffers."""

from pathlib import Path

from benchmarks.processes import command
from benchmarks.suite import Suite, table

_TITLE = "# Packing"


def run(suite: Suite) -> str:
    paths = suite.files(".csv", beside="packing")
    if not paths:
        return f"{_TITLE}\n\nNot measured: neither the folder nor a folder `packing` beside it holds a .csv file."
    return "\n\n".join(
        [
            _TITLE,
            "Bytes from `hmsched pack FILE --time-limit 60`, beside `--allocator greedy`, and the seconds of the whole "
            "process. Sets named like `A.1048576` are the challenging ones of MiniMalloc (Google, Apache-2.0), and are "
            "known to fit in that many bytes.",
            table(["set", "buffers", "greedy", "best", "lower bound", "seconds"], map(_measured, paths)),
        ]
    )


def _measured(path: Path) -> list[object]:
    greedy = command("pack", path, "--json", "--allocator", "greedy").result["arena_bytes"]
    best = command("pack", path, "--json", "--time-limit", 60)
    figures = (best.result[name] for name in ("arena_bytes", "arena_lower_bound"))
    return [path.stem, len(best.result["buffers"]), greedy, *figures, f"{best.seconds:.1f}"]
