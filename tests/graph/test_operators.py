"""The operator tests of the onnx package, as a check of every standard operator's shapes."""

import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import hmsched
from hmsched.graph.core import size_in_bytes

# What operators' schemas call the inputs that are a shape, axes, scales, a count or a limit.
SETTINGS = """
    count shape axes axis scales sizes size starts ends steps pads repeats split K depth start limit delta M
    output_shape image_shape block_shape
    dft_length frame_step frame_length num_mel_bins max_output_boxes_per_class position"""


def is_setting(proto, name):
    """Whether the operator under test uses this graph input as a setting."""
    for node in proto.graph.node:
        if name in node.input and onnx.defs.has(node.op_type, node.domain):
            version = next(entry.version for entry in proto.opset_import if entry.domain == node.domain)
            formals = onnx.defs.get_schema(node.op_type, version, node.domain).inputs
            formal = formals[min(list(node.input).index(name), len(formals) - 1)]
            if formal.name in SETTINGS.split() or node.op_type == "ConstantOfShape":
                return True
    return False


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_plain(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OUS"


def prepared(case, original, with_settings=True):
    """The case's model without its output shapes, and with the operator's settings as constants."""
    proto = onnx.ModelProto.FromString(case.model.SerializeToString())
    shapes = {}
    for value, array in zip(proto.graph.input, map(as_array, case.data_sets[0][0]), strict=False):
        if with_settings and is_plain(array) and is_setting(original.model, value.name):
            proto.graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
        elif is_plain(array):
            shapes[value.name] = array.shape
    for value in proto.graph.output:
        value.ClearField("type")
    del proto.graph.value_info[:]
    return proto, shapes


def fits(tensor, result):
    parts = [as_array(part) for part in (result if isinstance(result, list) else [result]) if part is not None]
    size = sum(size_in_bytes(part.shape, part.dtype.name) for part in parts)
    if tensor.bounded or result is None or isinstance(result, list):
        return tensor.bytes >= size
    return (tensor.shape, tensor.dtype) == (parts[0].shape, parts[0].dtype.name)


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {case.name: case for case in collect_testcases()}


def outcomes_of(cases, with_settings):
    """The names of the cases, by what became of them."""
    found = defaultdict(list)
    for name, case in cases.items():
        inputs, results = case.data_sets[0]
        kind = "plain" if all(is_plain(as_array(value)) for value in (*inputs, *results)) else "other"
        proto, shapes = prepared(case, cases.get(name.partition("_expanded")[0], case), with_settings)
        try:
            graph = hmsched.load(proto, input_shapes=shapes)
        except hmsched.Error:
            found[f"{kind} refused"].append(name)
            continue
        pairs = [(graph.tensor(value.name), result) for value, result in zip(proto.graph.output, results, strict=False)]
        found[f"{kind} sized" if all(fits(*pair) for pair in pairs) else "wrong"].append(name)
    return found


def test_no_size_is_wrong_and_nearly_all_numeric_cases_are_sized(cases):
    outcomes = outcomes_of(cases, with_settings=True)
    print({outcome: len(names) for outcome, names in outcomes.items()}, *outcomes["plain refused"], sep="\n")
    sized, refused = len(outcomes["plain sized"]), len(outcomes["plain refused"])
    assert outcomes["wrong"] == []
    assert sized / (sized + refused) >= 0.97


def test_a_setting_that_only_a_run_gives_is_never_guessed(cases):
    assert outcomes_of(cases, with_settings=False)["wrong"] == []
