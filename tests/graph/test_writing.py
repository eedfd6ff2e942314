"""A graph that is written back computes what its file did, and keeps what hmsched does not understand."""

import numpy as np
import pytest
import tflite
from rewrite.fit_support import candidates_of, profile_of, tflite_chain, tiled, written

import hmsched
from hmsched.graph.edit import Editor
from hmsched.graph.tflite.parsing import parse_model
from hmsched.graph.window import Span
from hmsched.graph.writing import dialect_of

from support import SHARED, model, needs_shared, run_onnx
from tflite_files import Net, build, streaming


def test_an_unknown_onnx_operator_is_written_as_it_was_read():
    source = model("""(float[4] x) => (float[4] y) <float[4] a> {
        a = custom.Thing<table=float[2] {1, 2}, words=["a", "b"]>(x)  y = Relu(a) }""")
    source.graph.node[0].doc_string = "why"
    source.metadata_props.add(key="author", value="someone")
    assert written(hmsched.load(source)) == source


def test_an_output_that_is_left_out_stays_left_out():
    source = model("(float[2,1,3] x, float[1,4,3] w, float[1,4,4] r) => (y) { , y = RNN<hidden_size=4>(x, w, r) }")
    assert list(written(hmsched.load(source)).graph.node[0].output) == ["", "y"]


def test_a_piece_of_a_weight_is_read_only_when_asked_for():
    source = model("(float[2,2] x) => (float[2,2] y) <float[2,2] w = {1, 2, 3, 4}> { y = Add(x, w) }")
    graph = hmsched.load(source)
    editor = Editor(graph, dialect_of(graph))
    row = editor.slice("w", (Span(1, 2), Span(0, 2)))
    editor.copy_node(graph.nodes[0], ["x", row], graph.tensors["y"])
    edited = editor.finish()
    assert edited.array(row).tolist() == [[3, 4]]
    assert run_onnx(written(edited), {"x": np.zeros((2, 2), "f")})["y"].tolist() == [[3, 4], [3, 4]]


def assert_same_tflite(data):
    result = written(hmsched.load(data))
    old, new = parse_model(data), parse_model(result)
    assert (new.subgraphs, new.metadata, new.offsets) == (old.subgraphs, old.metadata, old.offsets)
    for before, after, size in zip(old.buffer_starts, new.buffer_starts, old.buffer_bytes, strict=False):
        assert result[after : after + size] == data[before : before + size]
        assert not size or (after - before) % 64 == 0
    assert tflite.Model.GetRootAs(result).SignatureDefsLength() == tflite.Model.GetRootAs(data).SignatureDefsLength()


@pytest.mark.parametrize("outside", [False, True])
def test_a_tflite_file_keeps_its_subgraphs_metadata_and_the_alignment_of_its_weights(outside):
    assert_same_tflite(build(*streaming(), metadata={"labels": b"cat"}, signature=True, outside=outside))


def test_an_offline_plan_stays_only_while_the_operators_do():
    data = build(tflite_chain(), offsets=[-1] * len(tflite_chain().tensors))
    assert_same_tflite(data)
    profile = profile_of(data)
    result = tiled(profile, candidates_of(profile, 3, None, 1, 1, 2)[0])
    assert "OfflineMemoryAllocation" not in parse_model(result).metadata


def test_a_custom_operator_keeps_its_options_when_it_reads_another_tensor():
    net = Net()
    net.returning(net.op("SignalStacker", [net.op("NEG", [net.input((1, 8))])], num_channels=8))
    graph = hmsched.load(build(net))
    editor = Editor(graph, dialect_of(graph))
    editor.keep(graph.nodes[1], editor.repeat(graph.nodes[0], {}))
    stacker = hmsched.load(written(editor.finish())).nodes[1]
    assert (stacker.inputs, stacker.attributes) == (("t1_again.1",), {"num_channels": 8})


@needs_shared
def test_every_real_tflite_file_is_written_back_the_same():
    for path in sorted([*SHARED.glob("tflite/*.tflite"), *SHARED.glob("micro/*.tflite")]):
        assert_same_tflite(path.read_bytes())


@needs_shared
@pytest.mark.parametrize("name", ["if_captures_outer", "local_functions", "sparse_initializer", "unsorted_nodes"])
def test_an_unusual_onnx_file_gives_the_same_results_when_written_back(name):
    path = SHARED / "cases" / f"{name}.onnx"
    assert hmsched.verify(written(hmsched.load(path)), against=path)
