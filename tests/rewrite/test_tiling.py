"""Whatever cascade is written, the model computes what it did."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from rewrite.fit_support import (
    CHAIN,
    assert_same_results,
    candidates_of,
    feeds_for,
    filled,
    profile_of,
    random_candidate,
    tiled,
    written,
)

import hmsched
from hmsched.graph.specs import multiplications
from hmsched.rewrite.tiling.rules import SUMMED

from support import model, run_onnx


class Net:
    """A random network that grows a layer at a time; the reader tells each new shape."""

    def __init__(self, seed):
        self.rng, self.values = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.rng.choice([9, 10, 11, 13, 18, 19, 22])
        self.rank = self.rng.choice([1, 2, 2, 3])
        sides = [self.rng.randint(5, 30 // self.rank) for _ in range(self.rank)]
        self.shapes = {"x": (self.rng.choice([1, 1, 3]), self.rng.choice([2, 4, 6]), *sides)}
        self.nodes, self.weights = [], []

    def model(self, outputs):
        given = [helper.make_tensor_value_info("x", 1, self.shapes["x"])]
        results = [helper.make_tensor_value_info(name, 1, self.shapes.get(name)) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", given, results, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def constant(self, values, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.array(values, dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        return self.constant(self.values.normal(0, 0.4, shape), np.float32)

    def add(self, op, *inputs, **attributes):
        """The new tensor, or the first input again if the layer would leave nothing or too much."""
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        try:
            shape = hmsched.load(self.model([name])).tensors[name].shape
        except hmsched.Error:
            shape = (0,)
        if not 0 < np.prod(shape) < 30_000:
            self.nodes.pop()
            return inputs[0]
        self.shapes[name] = shape
        return name

    def each(self, low, high):
        return [self.rng.randint(low, high) for _ in range(self.rank)]

    def window(self, x, dilates=True):
        kernel, strides = self.each(1, 4), self.each(1, self.rng.randint(1, 3))
        mode = self.rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID", None, None, None])
        found = {"kernel_shape": kernel, "strides": strides}
        if mode and mode != "VALID":
            return {**found, "strides": list(map(min, strides, kernel)), "auto_pad": mode}
        found |= {"dilations": self.each(1, 2)} if dilates else {}
        if mode:
            return {**found, "auto_pad": mode}
        return {**found, "pads": [self.rng.randrange(size) for size in kernel * 2]}

    def groups(self, x):
        channels = self.shapes[x][1]
        count = self.rng.choice([1, 1, channels, 2 - channels % 2])
        return channels, count, self.rng.randint(1, 2 if count > 1 else 6)

    def conv(self, x):
        (channels, groups, filters), window = self.groups(x), self.window(x)
        weight = self.weight(groups * filters, channels // groups, *window["kernel_shape"])
        return self.add("Conv", x, weight, self.weight(groups * filters), group=groups, **window)

    def transposed(self, x):
        (channels, groups, filters), window = self.groups(x), self.window(x)
        if "pads" in window:
            window["output_padding"] = [self.rng.randrange(stride) for stride in window["strides"]]
        weight = self.weight(channels, filters, *window["kernel_shape"])
        return self.add("ConvTranspose", x, weight, self.weight(groups * filters), group=groups, **window)

    def pool(self, x):
        op = self.rng.choice(["MaxPool", "AveragePool"])
        window = self.window(x, dilates=op == "AveragePool" and self.opset >= 19)
        if op == "MaxPool" and self.opset >= 10 and "auto_pad" not in window and self.rng.random() < 0.3:
            window |= {"dilations": self.each(1, 2), "pads": [0] * 2 * self.rank}
        window |= {"ceil_mode": self.rng.randint(0, 1)} if self.opset >= 10 and "pads" in window else {}
        window |= {"count_include_pad": self.rng.randint(0, 1)} if op == "AveragePool" else {}
        reaches = zip(window["kernel_shape"], window.get("dilations", [1] * self.rank), self.shapes[x][2:], strict=True)
        return self.add(op, x, **window) if all((k - 1) * d < size for k, d, size in reaches) else x

    def pad(self, x):
        mode = self.rng.choice(["constant", "reflect", "edge"] + ["wrap"] * (self.opset >= 19))
        low, high = -(mode == "constant"), min(4, min(self.shapes[x][2:]) - 1)
        pads = [0, 0, *self.each(low * (high > 1), high), 0, 0, *self.each(low * (high > 1), high)]
        if self.opset < 11:
            return self.add("Pad", x, pads=pads, mode=mode, value=1.5)
        return self.add("Pad", x, self.constant(pads), self.constant(1.5, np.float32), mode=mode)

    def resize(self, x):
        scales = [1, 1, *self.each(1, 3)]
        mode = (
            self.rng.choice(["nearest", "nearest", "linear"] + ["cubic"] * (self.opset > 10))
            if self.rank == 2
            else "nearest"
        )
        if self.opset < 11:
            return self.add("Resize" if self.opset == 10 else "Upsample", x, self.constant(scales, "f"), mode=mode)
        placing = self.rng.choice(["half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners"])
        rounding = self.rng.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
        nothing, sizes = self.constant([], "f"), self.constant(np.multiply(scales, self.shapes[x]))
        amounts = self.rng.choice([(self.constant(scales, "f"),), (nothing if self.opset < 13 else "", sizes)])
        return self.add(
            "Resize", x, nothing, *amounts, mode=mode, coordinate_transformation_mode=placing, nearest_mode=rounding
        )

    def slice(self, x):
        starts, ends = self.each(0, 2), [self.rng.choice([-1, -2, 10**9]) for _ in range(self.rank)]
        axes, steps = list(range(2, 2 + self.rank)), self.each(1, 3)
        if self.opset < 10:
            return self.add("Slice", x, starts=starts, ends=ends, axes=axes)
        if self.rng.random() < 0.2:
            starts[0], ends[0], steps[0] = -1, -(10**9), -1
        return self.add("Slice", x, *map(self.constant, (starts, ends, axes, steps)))

    def branch(self, x):
        channels, kernel = self.shapes[x][1], self.each(1, 4)
        before = [self.rng.randrange(size) for size in kernel]
        pads = before + [size - 1 - own for size, own in zip(kernel, before, strict=True)]
        y = self.add("Conv", self.add("Relu", x), self.weight(channels, channels, *kernel), pads=pads)
        if self.rng.random() < 0.5:
            return self.add("Concat", x, y, x, axis=self.rng.randint(1, 2))
        return self.add(self.rng.choice(["Add", "Mul", "Max"]), y, x)

    def scale(self, x):
        return self.add("Mul", x, self.weight(*(self.rng.choice([1, size]) for size in self.shapes[x][1:])))

    def grown(self):
        layers = [self.conv, self.conv, self.transposed, self.pool, self.pad, self.resize, self.slice, self.branch]
        x = "x"
        while len(self.nodes) < 2 or self.rng.random() < 0.6:
            x = self.rng.choice([*layers, self.scale])(x)
        return self.model([name for name in list(self.shapes)[1:] if name == x or self.rng.random() < 0.1])


def assert_shapes_are_inferred_right(source, about=None):
    """ONNX Runtime hands buffers on by the shapes that ONNX infers, so a wrong one can fail a run."""
    tensors = hmsched.load(source).tensors
    for value in onnx.shape_inference.infer_shapes(source, strict_mode=True).graph.value_info:
        dims = value.type.tensor_type.shape.dim
        if value.name in tensors and dims and all(dim.HasField("dim_value") for dim in dims):
            assert tuple(dim.dim_value for dim in dims) == tensors[value.name].shape, about


@pytest.mark.parametrize("batch", range(4))
def test_random_windows_and_paddings_give_the_untiled_result(batch):
    for seed in range(batch * 25, batch * 25 + 25):
        net = Net(seed)
        source = net.grown()
        profile = profile_of(source)
        feeds = feeds_for(profile.graph)
        expected = run_onnx(source, feeds)
        for _ in range(3):
            if candidate := random_candidate(profile, net.rng):
                result = tiled(profile, candidate)
                onnx.checker.check_model(result)
                assert_shapes_are_inferred_right(result, (seed, candidate))
                assert_same_results(run_onnx(result, feeds), expected, (seed, candidate))


@pytest.mark.parametrize(
    "attributes",
    [
        "kernel_shape=[2,2], strides=[3,3], pads=[1,1,1,1]",  # rounding up adds nothing on either axis
        "kernel_shape=[2,2], strides=[3,2], pads=[1,0,1,0]",  # one axis needs it
        "kernel_shape=[1,2], strides=[3,2]",  # and the other leaves its last place unread
    ],
)
@pytest.mark.parametrize("op", ["MaxPool <", "AveragePool <", "AveragePool <count_include_pad=1,"])
def test_a_pool_whose_last_window_is_empty_is_restated_so_that_onnx_infers_its_true_shape(op, attributes):
    source = model(f"(float[1,2,5,5] x) => (float[1,2,h,w] y) {{ a = {op} ceil_mode=1, {attributes}>(x)  y = Neg(a) }}")
    with pytest.raises(AssertionError):
        assert_shapes_are_inferred_right(source)
    profile = profile_of(source)
    feeds = feeds_for(profile.graph)
    assert_shapes_are_inferred_right(written(profile.graph))
    assert_same_results(run_onnx(written(profile.graph), feeds), run_onnx(source, feeds))


OPERATORS = {
    "attention": """(float[2,6,8] x, float[8,24] w, float[8,8] wo, float[2,1,1,6] mask) => (float[2,6,8] y)
        <int64[4] s = {2,6,4,2}, int64[3] t = {2,6,8}> {
        all = MatMul(x, w)  q, k, v = Split<axis=2, num_outputs=3>(all)
        q4 = Reshape(q, s)  k4 = Reshape(k, s)  v4 = Reshape(v, s)
        qt = Transpose<perm=[0,2,1,3]>(q4)  kt = Transpose<perm=[0,2,3,1]>(k4)  vt = Transpose<perm=[0,2,1,3]>(v4)
        a = MatMul(qt, kt)  m = Add(a, mask)  p = Softmax(m)  o = MatMul(p, vt)
        ot = Transpose<perm=[0,2,1,3]>(o)  o3 = Reshape(ot, t)  y = MatMul(o3, wo) }""",
    "fused attention": """(float[2,4,6,3] q, float[2,4,6,3] k, float[2,1,6,3] s, float[4,6,6] m, float[2,6,6] r)
        => (float[2,4,6,3] y, float[2,6,6] z) {
        a = Attention(q, k, k, m)  b = Attention<is_causal=1>(a, s, s)  y = Attention(b, a, k)
        z = Attention<q_num_heads=2, kv_num_heads=2>(r, r, r) }""",
    "norms": """(float[2,4,5,6] x, float[4] w, float[4] wp, float[5,6] wl) => (float[2,4,5,6] y) {
        a = BatchNormalization(x, w, w, w, wp)  b = InstanceNormalization(a, w, w)  c = LRN<size=3>(b)
        d = LayerNormalization<axis=2>(c, wl, wl)  e = LogSoftmax<axis=1>(d)  y = LpNormalization<axis=2>(e) }""",
    "gemm": """(float[6,4] x, float[5,6] w, float[5] wb, float[5,3] wv, float[4,1] wc) => (float[4,3] y) {
        a = Gemm<transA=1, transB=1, alpha=0.5, beta=2.0>(x, w, wb)  y = Gemm(a, wv, wc) }""",
    "reductions": """(float[2,4,6,3] x, float[3] w) => (int64[2] y, float[2,4,1,1] g) <int64[1] two = {2}> {
        g = GlobalAveragePool(x)  e = Mul(x, g)  a = ReduceMean<keepdims=0>(e, two)  b = ReduceMax(a, two)
        c = Mul(b, w)  d = MatMul(c, w)  y = ArgMax<axis=1, keepdims=0>(d) }""",
    "reshapes": """(float[4,6,1,2] x) => (float[3,6,8] y) <int64[2] s = {6,8}, int64[3] t = {3,1,1}> {
        a = Squeeze(x)  b = Flatten<axis=2>(a)  c = Reshape(b, s)  d = Relu(c)  y = Expand(d, t) }""",
    "gather": """(int64[2,5] i, float[4,6] w, float[6,3] wv) => (float[2,3,2] y) <int64[2] j = {3,0}> {
        a = Gather(w, i)  b = Einsum<equation="btc,cd->bdt">(a, wv)  y = Gather<axis=2>(b, j) }""",
    "blocks": """(float[2,8,3,6] x) => (float[2,18,2,4] y) {
        a = DepthToSpace<blocksize=2>(x)  y = SpaceToDepth<blocksize=3>(a) }""",
    "one tensor twice": """(float[2,6,6] x) => (float[2,6,6] y) {
        a = Relu(x)  b = Mul(a, a)  c = MatMul(b, b)  t = Transpose<perm=[0,2,1]>(c)  y = Add(c, t) }""",
    "shape arithmetic": """(float[2,4,6] x, double[1] wd) => (float[2,4,6] y) {
        a = Relu(x)  s = Shape(a)  ones = ConstantOfShape<value=float[1] {1}>(s)  b = Add(a, ones)
        k = CastLike(wd, b)  c = Mul(b, k)  y = Reshape(c, s) }""",
    "qdq": """(float[1,4,7,6] x, int8[6,4,3,3] w, float[6] wps, float wp, uint8 wz) => (float[1,6,7,6] y) {
        q = QuantizeLinear(x, wp, wz)  d = DequantizeLinear(q, wp, wz)  f = DequantizeLinear<axis=0>(w, wps)
        c = Conv<pads=[1,1,1,1]>(d, f)  r = QuantizeLinear(c, wps)  y = DequantizeLinear(r, wps) }""",
    "qoperator": """(uint8[1,4,7,6] x, uint8[4,2,3,3] w, float[4] wps, uint8 wz, float wp, int32[4] wb, uint8[6,5] wm,
        float[5] wpm) => (uint8[1,4,7,5] y, int32[1,4,7,5] n) <float big = {8.0}> {
        c = QLinearConv<group=2, pads=[1,1,1,1]>(x, wp, wz, w, wps, wz, big, wz, wb)
        a = com.microsoft.QLinearAdd(c, wp, wz, x, wp, wz, wp, wz)
        n = MatMulInteger(a, wm, wz)  y = QLinearMatMul(a, wp, wz, wm, wp, wz, big, wz) }""",
}


@pytest.mark.parametrize("name", OPERATORS)
def test_every_axis_of_every_operator_can_be_cut(name):
    source = filled(OPERATORS[name], 23 if name == "fused attention" else 18)
    profile = profile_of(source)
    feeds = feeds_for(profile.graph)
    expected = run_onnx(source, feeds)
    assert all(stage.rule and stage.rule.axes for stage in profile.stages)
    for stop, stage in enumerate(profile.stages, 1):
        axes = list(stage.rule.axes)
        for axis, other in zip(axes, axes[1:] + axes[:1], strict=True):
            forms = [(axis, 2, None, 1), (None, 1, axis, 5), (axis, 2, other, 3)]
            for form in (form for form in forms if form[2] not in (SUMMED, form[0])):
                candidate = candidates_of(profile, stop, *form)[-1]
                assert_same_results(run_onnx(tiled(profile, candidate), feeds), expected, candidate)


def test_softmax_before_opset_13_is_not_cut_behind_its_axis():
    profile = profile_of(model("(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis=1>(x) }", 11))
    assert list(profile.stages[0].rule.axes) == [0]


@pytest.mark.parametrize(
    ("form", "repeats"), [((None, 1, 2, 8), False), ((SUMMED, 4, None, 1), False), ((3, 4, 2, 8), True)]
)
def test_only_spatial_bands_repeat_work_and_the_estimate_knows_the_price(form, repeats):
    profile = profile_of(filled(CHAIN))
    candidate = candidates_of(profile, 4, *form)[0]
    plan = hmsched.plan(tiled(profile, candidate), scheduler="file", allocator="greedy")
    extra = multiplications(plan.graph) - multiplications(profile.graph)
    assert extra == pytest.approx(candidate.extra_multiplications, abs=1)
    assert bool(candidate.extra_multiplications) == repeats
    assert plan.peak_bytes == pytest.approx(candidate.peak_bytes, rel=0.05)


def test_a_model_that_quantises_is_never_summed_in_another_order():
    assert all(SUMMED not in stage.rule.axes for stage in profile_of(filled(OPERATORS["qdq"])).stages)


def test_a_quantised_operator_keeps_its_quantisers_beside_it():
    profile = profile_of(filled(OPERATORS["qdq"]))
    for form in ((None, 1, 2, 3), (1, 2, 2, 3)):
        nodes = tiled(profile, candidates_of(profile, 4, *form)[0]).graph.node
        makers = {node.output[0]: node.op_type for node in nodes}
        convolutions = [node for node in nodes if node.op_type == "Conv"]
        assert len(convolutions) > 2
        for node in convolutions:
            assert [makers[name] for name in node.input] == ["DequantizeLinear"] * 2
            assert [other.op_type for other in nodes if node.output[0] in other.input] == ["QuantizeLinear"]
