"""A plan set beside TFLite Micro's own, and made to hold in that interpreter."""

from collections.abc import Iterator
from dataclasses import replace

from hmsched.arena.buffers import Buffer, most_live
from hmsched.errors import Error, listing
from hmsched.frozen import FrozenDict
from hmsched.graph import Graph
from hmsched.graph.tflite.model import LARGEST_ARENA
from hmsched.plans import Baseline, Options, Plan
from hmsched.targets.tflm.head import Head, interpreter_head
from hmsched.targets.tflm.kernels import ALIGNMENT, REFERENCE
from hmsched.targets.tflm.moves import with_inputs_on_top, with_room_on_top
from hmsched.targets.tflm.planned_file import PlannedFile
from hmsched.units import round_up

_COMPRESSED = "COMPRESSION_METADATA"


def beside_interpreter(plan: Plan, options: Options) -> Plan:
    """The plan with the head that the interpreter will use, the one that it uses today, and what to know of both."""
    graph = plan.graph
    assert graph is not None
    if not graph.source or graph.source.format != "tflite":
        return _beside_converted(plan, graph, options)
    if options.io == "external":
        raise Error("TFLite Micro keeps inputs and outputs in its arena; choose --io shared or --io kept")
    if options.fuse:
        raise Error("TFLite Micro runs the file's operators as they are; leave --fuse out")
    file = PlannedFile.of(plan)
    if max(plan.arena_bytes, file.before.bytes) > LARGEST_ARENA:
        raise Error("its arena is over 2 GiB, which TFLite Micro cannot address; use a smaller input")
    file = _keeping_inputs(file) if options.io == "kept" else _leaving_room(file)
    # Tensors that nothing uses still get room, whatever the order.
    unused = [slot.end for slot in file.after.slots if slot.last < 0]
    bound = max(plan.arena_lower_bound, round_up(max(unused, default=0), plan.alignment))
    arena = round_up(max(file.plan.arena_bytes, file.after.bytes), plan.alignment)
    plan = replace(file.plan, arena_bytes=arena, arena_lower_bound=bound, optimal=arena == bound)
    return _with_baseline(plan, file.before, *_notes(replace(file, plan=plan)))


def _with_baseline(plan: Plan, head: Head, *notes: str) -> Plan:
    peak = most_live([Buffer(slot.end - slot.offset, slot.first, slot.last) for slot in head.slots])
    baselines = FrozenDict({**plan.baselines, "tflm": Baseline(peak, head.bytes)})
    return replace(plan, baselines=baselines, notes=(*plan.notes, *notes))


def _beside_converted(plan: Plan, graph: Graph, options: Options) -> Plan:
    """An ONNX model, against what the interpreter would need for the same operators and tensors."""
    notes = []
    if not options.fuse and any(
        node.op == "DequantizeLinear" and node.outputs[0] not in graph.outputs for node in graph.nodes
    ):
        notes.append(
            "The operators between DequantizeLinear and QuantizeLinear count as float; --fuse makes them int8."
        )
    elif any(tensor.dtype.startswith("float") for tensor in plan.live_at(plan.peak_step)[:1]):
        notes.append("CMSIS-NN computes on integers, but the largest tensor at the peak is float, and counts as such.")
    if any(node.bodies for node in graph.nodes):  # a converter would rebuild them, so there is nothing to compare
        return replace(plan, notes=(*plan.notes, *notes))
    tensors = [tensor for name, tensor in graph.tensors.items() if plan.offsets[name] is not None]
    notes.append("TFLite Micro does not read ONNX: its figure is for these operators, and a converter may change them.")
    return _with_baseline(plan, interpreter_head(graph, plan.target, tensors, {}), *notes)


def _keeping_inputs(file: PlannedFile) -> PlannedFile:
    file = replace(file, plan=with_inputs_on_top(file.plan))
    if file.unknown or not all(map(file.after.keeps, set(file.plan.inputs) - set(file.plan.state.values()))):
        what = f"scratch for {next(iter(file.unknown.values()))}" if file.unknown else "a subgraph's tensors"
        raise Error(
            f"--io kept cannot be promised: the interpreter may put {what} on an input; "
            "leave the option out, and keep a copy of the input"
        )
    return file


def _leaving_room(file: PlannedFile) -> PlannedFile:
    """Unknown scratch goes on top of what is live, so keep that as low as it can be in the original."""
    if not file.at_risk:
        return file
    plan = file.plan
    ceilings = {number: file.ceiling(step.name) for number, step in enumerate(plan.steps) if step.name in file.unknown}
    lower = with_room_on_top(plan, ceilings, file.before.bytes)
    return moved if lower and not (moved := replace(file, plan=lower)).at_risk else file


def _notes(file: PlannedFile) -> Iterator[str]:
    plan, model, before, after = file.plan, file.model, file.before, file.after
    yield "These figures are the head of TFLite Micro's arena. The interpreter's persistent tail comes on top."
    if plan.target == REFERENCE:
        yield "They hold for the reference kernels. With CMSIS-NN, choose --target tflm-cmsis-dsp or tflm-cmsis-mve."
    if file.stored_fault:
        yield f"The file already carries an offline plan that {file.stored_fault}. It counts for nothing here."
    elif model.offsets:
        yield "The file already carries an offline plan, which counts as TFLite Micro's own here."
    if file.unknown:
        ops = listing(sorted(set(file.unknown.values())))
        yield f"TFLite Micro has no kernel for {ops}. Any scratch that yours asks for may add to both figures."
    if _COMPRESSED in model.metadata:
        yield "Its weights are compressed. The scratch for unpacking them may add to both figures."
    if left := [subgraph.name for number, subgraph in enumerate(model.subgraphs) if number not in file.parts]:
        yield f"The interpreter itself places the tensors of {listing(left)}, for lack of a single caller."
    if plan.alignment != ALIGNMENT:
        yield f"Align the arena itself to {plan.alignment} bytes. The interpreter aligns scratch to {ALIGNMENT} only."
    if reason := file.reason_to_keep:
        outcome = "is written as a copy of the original" if file.original_serves else "is not written"
        yield f"A .tflite file {outcome}, since {reason}."
        return
    if after.bytes == before.bytes:
        yield "Nothing is gained: the planned file needs the same head as the original."
    if after.bytes != plan.arena_bytes:
        yield f"The interpreter will use {after.bytes:,} of the plan's bytes."
    if plan.io == "shared" and (lost := [name for name in plan.inputs if before.keeps(name) and not after.keeps(name)]):
        yield f"A run now overwrites {listing(lost)}, which the original happens not to. --io kept prevents that."
