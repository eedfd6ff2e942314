"""The smallest arena that loads a planned file, what could make that figure untrue, and how the report explains it."""

from collections.abc import Iterator
from dataclasses import replace

from hmsched.errors import listing
from hmsched.graph import Graph
from hmsched.graph.ops import Conv, TransposedConv
from hmsched.graph.tflite.model import COMPRESSION_KEY
from hmsched.planner.target import Ram
from hmsched.plans import Plan
from hmsched.targets.tflm.cmsis import row_is_miscomputed, transposed_is_miscomputed
from hmsched.targets.tflm.kernel_data import MEASURED, Cause
from hmsched.targets.tflm.kernels import KERNELS, RELEASE, Call, Kernels
from hmsched.targets.tflm.planned_file import PlannedFile
from hmsched.targets.tflm.refusals import refusals
from hmsched.targets.tflm.scratch import requests_of
from hmsched.targets.tflm.tail import HEAD, SETTING_UP
from hmsched.terminal import table

_EXPLANATIONS: dict[str, str] = {
    Cause.CHANNELS: "multipliers, shifts and sums for each output channel",
    Cause.OPERATORS: "each operator's node, options and kernel data",
    Cause.TENSORS: "12 bytes for each tensor, constants too, and more for inputs and outputs",
    Cause.VARIABLES: "state that lasts from one run to the next",
    Cause.TABLES: "look-up tables and transposed copies",
    Cause.INTERPRETER: "its allocators",
}


def tflite_ram(file: PlannedFile) -> Ram:
    reasons = refusals(file.graph, file.kernels)
    is_sparse = COMPRESSION_KEY not in file.model.metadata and _has_compressed_weights(file.graph)
    if is_sparse and not reasons:
        reasons.append("TFLite Micro cannot run this file: its weights are sparse; convert it without sparsity.")
    loads = not reasons and not file.model.has_outer_weights
    notes = (*reasons, *(_unknown_notes(file) if loads else ()), *_kernel_notes(file))
    return Ram(file.written_ram, exact=loads and not file.unknown, notes=notes, loads=loads)


def onnx_ram(plan: Plan, graph: Graph) -> Ram:
    note = "The RAM leaves out TFLite Micro's tail, which only a .tflite file tells; plan the converted model for it."
    kernels = KERNELS[plan.target]
    notes = [note, *_wrong_result_notes(graph, kernels)]
    if nodes := _differing_under_arm_compiler(graph, kernels):
        notes.append(f"Built by Arm Compiler 6, CMSIS-NN asks for other scratch in {listing(nodes)}.")
    return Ram({HEAD: plan.arena_bytes}, exact=False, notes=tuple(notes))


def tail_lines(plan: Plan) -> list[str]:
    """The report's section on the tail."""
    rows = [[name, f"{size:,}", _EXPLANATIONS[name]] for name, size in plan.ram.items() if name in _EXPLANATIONS]
    if not rows:
        return []
    tail_bytes = sum(size for name, size in plan.ram.items() if name in _EXPLANATIONS)
    lines = [f"Tail: {tail_bytes:,} bytes, in {RELEASE} on a 32-bit Arm core", *table(rows, right=(1,), indent="  ")]
    if SETTING_UP in plan.ram:
        lines.append(
            f"Setting up needs {plan.ram[SETTING_UP]:,} bytes more than head and tail, so a smaller head saves nothing."
        )
    return lines


def _has_compressed_weights(graph: Graph) -> bool:
    return any(tensor.compressed for one in (graph, *graph.other_subgraphs) for tensor in one.constants.values())


def _unknown_notes(file: PlannedFile) -> Iterator[str]:
    ops = sorted({node.op for node in file.unknown.values()})
    if custom := [op for op in ops if op not in MEASURED]:
        yield (
            f"TFLite Micro has no kernel for {listing(custom)}. "
            "The scratch and the data that yours asks for come on top of the head and the RAM."
        )
    if readers := [op for op in ops if op in MEASURED]:
        yield (
            f"The weights of {listing(readers)} are compressed. "
            "The scratch for unpacking them, and their tables, come on top of the head and the RAM."
        )


def _kernel_notes(file: PlannedFile) -> Iterator[str]:
    yield from _wrong_result_notes(file.graph, file.kernels)
    if nodes := _differing_under_arm_compiler(file.graph, file.kernels):
        other = replace(file, kernels=replace(file.kernels, arm_compiler=True))
        head, tail = (other.before, other.tail_before) if file.is_copied else (other.after, other.tail_after)
        yield (
            f"Built by Arm Compiler 6, CMSIS-NN asks for other scratch in {len(nodes):,} of the steps: "
            f"the head is then {head.bytes:,} bytes, and the RAM {tail.ram_bytes(head.bytes):,}."
        )


def _convolutions_and_products(graph: Graph, kernels: Kernels) -> Iterator[Call]:
    calls = (Call(kernels, one, node) for one in (graph, *graph.other_subgraphs) for node in one.nodes)
    return (call for call in calls if kernels.is_cmsis and call.spec.multiplications)


def _wrong_result_notes(graph: Graph, kernels: Kernels) -> Iterator[str]:
    """Layers that CMSIS-NN runs without complaint, and computes from bytes that are not theirs."""
    rows, grouped, transposed = [], [], []
    for call in _convolutions_and_products(graph, kernels):
        if isinstance(conv := call.spec, Conv):
            if row_is_miscomputed(call, conv):
                rows.append(call.node.name)
            if conv.x.dtype == "int16" and conv.groups > 1 and not conv.is_depthwise:
                grouped.append(call.node.name)
        elif isinstance(conv, TransposedConv) and transposed_is_miscomputed(conv):
            transposed.append(call.node.name)
    if transposed:
        yield (
            f"CMSIS-NN's transposed convolution loses rows of {listing(transposed)}, so the results are wrong and can "
            "depend on the layout. Use VALID padding, and crop the result with a slice."
        )
    if rows:
        yield (
            f"Helium's kernel for a strided convolution along one row is wrong for {listing(rows)}: it reads past "
            "its input or its padding, or stops short, so the last results are wrong and can depend on the layout. "
            "Pad the input yourself, so that VALID windows end where the row does."
        )
    if grouped:
        yield (
            f"CMSIS-NN's int16 convolution knows no groups, so it reads past the filter of {listing(grouped)} and its "
            "results are wrong. Split the layer into one convolution for each group."
        )


def _differing_under_arm_compiler(graph: Graph, kernels: Kernels) -> list[str]:
    other = replace(kernels, arm_compiler=True)
    return [
        call.node.name
        for call in _convolutions_and_products(graph, kernels)
        if requests_of(call) != requests_of(Call(other, call.graph, call.node))
    ]
