"""The forms that a model file takes, broken files, and weights stored beside the model."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import hmsched

from support import ROOT, model

SMALL = "(float[2,3] x) => (float[4,3] y) { a = Relu(x)  y = Concat <axis=0> (a, x) }"


def sizes(source):
    return {name: tensor.bytes for name, tensor in hmsched.load(source).tensors.items()}


@pytest.mark.parametrize("form", ["protobuf", "json", "textproto", "onnxtxt"])
@pytest.mark.filterwarnings("ignore:.*experimental")
def test_the_content_and_not_the_suffix_decides_the_form(form, tmp_path):
    onnx.save(model(SMALL), tmp_path / "MODEL.ONNX", format=form)
    assert sizes(tmp_path / "MODEL.ONNX") == {"x": 24, "a": 24, "y": 48}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><p>ir_version 8</p>", "HTML"),
        (b"PK\x03\x04....", "zip archive"),
        (b'{"hidden_size": 768}', "JSON, but not an ONNX model"),
        (b'\x10\0\0\0\0\0\0\0{"weight": {}}', "safetensors"),
        (b"<ir_version: 10> g (float[", "does not parse"),
        (model(SMALL).SerializeToString()[:40], "cut short"),
    ],
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(data, words, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(data)
    with pytest.raises(hmsched.Error, match=f"^bad.onnx: .*{words}"):
        hmsched.load(tmp_path / "bad.onnx")


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(hmsched.Error, match="no such file"):
        hmsched.load(tmp_path / "net.onnx")
    onnx.save(model(SMALL), tmp_path / "net.onnx")
    with pytest.raises(hmsched.Error, match=r"is a folder.*net\.onnx"):
        hmsched.load(tmp_path)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("a = Add(x, y)  y = Relu(a)", "cycle"),
        ("y = Add(x, lost)", "reads 'lost'"),
        ("y = Relu(x)  y = Neg(x)", "'y' is made twice"),
        ("y = Concat(x, x)", "'axis' is missing"),
        ("y = Flatten <axis=0.5> (x)", "'axis' is not of the type INT"),
        ("y = Add(x)", "does not take 1 inputs"),
        ("a = Concat <axis=0> (x, x)  y = Add(a, x)", "4 and 2 do not broadcast"),
        ("y = Gelu(x)", "Gelu is newer than the model's opset 18"),
        ("y = Cast <to=8> (x)", "'y' holds strings"),
    ],
)
def test_a_faulty_graph_is_refused_with_its_fault(nodes, words):
    with pytest.raises(hmsched.Error, match=words):
        hmsched.load(model(f"(float[2] x) => (y) {{ {nodes} }}"))


def test_an_opset_newer_than_the_onnx_package_is_refused():
    with pytest.raises(hmsched.Error, match="pip install -U onnx"):
        hmsched.load(model(SMALL, opset=999))


def test_unsorted_nodes_are_sorted_stably():
    graph = hmsched.load(model("(float[2] x) => (y) { y = Add(a, b)  b = Neg(x)  a = Relu(x) }"))
    assert [(node.op, node.position) for node in graph.nodes] == [("Neg", 1), ("Relu", 2), ("Add", 0)]


def test_any_text_is_a_name():
    name = '=/"q"\\\n<输出>:0'
    proto = model("(float[2] x) => (y) { y = Relu(x) }")
    proto.graph.node[0].output[0] = proto.graph.output[0].name = name
    assert sizes(proto) == {"x": 8, name: 8}


def test_functions_are_inlined_at_each_shape_with_their_defaults():
    graph = hmsched.load(
        model("""(float[2,3] x) => (y) { a = custom.Twice(x)  y = custom.Twice <axis=0> (a) }
        <domain: "custom", opset_import: ["" : 18]>
        Twice <axis: int = 1> (v) => (u) { a = Neg(v)  u = Concat <axis: int = @axis> (a, v) }""")
    )
    assert (graph.tensors["a"].shape, graph.tensors["y"].shape, len(graph.nodes)) == ((2, 6), (4, 6), 4)


def test_a_sparse_weight_has_its_dense_shape_and_its_stored_bytes():
    proto = model("(float[2,6] x) => (y) { y = MatMul(x, w) }")
    parts = numpy_helper.from_array(np.ones(2, "f"), "w"), numpy_helper.from_array(np.array([0, 7], np.int64))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [6, 20]))
    graph = hmsched.load(proto)
    assert (graph.tensors["y"].shape, graph.constant_bytes) == ((2, 20), 24)


def external(name, dtype, shape, location):
    tensor = onnx.TensorProto(name=name, data_type=dtype, dims=shape, data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location)
    return tensor


def tiling_model(path, location):
    """A model whose output's size is set by a number in another file."""
    proto = model("(float[2] x) => (y) { y = Tile(x, repeats) }")
    proto.graph.initializer.append(external("repeats", onnx.TensorProto.INT64, [1], location))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(proto.SerializeToString())
    return path


FIVE = (5).to_bytes(8, "little")


def test_a_setting_is_read_from_the_file_beside_the_model(tmp_path):
    path = tiling_model(tmp_path / "m.onnx", "m.data")
    with pytest.raises(hmsched.Error, match=r"'m\.data', which is missing"):
        hmsched.load(path)
    (tmp_path / "m.data").write_bytes(FIVE[:4])
    with pytest.raises(hmsched.Error, match="ends before"):
        hmsched.load(path)
    (tmp_path / "m.data").write_bytes(FIVE)
    assert sizes(path)["y"] == 40


@pytest.mark.parametrize("location", ["../other", "{outside}", "link"])
def test_no_file_outside_the_models_folder_is_read(location, tmp_path):
    (tmp_path / "other").write_bytes(FIVE)
    path = tiling_model(tmp_path / "model" / "m.onnx", location.format(outside=tmp_path / "other"))
    (path.parent / "link").symlink_to(tmp_path / "other")
    with pytest.raises(hmsched.Error, match="outside the model's folder"):
        hmsched.load(path)


def test_the_links_of_a_hugging_face_cache_are_followed(tmp_path):
    folder = tmp_path / "snapshots" / "revision" / "onnx"
    folder.mkdir(parents=True)
    (folder / "m.onnx").symlink_to(tiling_model(tmp_path / "blobs" / "aa", "m.data"))
    (tmp_path / "blobs" / "bb").write_bytes(FIVE)
    (folder / "m.data").symlink_to("../../../blobs/bb")
    assert sizes(folder / "m.onnx")["y"] == 40
    with pytest.raises(hmsched.Error, match="outside the model's folder"):
        hmsched.load(tiling_model(folder / "direct.onnx", "../../../blobs/bb"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_ten_gigabytes_of_external_weights_load_in_little_memory_and_without_the_reference_kernels(tmp_path):
    proto = model("(float[1,50000] x) => (y) { t = Transpose(w)  y = MatMul(x, t) }")
    proto.graph.initializer.append(external("w", onnx.TensorProto.FLOAT, [50_000, 50_000], "m.data"))
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    with (tmp_path / "m.data").open("wb") as file:
        file.truncate(10**10)  # sparse, so it takes no disk
    script = """import hmsched, sys
print(hmsched.load(sys.argv[1]).constant_bytes, int("onnx.reference" in sys.modules))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.onnx"], cwd=ROOT)
    (tmp_path / "m.data").unlink()
    weights, imported_reference, peak_kib = map(int, output.split())
    print(peak_kib, "KiB")
    assert (weights, imported_reference) == (10**10, 0)
    assert peak_kib * 1024 < 400e6
