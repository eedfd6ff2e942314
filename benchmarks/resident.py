"""What a fresh process grows by while it runs a model: `python -m benchmarks.resident WAY MODEL INPUTS DIMS`."""

import json
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import hmsched
from benchmarks.processes import python
from hmsched.run import Executor, session_options
from hmsched.run.sessions import runtime

_RUNS = 3
_TIMED_SECONDS = 1  # a quick model is run again for this long, to steady its time


class Usage(NamedTuple):
    resident_bytes: int  # the highest over three runs, above the imports; the peak of loading is left out
    seconds: float  # of processor time, for the quickest run


def usage(way: str, model: Path, inputs: Path, dims: Mapping[str, int]) -> Usage:
    """`way` is "default" or "recipe" for a session with such options, or "executor". It needs Linux."""
    return Usage(**python("-m", "benchmarks.resident", way, model, inputs, json.dumps(dims)).result)


def _measure(way: str, model: str, inputs: str, dims: str) -> Usage:
    options = session_options() if way == "recipe" else runtime().SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    plan = hmsched.plan(model, dims=json.loads(dims)) if way == "executor" else None
    before = _status_bytes("VmRSS")
    feeds = dict(np.load(inputs))
    run: Callable[[Any], object]
    run = Executor(plan).run if plan else partial(runtime().InferenceSession(model, options).run, None)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far

    def timed() -> float:
        start = time.process_time()
        run(feeds)
        return time.process_time() - start

    times = [timed() for _ in range(_RUNS)]
    grown_bytes = _status_bytes("VmHWM") - before
    while sum(times) < _TIMED_SECONDS:
        times.append(timed())
    return Usage(grown_bytes, min(times))


def _status_bytes(key: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(key))


if __name__ == "__main__":
    print(json.dumps(_measure(*sys.argv[1:])._asdict()))
