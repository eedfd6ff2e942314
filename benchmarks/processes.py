"""Whole processes, as a user would start them."""

import json
import subprocess
import sys
from typing import Any, NamedTuple

# A process inherits its parent's largest resident size, so a small one has to start it.
_LAUNCHER = r"""
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print("", time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, sep="\n", end="")
"""


class Run(NamedTuple):
    seconds: float
    resident_bytes: int
    output: bytes

    @property
    def result(self) -> dict[str, Any]:
        return dict(json.loads(self.output))


def python(*arguments: object) -> Run:
    """Run the interpreter with these arguments. Linux gives the resident size in KiB, and macOS in bytes."""
    started = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    *output, seconds, resident = subprocess.run(started, stdout=subprocess.PIPE, check=True).stdout.rsplit(b"\n", 2)
    return Run(float(seconds), int(resident) * (1 if sys.platform == "darwin" else 1024), b"".join(output))


def command(*arguments: object) -> Run:
    return python("-m", "hmsched", *arguments)
