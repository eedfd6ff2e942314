"""Every row of the table of ONNX Runtime's own operators, against a real run."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import hmsched
from hmsched.graph.onnx import contrib

from support import ROOT, model, run_onnx

SCORES = helper.make_tensor_value_info("s", onnx.TensorProto.FLOAT, None)  # ONNX Runtime cannot infer their type


def f(*shape):
    return np.full(shape, 0.5, np.float32)


def u8(*shape):
    return np.ones(shape, np.uint8)


def i8(*shape):
    return np.ones(shape, np.int8)


def i32(*shape, fill=0):
    return np.full(shape, fill, np.int32)


def case(name, *inputs, outputs="y", stored=(), **attributes):
    """One node; `outputs` has a letter for each output and a dot for one left out, and `stored` lists constants."""
    kind = name if name in contrib.RULES or name == "LayerNormalization" else f"com.microsoft.{name}"
    domain, _, op = kind.rpartition(".")
    arrays = {f"in{index}": array for index, array in enumerate(inputs) if array is not None}
    weights = [numpy_helper.from_array(arrays.pop(f"in{index}"), f"in{index}") for index in stored]
    made = [letter.strip(".") for letter in outputs]
    reads = ["" if array is None else f"in{index}" for index, array in enumerate(inputs)]
    declared = [
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for key, array in arrays.items()
    ]
    results = [SCORES if letter == "s" else onnx.ValueInfoProto(name=letter) for letter in made if letter]
    node = helper.make_node(op, reads, made, domain=domain, **attributes)
    opsets = [helper.make_opsetid(*pair) for pair in {domain: 1, "": 14}.items()]
    proto = helper.make_model(helper.make_graph([node], "g", declared, results, weights), opset_imports=opsets)
    proto.ir_version = 10
    return pytest.param(kind, proto, arrays, id=name)


Q = (f(), u8())  # a scale and a zero point
NONE = (None,)
X = f(2, 3, 16)
IMAGE, BLOCKED = (2, 4, 7, 9), f(1, 16, 7, 9)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1]}
HEADS, GROUPS = {"num_heads": 2}, {"num_heads": 4, "kv_num_heads": 2}
TABLES = (f(20, 16), f(8, 16), f(2, 16), f(16), f(16))


def cached(past, total, tokens=1):
    """The inputs of GroupQueryAttention after its query, key and value."""
    cache = None if past is None else f(1, 2, past, 8)
    return f(1, tokens, 32), f(1, tokens, 16), f(1, tokens, 16), cache, cache, i32(1, fill=total - 1), i32(fill=total)


CASES = [
    case("Gelu", X),
    case("QuickGelu", X),
    case("BiasGelu", X, f(16)),
    case("FastGelu", X, f(16)),
    case("RotaryEmbedding", f(2, 3, 32), np.zeros((2, 3), np.int64), f(8, 8), f(8, 8)),
    case("RotaryEmbedding", f(2, 2, 3, 16), np.zeros((2, 3), np.int64), f(8, 8), f(8, 8)),
    case("MoE", X, f(6, 4), f(4, 64, 16), None, f(4, 16, 32), k=2, activation_type="swiglu", swiglu_fusion=1),
    case(
        "QMoE",
        *(X, f(6, 4), u8(4, 64, 8), f(4, 64), None, u8(4, 16, 16), f(4, 16)),
        k=2,
        activation_type="swiglu",
        swiglu_fusion=1,
    ),
    case("QLinearLeakyRelu", u8(2, 5), *Q, *Q),
    case("QLinearSigmoid", i8(2, 5), f(), i8(), f(), i8()),
    case("QLinearSoftmax", u8(2, 5), *Q, *Q, opset=13, stored=[1]),
    case("QLinearAdd", u8(1, 5), *Q, u8(3, 2, 1), *Q, *Q),
    case("QLinearMul", u8(5), *Q, u8(3, 5), *Q, *Q),
    case("QLinearWhere", np.ones((4, 1, 1), bool), u8(3, 1), *Q, u8(5), *Q, *Q),
    case("QLinearConcat", *Q, u8(2, 3), *Q, u8(2, 4), *Q, axis=-1),
    case("QuantizeLinear", X, f(), np.array(0, np.int16)),
    case("QuantizeLinear", X, f()),
    case("DequantizeLinear", u8(2, 3), f(3), u8(3), axis=1),
    case("GatherBlockQuantized", u8(10, 16), i32(2, 3), f(10, 2), block_size=16),
    case("GatherBlockQuantized", u8(10, 32), i32(3), f(10, 2), block_size=16, bits=8),
    case(
        "DynamicQuantizeLSTM",
        *(f(5, 3, 6), u8(2, 6, 16), u8(2, 4, 16), *NONE * 5, f(2), u8(2), f(2), u8(2)),
        outputs="yhc",
        hidden_size=4,
        direction="bidirectional",
    ),
    case("FusedGemm", f(3, 2), f(5, 3), f(5), transA=1, transB=1, activation="Relu"),
    case("FusedMatMul", f(7, 3, 2), f(5, 3), transA=1, transB=1),
    case("FusedMatMul", f(3), f(2, 3, 5), transA=1),
    case("FusedMatMul", f(2, 6, 7, 3), f(3, 6, 7, 5), transBatchA=1, transBatchB=1),
    case("FusedMatMul", f(3, 7, 2), f(5, 7, 3), transBatchA=1, transBatchB=1, transA=1, transB=1),
    case("TransposeMatMul", f(7, 2, 3), f(5, 3), transB=1),
    case("DynamicQuantizeMatMul", X, u8(16, 5), *Q),
    case("MatMulIntegerToFloat", u8(2, 3, 4), i8(4, 5), f(), f()),
    case("MatMulInteger16", np.ones((2, 3), np.int16), np.ones((3, 4), np.int16)),
    case("QGemm", u8(2, 3), *Q, u8(5, 3), *Q, i32(5), *Q, transB=1),
    case("QGemm", u8(3, 2), *Q, u8(3, 5), *Q, transA=1),
    case("MatMulNBits", X, u8(5, 1, 8), f(5), K=16, N=5, bits=4, block_size=16),
    case("MatMulBnb4", X, u8(48), f(6), K=16, N=6, block_size=16, quant_type=1),
    case("FusedConv", f(*IMAGE), f(6, 2, 3, 2), group=2, activation="Relu", **WINDOW),
    case("QLinearConv", u8(*IMAGE), *Q, u8(6, 9, 3, 2), *Q, *Q, channels_last=1, **WINDOW),
    case("QLinearConv", u8(*IMAGE), *Q, u8(6, 4, 3, 2), *Q, *Q, **WINDOW),
    case("QLinearAveragePool", u8(*IMAGE), *Q, *Q, ceil_mode=1, **WINDOW),
    case("QLinearAveragePool", u8(*IMAGE), *Q, *Q, channels_last=1, **WINDOW),
    case("QLinearGlobalAveragePool", u8(*IMAGE), *Q, *Q),
    case("QLinearGlobalAveragePool", u8(*IMAGE), *Q, *Q, channels_last=1),
    case("NhwcMaxPool", u8(*IMAGE), **WINDOW),
    case("nchwc.Conv", BLOCKED, f(32, 16, 3, 2), **WINDOW),
    case("nchwc.AveragePool", BLOCKED, **WINDOW),
    case("nchwc.MaxPool", BLOCKED, **WINDOW),
    case("nchwc.GlobalAveragePool", BLOCKED),
    case("nchwc.GlobalMaxPool", BLOCKED),
    case("nchwc.ReorderInput", f(1, 12, 3, 5)),
    case("nchwc.ReorderInput", f(1, 3, 5, 20), channels_last=1),
    case("nchwc.ReorderOutput", BLOCKED, channels=10),
    case("nchwc.ReorderOutput", BLOCKED, channels=10, channels_last=1),
    case("nchwc.Upsample", BLOCKED, scales=[1, 1, 2, 3]),
    case("LayerNormalization", X, f(16), f(16), outputs="ymd"),
    case("SimplifiedLayerNormalization", X, f(3, 16), outputs="yd", axis=1),
    case("SkipLayerNormalization", X, f(3, 16), f(16), f(16), outputs="y..s"),
    case("SkipLayerNormalization", X, X, f(16), outputs="ymds"),
    case("SkipSimplifiedLayerNormalization", X, X, f(16), outputs="y..s"),
    case("EmbedLayerNormalization", i32(2, 3), i32(2, 3), *TABLES, i32(2, 3, fill=1), outputs="yms"),
    case(
        "QEmbedLayerNormalization",
        *(i32(2, 3), i32(2, 3), *(table.astype(np.uint8) for table in TABLES), i32(2, 3), *[f()] * 5, *[u8()] * 5),
        outputs="ym",
    ),
    case("Attention", X, f(16, 24), f(24), outputs="yp", **HEADS),
    case("Attention", X, f(16, 28), f(28), qkv_hidden_sizes=[8, 8, 12], **HEADS),
    case("Attention", X, f(16, 24), f(24), None, f(2, 2, 2, 5, 4), outputs="yp", **HEADS),
    case("QAttention", u8(2, 3, 16), u8(16, 24), f(24), f(), f(), *NONE * 3, f(2, 2, 2, 5, 4), outputs="yp", **HEADS),
    case("MultiHeadAttention", X, f(2, 5, 16), f(2, 5, 12), outputs="ykvs", **HEADS),
    case("MultiHeadAttention", X, f(2, 2, 5, 8), f(2, 2, 5, 8), **HEADS),
    case("MultiHeadAttention", X, X, X, *NONE * 3, f(2, 2, 5, 8), f(2, 2, 5, 8), outputs="ykvs", **HEADS),
    case(
        "MultiHeadAttention",
        *(*[f(2, 1, 16)] * 3, *NONE * 3, f(2, 2, 9, 8), f(2, 2, 9, 8), i32(1, fill=4), i32(2, 1, 9)),
        outputs="ykv",
        **HEADS,
    ),
    case(
        "DecoderMaskedMultiHeadAttention",
        *(*[f(2, 1, 16)] * 3, None, None, f(2, 2, 9, 8), f(2, 2, 9, 8), i32(1, fill=4)),
        outputs="ykvs",
        past_present_share_buffer=1,
        output_qk=1,
        **HEADS,
    ),
    case("DecoderMaskedMultiHeadAttention", f(2, 1, 16), f(2, 2, 5, 8), f(2, 2, 5, 8), **HEADS),
    case("GroupQueryAttention", *cached(None, 3, tokens=3), outputs="ykv", stored=[6], **GROUPS),
    case("GroupQueryAttention", *cached(5, 6), outputs="ykvs", stored=[6], qk_output=1, **GROUPS),
    case("GroupQueryAttention", *cached(20, 6), outputs="ykv", stored=[6], **GROUPS),
    case("GroupQueryAttention", f(1, 1, 64), None, None, *cached(5, 6)[3:], outputs="ykv", stored=[6], **GROUPS),
    case(
        "GroupQueryAttention",
        *cached(4, 9),
        outputs="ykv",
        sliding_window_cache=1,
        local_window_size=4,
        **GROUPS,
    ),
]


@pytest.mark.parametrize(("kind", "proto", "feeds"), CASES)
def test_a_row_gives_the_shapes_and_types_of_a_real_run(kind, proto, feeds):
    try:
        results = run_onnx(proto, feeds)
    except Exception as error:
        if "nchwc" in kind and "not a registered" in str(error):
            pytest.skip("ONNX Runtime has no blocked layout on this processor")
        raise
    graph = hmsched.load(proto)
    for name, array in results.items():
        tensor = graph.tensors[name]
        assert (tensor.dtype, len(tensor.shape)) == (array.dtype.name, array.ndim)
        assert np.all(np.greater_equal(tensor.shape, array.shape)) if tensor.bounded else tensor.shape == array.shape


def test_every_row_has_a_real_run():
    assert contrib.RULES.keys() <= {param.values[0] for param in CASES}


def test_a_cache_whose_length_is_an_input_needs_one_bound_for_all_layers():
    layers = model("""(float[1,1,64] x, float[1,2,5,8] past, int32[1] used, int32 total) => (y, z) {
        y, k0, v0 = com.microsoft.GroupQueryAttention <num_heads=4, kv_num_heads=2> (x, , , past, past, used, total)
        z, k1, v1 = com.microsoft.GroupQueryAttention <num_heads=4, kv_num_heads=2> (x, , , past, past, used, total)
    }""")
    with pytest.raises(hmsched.Error, match=r"--max-shape k0=1x2xNx8$"):
        hmsched.load(layers)
    assert hmsched.load(layers, max_shapes={"k0": "1x2x6x8"}).tensors["v1"].shape == (1, 2, 6, 8)


@pytest.mark.parametrize("name", ["mobilenet_v2", "darts"])
def test_a_model_saved_by_the_graph_optimiser_has_its_real_sizes(name, tmp_path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "optimised.onnx"), 4
    onnxruntime.InferenceSession(ROOT / "models" / f"{name}.onnx", options)
    proto = onnx.load(tmp_path / "optimised.onnx")
    graph = hmsched.load(proto)
    proto.graph.output.extend(onnx.ValueInfoProto(name=key) for key in graph.makers if key not in graph.outputs)
    real = run_onnx(proto, {key: f(*graph.tensors[key].shape) for key in graph.inputs})
    assert any(node.domain for node in graph.nodes)
    for key, array in real.items():
        tensor = graph.tensors[key]
        assert tensor.bytes >= array.nbytes if tensor.bounded else tensor.shape == array.shape
