"""The sizes of ai.onnx.ml's operators, against ONNX Runtime."""

import numpy as np
import pytest

import hmsched

from support import model, run_onnx

TREE = """nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[0,0,0], nodes_values=[0.5,0.0,0.0],
    nodes_modes=["BRANCH_LEQ","LEAF","LEAF"], nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0]"""
CLASSES = TREE + ", class_treeids=[0,0], class_nodeids=[1,2], class_ids=[0,0], class_weights=[0.2,0.9]"
TARGETS = TREE + ", target_treeids=[0,0], target_nodeids=[1,2], target_ids=[0,0], target_weights=[0.2,0.9]"
ENSEMBLE = """n_targets=3, tree_roots=[0], nodes_featureids=[0], nodes_splits=float[1] {0.5}, nodes_modes=uint8[1] {0},
    nodes_truenodeids=[0], nodes_trueleafs=[1], nodes_falsenodeids=[1], nodes_falseleafs=[1],
    leaf_targetids=[0,2], leaf_weights=float[2] {1,2}"""


def floats(count):
    return str([0.5] * count)


def svm(classes, vectors=True, probabilities=False):
    pairs = classes * (classes - 1) // 2
    text = f"classlabels_ints={list(range(classes))}, kernel_params=[1.0,0.0,1.0], rho={floats(pairs)}"
    if vectors:
        text += f", vectors_per_class={[1] * classes}, support_vectors={floats(2 * classes)}"
    if probabilities:
        text += f", prob_a={floats(pairs)}, prob_b={floats(pairs)}"
    return f"y, z = SVMClassifier <{text}, coefficients={floats(classes * (classes - 1 if vectors else 2))}> (x)"


NODES = [
    (1, f"y, z = TreeEnsembleClassifier <{CLASSES}, classlabels_int64s=[0,1]> (x)"),
    (3, f"y, z = TreeEnsembleClassifier <{CLASSES}, classlabels_int64s=[4,5,6]> (x)"),
    (1, f"y = TreeEnsembleRegressor <{TARGETS}, n_targets=1> (x)"),
    (3, f"y = TreeEnsembleRegressor <{TARGETS}, n_targets=4> (x)"),
    (5, f"y = TreeEnsemble <{ENSEMBLE}> (x)"),
    (1, f"y, z = LinearClassifier <coefficients={floats(2)}, intercepts={floats(1)}, classlabels_ints=[0,1]> (x)"),
    (1, f"y, z = LinearClassifier <coefficients={floats(6)}, intercepts={floats(3)}, classlabels_ints=[0,1,2]> (x)"),
    *((1, svm(classes, *kind)) for classes in (2, 3, 5) for kind in [(True, False), (True, True), (False, False)]),
    (1, f"y = LinearRegressor <coefficients={floats(6)}, intercepts={floats(3)}, targets=3> (x)"),
    (1, f"y = SVMRegressor <coefficients={floats(2)}, rho=[0.0], kernel_params={floats(3)}> (x)"),
    (1, "y = ArrayFeatureExtractor(x, columns)"),
    (1, "y = FeatureVectorizer <inputdimensions=[2,3]> (x, x)"),
    (1, "y = OneHotEncoder <cats_int64s=[1,2,3]> (x)"),
    (2, "y = LabelEncoder <keys_floats=[1.0], values_int64s=[7]> (x)"),
    (4, "y = LabelEncoder <keys_floats=[1.0], values_floats=[7.0]> (x)"),
    (1, "y = Binarizer(x)"),
]


def classical(version, node, shape):
    outputs, call = node.split(" = ", 1)
    body = f"<int64[3] columns = {{1, 0, 1}}> {{ {outputs} = ai.onnx.ml.{call} }}"
    proto = model(f"(float{list(shape)} x) => ({outputs}) {body}")
    proto.opset_import.add(domain="ai.onnx.ml", version=version)
    return proto


@pytest.mark.parametrize(("version", "node"), NODES, ids=range(len(NODES)))
@pytest.mark.parametrize("shape", [(1, 2), (7, 2), (2,)])
def test_the_sizes_are_onnx_runtimes(version, node, shape):
    if shape == (2,) and ("TreeEnsemble" in node and version > 1):
        shape = (2, 2)  # ONNX's inference wants a matrix there
    proto = classical(version, node, shape)
    graph = hmsched.load(proto)
    for name, value in run_onnx(proto, {"x": np.ones(shape, "f")}).items():
        tensor = graph.tensors[name]
        assert (tensor.shape, tensor.dtype, tensor.bounded) == (value.shape, value.dtype.name, False)
    assert hmsched.verify(proto).passed


def test_labels_that_are_text_are_refused_with_the_cure():
    node = f'y, z = TreeEnsembleClassifier <{CLASSES}, classlabels_strings=["cat","dog"]> (x)'
    with pytest.raises(hmsched.Error, match="'y' holds strings"):
        hmsched.load(classical(1, node, (1, 2)))
