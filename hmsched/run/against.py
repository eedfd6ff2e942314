"""A rewritten ONNX model beside its original, in ONNX Runtime."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from hmsched.graph import Graph
from hmsched.graph.onnx.files import stored_tensors
from hmsched.graph.onnx.parsing import parse_model
from hmsched.plans import Plan, Verification
from hmsched.run.comparison import is_random
from hmsched.run.difference import difference
from hmsched.run.executor import checked_inputs
from hmsched.run.reference import runnable_model, tensor_values
from hmsched.run.samples import seeded_inputs
from hmsched.run.sessions import Value


def compare_onnx(plan: Plan, original: Graph, given: Mapping[str, Any], random_weights: bool) -> Verification:
    """Each shared tensor is computed from the original's values of the earlier ones, so rounding does not add up."""
    assert plan.graph is not None
    graph = plan.graph
    old_model, new_model = _models(original, graph, random_weights)
    made = (name for node in new_model.graph.node for name in node.output)
    shared = [name for name in made if name in original.makers or name in original.output_set]
    feeds = seeded_inputs(original) | checked_inputs(original, given, optional=set(original.inputs))
    expected = tensor_values(original, old_model, feeds, shared, bool(given))
    reset = {name: value for name, value in expected.items() if _is_plain(original, graph, name, value)}
    names = _fed_from_outside(new_model.graph, reset, shared)
    found = tensor_values(graph, new_model, {**feeds, **reset}, names, bool(given), "the rewritten model")
    drawn = {name for node in original.nodes if is_random(node) for name in node.outputs}
    compared = [
        (name, found[new], expected[name]) for name, new in zip(shared, names, strict=True) if name not in drawn
    ]
    for name, value, wanted in compared:
        if text := difference(value, wanted, exact=False):
            summary = f"{name!r} is the first tensor that differs from {original.name}: it {text}"
            return Verification(plan, summary, passed=False)
    exact = sum(not difference(value, wanted, exact=True) for _, value, wanted in compared)
    closeness = "bit for bit"
    if exact < len(compared):
        closeness = f"{exact:,} bit for bit, {len(compared) - exact:,} to 1e-4 of the range or one quantum"
    return Verification(
        plan, f"the {len(compared):,} tensors that it shares with {original.name}, outputs included, match: {closeness}"
    )


def _models(original: Graph, rewritten: Graph, random_weights: bool) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """Both with all their weights. Where those are made up, both get the same."""
    assert original.source is not None
    assert rewritten.source is not None
    old, filled = parse_model(original.source), runnable_model(original.source, random_weights)
    pairs = zip(stored_tensors(old), stored_tensors(filled), strict=True)
    made_up = {_address(stored): tensor for stored, tensor in pairs if stored.data_location != tensor.data_location}
    if not made_up:
        return filled, runnable_model(rewritten.source, random_weights=False)
    new = parse_model(rewritten.source)
    for tensor in stored_tensors(new):
        if _address(tensor) in made_up:
            tensor.CopyFrom(made_up[_address(tensor)])
    return filled, new


def _address(tensor: onnx.TensorProto) -> tuple[str, ...]:
    return tensor.name, *(entry.value for entry in tensor.external_data)


def _is_plain(original: Graph, rewritten: Graph, name: str, value: Value) -> bool:
    """Whether the original's value can stand in for the rewritten model's."""
    if name not in original.makers or name not in rewritten.makers:
        return False
    old, new = original.tensor(name), rewritten.tensor(name)
    return isinstance(value, np.ndarray) and not old.bounded and (old.shape, old.dtype) == (new.shape, new.dtype)


def _fed_from_outside(graph: onnx.GraphProto, values: Mapping[str, Value], shared: Sequence[str]) -> list[str]:
    """Make these tensors inputs. Gives the names under which the graph still computes the shared ones."""
    computed = {name: f"{name}\tcomputed" for name in values}
    for node in graph.node:
        node.output[:] = [computed.get(name, name) for name in node.output]
    for name, value in values.items():
        array = np.asarray(value)
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, array.shape))
    return [computed.get(name, name) for name in shared]
