"""Every plan passes through here. The checker plays the plan through, and shares no logic with the search."""

from collections.abc import Iterator

from hmsched.errors import Error
from hmsched.graph import Graph, Node
from hmsched.graph.traits import TRAITS, Trait
from hmsched.memory import Sharing
from hmsched.plans.holdings import Holdings, Span
from hmsched.plans.overwriting import Referee
from hmsched.plans.parts import Body, Step
from hmsched.plans.plan import Plan

_SCRATCH = ""  # the name under which a step holds its scratch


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
    if figures:
        yield from _wrong_figures(plan, play.live_bytes)


def _wrong_figures(plan: Plan, live_bytes: list[int]) -> Iterator[str]:
    if live_bytes[1:] != [step.live_bytes for step in plan.steps] or max(live_bytes) != plan.peak_bytes:
        yield f"the steps need other bytes than the plan says, with a peak of {max(live_bytes)}"
    if not (
        plan.peak_lower_bound <= plan.arena_lower_bound <= plan.arena_bytes and plan.peak_lower_bound <= plan.peak_bytes
    ):
        yield "a lower bound is above the figure that it bounds"
    if plan.arena_bytes % plan.alignment or plan.optimal != (plan.arena_bytes == plan.arena_lower_bound):
        yield "the arena is not a multiple of the alignment, or its verdict does not follow from its bound"


class _Play:
    """One graph's steps, run on an arena that records who holds which bytes."""

    def __init__(
        self, graph: Graph, body: Body, sharing: Sharing, room: Span, alignment: int, kept: set[str], external: bool
    ) -> None:
        self._graph, self._body, self._sharing, self._room, self._alignment = graph, body, sharing, room, alignment
        self._placed = {tensor.name: tensor for tensor in body.tensors}
        self._last_use = {
            name: number for number, step in enumerate(body.steps) if step.node for name in step.node.reads
        }
        self._last_use |= dict.fromkeys((*graph.outputs, *kept), len(body.steps))
        self._outside = {*graph.captured, *graph.inputs, *graph.outputs} if external else set(graph.captured)
        self._holdings = Holdings()
        self._referee = Referee(graph, sharing, self.span)
        self.live_bytes: list[int] = []  # before the first step, and during each

    def span(self, name: str) -> Span:
        tensor = self._placed.get(name)
        return (0, 0) if tensor is None or tensor.offset is None else (tensor.offset, tensor.offset + tensor.bytes)

    def faults(self) -> Iterator[str]:
        graph, steps = self._graph, self._body.steps
        if sorted(id(step.node) for step in steps) != sorted(map(id, graph.nodes)):
            yield "the steps are not the model's nodes, each once"
        yield from self._misplaced_tensors()
        yield from self._fill_inputs()
        made, done = {*graph.inputs, *graph.captured}, set()
        for number, step in enumerate(steps):
            node = step.node
            assert node is not None
            if not made.issuperset(node.reads) or not all(id(graph.nodes[other]) in done for other in node.after):
                yield f"step {number}, {step.name!r}, runs before a step that it needs"
            yield from self._run(number, step, node)
            made.update(node.outputs)
            done.add(id(node))

    def _misplaced_tensors(self) -> Iterator[str]:
        callers = self._callers_tensors()
        for name, tensor in self._graph.tensors.items():
            placed = self._placed.get(name)
            if placed is None or placed.offset is None:
                if name not in (callers if placed else self._graph.captured):
                    yield f"{name!r} has no offset"
            elif placed.offset % self._alignment or not self._is_in_room(self.span(name)):
                yield f"{name!r} is misaligned or outside the arena"
            if placed and (placed.bytes, placed.shape, placed.dtype) != (tensor.bytes, tensor.shape, tensor.dtype):
                yield f"{name!r} is planned at another size than it has"

    def _callers_tensors(self) -> set[str]:
        """Those that lie outside the arena, with all that share their bytes through views."""
        nodes = (node for node in self._graph.nodes if node.kind in self._sharing.views and not node.parts)
        views = [(node.inputs[0], node.outputs[0]) for node in nodes]
        outside = set(self._outside)
        for pair in (*reversed(views), *views):  # back from the outputs to what they view, then on to all its views
            if not outside.isdisjoint(pair):
                outside.update(pair)
        return outside

    def _fill_inputs(self) -> Iterator[str]:
        for name in self._graph.inputs:
            for other in self._holdings.holders_of(self.span(name)):
                yield f"the inputs {name!r} and {other!r} overlap"
            self._holdings.hold(name, self.span(name))
        self.live_bytes.append(self._holdings.held_bytes)
        for name in self._graph.inputs:
            if name not in self._last_use:
                self._holdings.release(name)

    def _run(self, number: int, step: Step, node: Node) -> Iterator[str]:
        where = f"step {number}, {step.name!r},"
        if sum(not _fuses_freely(part) for part in node.parts) > 1:
            yield f"{where} fuses more than one operator that is not pointwise"
        scratch = (step.scratch.offset, step.scratch.offset + step.scratch.bytes) if step.scratch else (0, 0)
        if not self._is_in_room(scratch):
            yield f"{where} has scratch outside the arena"
        self._referee.begin(node)
        for name in node.outputs:
            for victim in () if self._referee.is_view(node) else self._holdings.holders_of(self.span(name)):
                if harm := self._referee.harm(node, name, victim, dies=self._last_use.get(victim) == number):
                    yield f"{where} writes {name!r} over {victim!r}, {harm}"
            self._holdings.hold(name, self.span(name))
        for victim in self._holdings.holders_of(scratch):
            yield f"{where} writes 'scratch' over {victim!r}, which is needed"
        self._holdings.hold(_SCRATCH, scratch)
        self.live_bytes.append(self._holdings.held_bytes)

        if len(step.bodies) != len(node.bodies):
            yield f"{where} has no plan for a body"
        for graph, body in zip(node.bodies, step.bodies, strict=False):
            yield from _Play(graph, body, self._sharing, scratch, self._alignment, set(graph.inputs), False).faults()
        for name in (_SCRATCH, *node.reads, *node.outputs):
            if self._last_use.get(name, number) == number:
                self._holdings.release(name)

    def _is_in_room(self, span: Span) -> bool:
        return span[0] == span[1] or self._room[0] <= span[0] < span[1] <= self._room[1]


def _fuses_freely(part: Node) -> bool:
    return part.kind == "Pad" or Trait.POINTWISE in TRAITS.get(part.kind, Trait.NONE)
