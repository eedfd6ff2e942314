"""Every plan passes through here. The checker plays the plan through, and shares no logic with the search."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from math import prod

from hmsched.errors import Error
from hmsched.graph import Graph, Node
from hmsched.graph.traits import TRAITS, Trait, late_inputs
from hmsched.memory import Sharing
from hmsched.plans.parts import Body, Step
from hmsched.plans.plan import Plan

Span = tuple[int, int]


class UnsoundPlan(Error):
    """hmsched made a plan that its own checker rejects."""


def refuse_faults(found: Iterator[str]) -> None:
    if fault := next(found, None):
        raise UnsoundPlan(f"this is a bug in hmsched, please report it with the model: {fault}")


def faults(plan: Plan, sharing: Sharing, figures: bool = True) -> Iterator[str]:
    """What makes a plan unsafe, and then what is wrong in its `figures`. Only the first can be relied on."""
    assert plan.graph is not None
    kept = set(plan.inputs) - set(plan.state.values()) if plan.io != "shared" else set()
    whole = Body("", plan.inputs, plan.outputs, plan.steps, plan.tensors)
    play = _Play(plan.graph, whole, sharing, (0, plan.arena_bytes), plan.alignment, kept, plan.io == "external")
    yield from play.faults()
    for output, source in plan.state.items():
        if play.span(output) != play.span(source):
            yield f"the state {output!r} does not lie on {source!r}"
    if not figures:
        return
    if play.live_bytes[1:] != [step.live_bytes for step in plan.steps] or max(play.live_bytes) != plan.peak_bytes:
        yield f"the steps need other bytes than the plan says, with a peak of {max(play.live_bytes)}"
    if (
        plan.peak_lower_bound > min(plan.peak_bytes, plan.arena_lower_bound)
        or plan.arena_lower_bound > plan.arena_bytes
    ):
        yield "a lower bound is above the figure that it bounds"
    if plan.arena_bytes % plan.alignment or plan.optimal != (plan.arena_bytes == plan.arena_lower_bound):
        yield "the arena is not a multiple of the alignment, or its verdict does not follow from its bound"


class _Play:
    """One graph's steps, run on an arena that records who holds which bytes."""

    def __init__(
        self, graph: Graph, body: Body, sharing: Sharing, room: Span, alignment: int, kept: set[str], external: bool
    ) -> None:
        self.graph, self.body, self.sharing, self.room, self.alignment = graph, body, sharing, room, alignment
        self.placed = {tensor.name: tensor for tensor in body.tensors}
        self.last_use = {name: k for k, step in enumerate(body.steps) if step.node for name in step.node.reads}
        self.last_use |= dict.fromkeys((*graph.outputs, *kept), len(body.steps))
        self.outside = set(graph.captured) | ({*graph.inputs, *graph.outputs} if external else set())
        self.holders: dict[Span, set[str]] = {}
        self.spans: list[Span] = []
        self.live = 0
        self.live_bytes: list[int] = []  # before the first step, and during each

    def span(self, name: str) -> Span:
        tensor = self.placed.get(name)
        return (0, 0) if tensor is None or tensor.offset is None else (tensor.offset, tensor.offset + tensor.bytes)

    def faults(self) -> Iterator[str]:
        graph = self.graph
        nodes = [step.node for step in self.body.steps]
        if sorted(map(id, nodes)) != sorted(map(id, graph.nodes)):
            yield "the steps are not the model's nodes, each once"
        yield from self._tensor_faults()
        for name in graph.inputs:
            for other in self._holders_of(self.span(name)):
                yield f"the inputs {name!r} and {other!r} overlap"
            self._hold(name, self.span(name))
        self.live_bytes.append(self.live)
        for name in graph.inputs:
            if name not in self.last_use:
                self._release(name, self.span(name))
        made, done = {*graph.inputs, *graph.captured}, set()
        for number, step in enumerate(self.body.steps):
            node = step.node
            assert node is not None
            if not made.issuperset(node.reads) or not all(id(graph.nodes[other]) in done for other in node.after):
                yield f"step {number}, {step.name!r}, runs before a step that it needs"
            yield from self._run(number, step, node)
            made.update(node.outputs)
            done.add(id(node))

    def _tensor_faults(self) -> Iterator[str]:
        views = [(n.inputs[0], n.outputs[0]) for n in self.graph.nodes if n.kind in self.sharing.views and not n.parts]
        joined = set(self.outside)
        for pair in (*reversed(views), *views):  # back from the outputs to what they view, then on to all its views
            if not joined.isdisjoint(pair):
                joined.update(pair)
        for name, tensor in self.graph.tensors.items():
            placed = self.placed.get(name)
            if placed is None or placed.offset is None:
                if name not in (joined if placed else self.graph.captured):
                    yield f"{name!r} has no offset"
            elif placed.offset % self.alignment or not self._inside(self.span(name)):
                yield f"{name!r} is misaligned or outside the arena"
            if placed and (placed.bytes, placed.shape, placed.dtype) != (tensor.bytes, tensor.shape, tensor.dtype):
                yield f"{name!r} is planned at another size than it has"

    def _run(self, number: int, step: Step, node: Node) -> Iterator[str]:
        if (
            sum(part.kind != "Pad" and Trait.POINTWISE not in TRAITS.get(part.kind, Trait.NONE) for part in node.parts)
            > 1
        ):
            yield f"step {number}, {step.name!r}, fuses more than one operator that is not pointwise"
        writes = [(name, self.span(name)) for name in node.outputs]
        scratch = (step.scratch.offset, step.scratch.offset + step.scratch.bytes) if step.scratch else (0, 0)
        if step.scratch:
            writes.append(("", scratch))
            if not self._inside(scratch):
                yield f"step {number}, {step.name!r}, has scratch outside the arena"
        for name, span in writes:
            is_view = name and node.kind in self.sharing.views and not node.parts and self.span(node.inputs[0]) == span
            for other in () if is_view else self._holders_of(span):
                if not (name and self.last_use.get(other) == number and self._may_overwrite(node, name, other)):
                    yield f"step {number}, {step.name!r}, writes {name or 'scratch'!r} over {other!r}, which is needed"
            self._hold(name, span)
        self.live_bytes.append(self.live)
        if len(step.bodies) != len(node.bodies):
            yield f"step {number}, {step.name!r}, has no plan for a body"
        for graph, body in zip(node.bodies, step.bodies, strict=False):
            yield from _Play(graph, body, self.sharing, scratch, self.alignment, set(graph.inputs), False).faults()
        self._release("", scratch)
        for name in (*node.reads, *node.outputs):
            if self.last_use.get(name, number) == number:
                self._release(name, self.span(name))

    def _may_overwrite(self, node: Node, output: str, victim: str) -> bool:
        a, b = self.graph.tensors[output], self.graph.tensors[victim]
        if self.span(output) != self.span(victim) or (prod(a.shape), a.count_class) != (prod(b.shape), b.count_class):
            return False
        tainted = {victim}
        for part in node.unfused:
            if not tainted.isdisjoint(part.reads):
                if part.kind not in self.sharing.overwriters or not tainted.isdisjoint(late_inputs(part)):
                    return False
                tainted.update(part.outputs)
        return len(node.outputs) == 1

    def _inside(self, span: Span) -> bool:
        return span[0] == span[1] or self.room[0] <= span[0] < span[1] <= self.room[1]

    def _holders_of(self, span: Span) -> list[str]:
        """Live spans never overlap unless they are equal, so those that meet `span` are neighbours."""
        names: list[str] = []
        index = bisect_left(self.spans, (span[1], 0)) - 1
        while span[0] < span[1] and index >= 0 and self.spans[index][1] > span[0]:
            names += sorted(self.holders[self.spans[index]])
            index -= 1
        return names

    def _hold(self, name: str, span: Span) -> None:
        if span[0] < span[1]:
            if span not in self.holders:
                insort(self.spans, span)
                self.live += span[1] - span[0]
            self.holders.setdefault(span, set()).add(name)

    def _release(self, name: str, span: Span) -> None:
        if span in self.holders:
            self.holders[span].discard(name)
            if not self.holders[span]:
                del self.holders[span], self.spans[bisect_left(self.spans, span)]
                self.live -= span[1] - span[0]
