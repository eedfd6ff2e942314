"""Which bytes of a tensor are copies of another's. Two tensors may overlap where they hold the same."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from hmsched.graph import Graph, Node
from hmsched.graph.core import element_bits
from hmsched.graph.ops import Concat, Operand, Slice, Split
from hmsched.graph.specs import spec_of
from hmsched.memory import Sharing
from hmsched.memory.agreement import tensors_agree
from hmsched.plans.holdings import Span

_MOST_RUNS = 4096  # of one tensor; one that has more counts as new bytes


class _Run(NamedTuple):
    """`length` bytes that the tensor `source` has from `start` on."""

    source: str
    start: int
    length: int


class Copies:
    """Traces each tensor's bytes back through the views and the nesting copies, as the steps run."""

    def __init__(self, graph: Graph, sharing: Sharing) -> None:
        self._graph, self._sharing = graph, sharing
        self._runs: dict[str, list[_Run]] = {}

    def record(self, node: Node) -> None:
        if self._sharing.overlap is None or node.parts:
            return
        if source := self._sharing.viewed(self._graph, node):
            self._runs[node.outputs[0]] = self._between(source, 0, self._graph.tensors[source].bytes)
        elif node.kind in self._sharing.overlap.nesters:
            for name, copied in _copied_runs(self._graph, node):
                runs = [run for source, start, length in copied for run in self._between(source, start, length)]
                if len(runs) <= _MOST_RUNS:
                    self._runs[name] = _joined(runs)

    def agree(self, name: str, span: Span, other: str, other_span: Span) -> bool:
        """Whether two tensors that lie at these spans hold the same, in every run, where they overlap."""
        start, stop = max(span[0], other_span[0]), min(span[1], other_span[1])
        return self._between(name, start - span[0], stop - start) == self._between(
            other, start - other_span[0], stop - start
        )

    def _between(self, name: str, start: int, length: int) -> list[_Run]:
        if name not in self._runs:
            return [_Run(name, start, length)] if length else []
        found, position = [], 0
        for run in self._runs[name]:
            first, last = max(start, position), min(start + length, position + run.length)
            if first < last:
                found.append(_Run(run.source, run.start + first - position, last - first))
            position += run.length
        return found


def _copied_runs(graph: Graph, node: Node) -> Iterator[tuple[str, list[_Run]]]:
    """Each output that is nothing but whole runs of the inputs, one behind another."""
    spec = spec_of(graph, node)
    if spec.activation or not tensors_agree(spec):
        return
    if isinstance(spec, Concat) and all(size == 1 for size in spec.y.shape[: spec.axis]):
        yield spec.y.name, [_Run(part.name, 0, part.tensor.bytes) for part in spec.inputs]
    elif isinstance(spec, Slice):
        yield from _as_one_run(spec.x, spec.ranges, spec.y)
    elif isinstance(spec, Split):
        ranges = [range(0) if axis == spec.axis else range(size) for axis, size in enumerate(spec.x.shape)]
        for part in spec.outputs:
            ranges[spec.axis] = range(ranges[spec.axis].stop, ranges[spec.axis].stop + part.shape[spec.axis])
            yield from _as_one_run(spec.x, tuple(ranges), part)


def _as_one_run(whole: Operand, ranges: tuple[range, ...], part: Operand) -> Iterator[tuple[str, list[_Run]]]:
    """Elements that are taken in rising order are one run if the first and the last are no further apart than that."""
    if not ranges:
        yield part.name, [_Run(whole.name, 0, part.tensor.bytes)]
    elif all(taken and taken[0] <= taken[-1] for taken in ranges):
        first, last = np.ravel_multi_index([[taken[0], taken[-1]] for taken in ranges], whole.shape).tolist()
        if last - first + 1 == prod(part.shape):
            yield part.name, [_Run(whole.name, first * element_bits(whole.dtype) // 8, part.tensor.bytes)]


def _joined(runs: list[_Run]) -> list[_Run]:
    """Runs that continue one another become one, so that equal bytes give equal lists."""
    joined = runs[:1]
    for run in runs[1:]:
        last = joined[-1]
        if (run.source, run.start) == (last.source, last.start + last.length):
            joined[-1] = last._replace(length=last.length + run.length)
        else:
            joined.append(run)
    return joined
