"""Whole processes, as a user would start them."""

import json
import os
import subprocess
import sys
import time
from typing import Any, NamedTuple


class Run(NamedTuple):
    seconds: float
    resident_bytes: int
    output: bytes

    @property
    def result(self) -> dict[str, Any]:
        return dict(json.loads(self.output))


def python(*arguments: object) -> Run:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), process.args)
    return Run(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), output)


def command(*arguments: object) -> Run:
    return python("-m", "hmsched", *arguments)
