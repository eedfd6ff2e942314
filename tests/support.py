"""What the tests share: small models from text, seeded random graphs, brute force, and the optional corpus."""

import importlib.util
import json
import random
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the corpus in ../shared is absent")


def model(text, opset=18):
    """A model from ONNX's text syntax, such as `(float[4] x) => (float[4] y) { y = Relu(x) }`."""
    imports = f'"" : {opset}, "com.microsoft" : 1, "custom" : 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {text}")


def with_modules(proto, *modules, first_number=0):
    """The model as PyTorch's exporter writes it: numbered nodes, with their modules in their metadata."""
    for number, (node, module) in enumerate(zip(proto.graph.node, modules, strict=False), first_number):
        node.name = f"node_{number}"
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(["", module, node.op_type.lower()]))
    return proto


def random_model(seed, steps=8):
    """A runnable graph of about `steps` steps, with views, overwriters, joins, splits and unread results."""
    rng = random.Random(seed)
    sizes = {f"in{index}": rng.choice([2, 6, 16, 24]) for index in range(rng.randint(1, 2))}
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size]) for name, size in sizes.items()]
    nodes, weights = [], []

    def constant(array):
        weights.append(numpy_helper.from_array(array, f"w{len(weights)}"))
        return weights[-1].name

    for index in range(steps):
        x, out = rng.choice(list(sizes)[-5:]), f"t{index}"
        alike = [name for name in sizes if sizes[name] == sizes[x]]
        op = rng.choice(
            ["MatMul"] * 4 + ["Relu", "Relu", "Add", "Add", "Sum", "Flatten", "Identity", "Concat", "Split"]
        )
        reads, made, attributes = [x], {out: sizes[x]}, {}
        if op == "MatMul":
            made[out] = rng.choice([2, 6, 16, 24, 40, 70])
            reads.append(constant(np.random.default_rng(index).normal(0, 0.3, (sizes[x], made[out])).astype("f")))
        elif op in ("Add", "Sum"):
            reads += rng.choices(alike, k=1 if op == "Add" else 2)
        elif op == "Concat":
            reads.append(rng.choice(list(sizes)))
            made[out], attributes = sum(sizes[name] for name in reads), {"axis": 1}
        elif op == "Split":
            made, attributes = {out: sizes[x] // 2, f"{out}b": sizes[x] - sizes[x] // 2}, {"axis": 1}
            reads.append(constant(np.array(list(made.values()))))
        nodes.append(helper.make_node(op, reads, list(made), f"n{index}", **attributes))
        sizes |= made
    read = {name for node in nodes for name in node.input}
    kept = [name for name in sizes if name == f"t{steps - 1}" or rng.random() < (0.08 if name in read else 0.6)]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, sizes[name]]) for name in kept]
    graph = helper.make_graph(nodes, "random", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def all_orders(graph):
    """Every order in which the graph's nodes can run."""

    def extend(order):
        if len(order) == len(graph.nodes):
            yield order
        for node, earlier in enumerate(graph.predecessors):
            if node not in order and all(other in order for other in earlier):
                yield from extend((*order, node))

    return extend(())


def run_onnx(source, feeds):
    """The outputs by name, from ONNX Runtime without optimisations; `source` is a path or a ModelProto."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    data = source.SerializeToString() if isinstance(source, onnx.ModelProto) else str(source)
    session = onnxruntime.InferenceSession(data, options)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))


def shared_json(path):
    """A JSON file of ../shared, or nothing where that folder is absent."""
    return json.loads((SHARED / path).read_text(encoding="utf-8")) if SHARED.is_dir() else {}


def corpus_model(name):
    """A corpus model's path and the dims that it was measured at."""
    return SHARED / "corpus" / f"{name}.onnx", shared_json(f"corpus/{name}.sizes.json")["dims"]


@cache
def shared_script(name):
    spec = importlib.util.spec_from_file_location(name, SHARED / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def independent_faults(path, plan, run=False):
    """What the checker in ../shared, which has no code in common with hmsched, finds wrong with a plan."""
    return shared_script("check_plan").check(path, json.loads(plan.to_json()), run)


def moved(plan, name, offset):
    """The plan with one tensor at another offset."""
    return replace(plan, tensors=tuple(replace(t, offset=offset) if t.name == name else t for t in plan.tensors))


def swapped(plan, first, second):
    """The plan with two of its steps in each other's place."""
    steps = list(plan.steps)
    steps[first], steps[second] = steps[second], steps[first]
    return replace(plan, steps=tuple(steps))
