"""What a process grows by while ONNX Runtime runs the written file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from hmsched.graph import Graph, Node
from hmsched.graph.fuse import Pattern, find_groups, fused, integer_kernel
from hmsched.memory import SharedBytes, Timeline, build_model, shared_bytes
from hmsched.plans import Plan, Step
from hmsched.targets.onnxruntime.allocator import Arena, Chunk
from hmsched.targets.onnxruntime.casts import with_casts
from hmsched.targets.onnxruntime.constants import held_constants
from hmsched.targets.onnxruntime.expansion import expansion_bytes
from hmsched.targets.onnxruntime.sharing import SESSION_SHARING
from hmsched.targets.onnxruntime.temporaries import temporaries

_CODE_BYTES = 10 * 2**20  # the pages of the library that a session touches
NODE_BYTES = 8 * 2**10  # the session's records of a node
_RUNS = 3  # the arena has grown to its full size by then

_INTEGER_KERNELS = """
    Add AveragePool Concat Conv Flatten Gather Gemm GlobalAveragePool LeakyRelu MatMul MaxPool Mul QuantizeLinear
    ReduceMax ReduceMin Reshape Resize Sigmoid Slice Softmax Split Squeeze Transpose Unsqueeze Where"""
_AFTER_CONVOLUTION = "BatchNormalization Clip HardSigmoid LeakyRelu Relu Tanh"
# The optimiser's fusions that save much memory.
_FUSIONS = (
    integer_kernel(_INTEGER_KERNELS.split()),
    Pattern(frozenset({"Conv"}), "Pad", frozenset(_AFTER_CONVOLUTION.split())),
    Pattern(frozenset({"Sigmoid"}), after=frozenset({"Mul"})),
)


def ram_parts(plan: Plan) -> dict[str, int]:
    assert plan.graph is not None
    graph = _as_run(plan.graph, plan.steps)
    timeline = Timeline(build_model(graph, SESSION_SHARING, "external"), range(len(graph.nodes)))
    body_bytes = {step.outputs: step.scratch.bytes for step in plan.steps if step.bodies and step.scratch}
    extras = [_extras(graph, node, body_bytes.get(node.outputs, 0)) for node in graph.nodes]
    with_extras = max((live + sum(sizes) for live, sizes in zip(timeline.during, extras, strict=True)), default=0)
    input_bytes = sum(graph.tensors[name].bytes for name in graph.inputs)
    output_bytes = sum(graph.tensors[name].bytes for name in graph.outputs if name in graph.makers)
    held = held_constants(graph)
    slack = _arena_resident_bytes(timeline, extras) - output_bytes - with_extras
    return {
        "weights": held.stored_bytes,
        "computed constants": held.computed_bytes,
        "inputs and outputs": input_bytes + output_bytes,
        "inner tensors": timeline.peak,
        "temporaries": with_extras - timeline.peak,
        "allocators": max(0, slack) + held.left_by_loading_bytes,
        "runtime": _CODE_BYTES + NODE_BYTES * len(graph.nodes),
    }


def _as_run(graph: Graph, steps: Sequence[Step]) -> Graph:
    """The graph in the planned order, fused and cast as the optimiser does it. Shapes are fixed, so none waits."""
    ordered = replace(graph, nodes=tuple(replace(step.node, after=()) for step in steps if step.node))
    graph = with_casts(ordered)
    groups = find_groups(graph, _FUSIONS)
    return fused(graph, groups) if groups else graph


def _extras(graph: Graph, node: Node, body_bytes: int) -> list[int]:
    """The buffers that live only during a node."""
    if not node.bodies:
        inner = 0 if node.parts else expansion_bytes(graph, node)
        return [*temporaries(graph, node), *([inner] if inner else [])]
    in_bodies = (sum(_extras(body, inner, 0)) for body in node.bodies for inner in body.nodes)
    # A Loop keeps each trip's results apart, and joins them at the end.
    results = sum(graph.tensors[name].bytes for name in node.outputs) if node.kind == "Loop" else 0
    return [size for size in (body_bytes, max(in_bodies, default=0), results) if size]


def _arena_resident_bytes(timeline: Timeline, extras: Sequence[Sequence[int]]) -> int:
    model, end = timeline.model, len(timeline.order)
    made_at: dict[int, list[SharedBytes]] = defaultdict(list)
    for buffer in shared_bytes(timeline):
        made_at[buffer.first].append(buffer)
    arena = Arena()
    for _ in range(_RUNS):
        freed_at: dict[int, list[Chunk]] = defaultdict(list)
        for step in range(end):
            for buffer in made_at[step]:
                storage = model.storages[buffer.storages[0]]
                # The runtime frees a result that nothing reads only when the run ends.
                last = buffer.last if storage.needed else end
                freed_at[last].append(arena.allocate(model.graph.tensors[storage.tensors[0]].bytes))
            for chunk in [*map(arena.allocate, extras[step]), *freed_at[step]]:
                arena.free(chunk)
        for chunk in freed_at[end]:
            arena.free(chunk)
    return arena.resident_bytes
