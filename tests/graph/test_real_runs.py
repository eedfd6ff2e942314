"""Seeded random models with data-dependent shapes, windows and control flow: no size is below a real run's."""

import random
import re

import numpy as np
import pytest

import hmsched

from support import model, run_onnx

# Each line makes a matrix or a count `o` from earlier matrices a and b, counts m and n, and numbers j, k and s.
COUNTS = [
    "$o = Add($m, $n)",
    "$o = Sub($m, $n)",
    "$o = Mul($m, $k)",
    "$o = Div($m, $s)",
    "$o = Mod($m, $s)",
    "$o = Min($m, $n)",
    "$o = Max($m, $j)",
    "$o = Abs($m)",
    "$o = Shape <start=1> ($a)",
    "$o = Shape <end=1> ($a)",
    "$t = Less($m, $n)  $o = Where($t, $k, $m)",
    "$t = Cast <to=1> ($m)  $u = Mul($t, fraction)  $v = Ceil($u)  $o = Cast <to=7> ($v)",
    "$t = Cast <to=2> ($m)  $u = Cast <to=2> ($k)  $v = Sub($t, $u)  $w = Cast <to=7> ($v)  $o = Div($w, c9)",
]
MATRICES = [
    "$t = Concat <axis=0> ($m, $n)  $o = ConstantOfShape($t)",
    "$t = Concat <axis=0> ($m, $k)  $o = Expand(unit, $t)",
    "$t = Concat <axis=0> ($s, $m)  $o = Tile($a, $t)",
    "$t = Concat <axis=0> ($m, c_1)  $o = Reshape($a, $t)",
    "$t = Concat <axis=0> (c_1, $s)  $o = Reshape($a, $t)",
    "$t = Shape <start=1> ($a)  $u = Concat <axis=0> ($t, c_1)  $o = Reshape($a, $u)",
    "$t = Concat <axis=0> ($m, $k, $j, $n)  $o = Pad($a, $t)",
    "$o = Slice($a, $m, $n, c1, $s)",
    "$o = Slice($a, $j, $m, c0)",
    "$o = Slice($a, $m, $j, c1, c_2)",
    "$o = Slice($a, $j, last, c1, c_1)",
    "$o = Transpose($a)",
    "$o = Add($a, $b)",
    "$o = Concat <axis=1> ($a, $a)",
    "$o = Flatten <axis=0> ($a)",
    "$o = ReduceSum($a, c1)",
    "$t = Transpose($a)  $o = Gemm($a, $t)",
    "$o, $t = Split <axis=1, num_outputs=2> ($a)",
    "$o, $t = TopK($a, $m)",
    "$o = Resize($a, , scales)",
    "$t = Unsqueeze($a, c0)  $u = MaxPool <kernel_shape=[3], strides=[2], pads=[1,1], ceil_mode=1> ($t)"
    "  $o = Squeeze($u, c0)",
    "$t = Squeeze($m)  $u = Squeeze($n)  $v = Range($t, $u, two)  $w = Cast <to=1> ($v)  $o = Unsqueeze($w, c0)",
    "$t = SplitToSequence <axis=1> ($a, two)  $u = SequenceErase($t)  $o = ConcatFromSequence <axis=1> ($u)",
    "$t = SequenceConstruct($a, $b)  $u = Mod($m, c2)  $v = Squeeze($u)  $o = SequenceAt($t, $v)",
    """$t = Less($m, $n)  $o = If($t) <
        then_branch = g () => (float[?,?] $u) { $u = Transpose($a) },
        else_branch = g () => (float[?,?] $v) { $v = Concat <axis=0> ($b, $b) }>""",
    """$o = Loop($m, yes, $a) <body = g (int64 $t, bool $u, float[?,?] $v) => (bool $u_, float[?,?] $w) {
        $u_ = Identity($u)  $w = Pad($v, margin) }>""",
    """$o = Loop($k, yes, $a) <body = g (int64[1] $t, bool $u, float[?,?] $v) => (bool[1] $u_, float[?,?] $w) {
        $u_ = Less($t, $m)  $v_ = Transpose($v)  $w = Slice($v_, $t, last, c0) }>""",
    """$o = Loop($m, "") <body = g (int64 $t, bool $u) => (bool $u_, float[?] $w) {
        $u_ = Identity($u)  $w = Reshape($a, c_1) }>""",
    """$t_ = SequenceEmpty()  $w_ = Loop($m, yes, $t_) <
        body = g (int64 $t, bool $u, seq(float[?,?]) $v) => (bool $u_, seq(float[?,?]) $w) {
            $u_ = Identity($u)  $w = SequenceInsert($v, $a) }>
        $o = ConcatFromSequence <axis=0> ($w_)""",
    """$o = Loop($s, yes, $a) <body = g (int64[1] $t, bool $u, float[?,?] $v) => (bool $u_, float[?,?] $w) {
        $u_ = Identity($u)  $t_ = Less($t, $m)  $w = If($t_) <
            then_branch = g () => (float[?,?] $v_) { $v_ = Concat <axis=1> ($v, $v) },
            else_branch = g () => (float[?,?] $w_) { $w_ = Identity($b) }> }>""",
    """$t = Pad($a, margin)  $o = Scan($t) <num_scan_inputs=1, scan_input_axes=[1],
        body = g (float[?] $v) => (float[?] $w) { $w = Concat <axis=0> ($v, $v) }>""",
]
NUMBERS = {f"c{number}".replace("-", "_"): number for number in range(-3, 10)}
CONSTANTS = ", ".join(f"int64[1] {name} = {{{number}}}" for name, number in NUMBERS.items())
CONSTANTS += f""", int64[1] last = {{{2**63 - 1}}}, int64 two = {{2}}, int64[4] margin = {{0, 1, 1, 1}},
    bool yes = {{1}}, float fraction = {{0.7}}, float[1,1] unit = {{1}}, float[2] scales = {{0.7, 1.5}}"""
LENGTH = 6


def selecting_model(seed):
    """A few random lines that start from the hits in two masks; every line's result is an output."""
    rng = random.Random(seed)
    matrices, counts, lines = ["x0", "x1"], ["n0", "n1"], []
    for index in (0, 1):
        lines.append(f"h{index} = NonZero(mask{index})  x{index} = Cast <to=1> (h{index})")
        lines.append(f"n{index} = Shape <start=1> (h{index})")
    for index in range(5):
        made, choices = (counts, COUNTS) if index < 4 and rng.random() < 0.4 else (matrices, MATRICES)
        names = {letter: f"{letter}{index}" for letter in "otuvw"}
        names |= {"a": rng.choice(matrices[-2:]), "b": rng.choice(matrices), "m": counts[-1], "n": rng.choice(counts)}
        names |= {"j": rng.choice(list(NUMBERS)), "k": f"c{rng.randint(0, 4)}", "s": f"c{rng.randint(1, 3)}"}
        lines.append(re.sub(r"\$(\w)", lambda match, names=names: names[match[1]], rng.choice(choices)))
        made.append(names["o"])
    signature = f"(bool[{LENGTH}] mask0, bool[{LENGTH}] mask1) => ({', '.join(matrices + counts)})"
    return model(f"{signature} <{CONSTANTS}> {{ {'  '.join(lines)} }}")


def runs_of(proto):
    """The outputs for every count of hits in each mask, where the model runs at all."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    masks = [np.arange(LENGTH) < hits for hits in range(LENGTH + 1)]
    for feeds in ({"mask0": first, "mask1": second} for first in masks for second in masks):
        try:
            yield dict(zip([value.name for value in proto.graph.output], session.run(None, feeds), strict=True))
        except Exception:
            continue


def compare_with_runs(seed):
    """Whether the model both ran and loaded; if so, its sizes must cover every run."""
    proto = selecting_model(seed)
    runs = list(runs_of(proto))
    bounds = dict.fromkeys(("h0", "h1"), (1, LENGTH))
    try:
        graph = hmsched.load(proto, max_shapes=bounds)
    except hmsched.Error:
        return False
    for run in runs:
        counts = {}
        for name, array in run.items():
            tensor = graph.tensor(name)
            assert tensor.bytes >= array.nbytes, (seed, name)
            assert tensor.bounded or tensor.bytes == array.nbytes, (seed, name)
            assert counts.setdefault(tensor.count_class or name, array.size) == array.size, (seed, name)
    return bool(runs)


@pytest.mark.parametrize("batch", range(4))
def test_no_size_after_a_selection_is_below_a_real_one(batch):
    assert sum(map(compare_with_runs, range(batch * 75, (batch + 1) * 75))) > 60


def window_model(seed):
    rng = random.Random(seed)
    op = rng.choice(["Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"])
    size, kernel, stride = rng.randint(1, 12), rng.randint(1, 4), rng.randint(1, 4)
    attributes = f"kernel_shape=[{kernel}], strides=[{stride}], dilations=[{rng.choice([1, 1, 2])}], "
    attributes += rng.choice(
        [f"pads=[{rng.randrange(kernel)}, {rng.randrange(kernel)}]"] * 3
        + [f'auto_pad="{mode}"' for mode in ("VALID", "SAME_UPPER", "SAME_LOWER")]
    )
    attributes += f", ceil_mode={rng.randint(0, 1)}" if "Pool" in op else ""
    attributes += f", output_padding=[{rng.randrange(stride)}]" if op == "ConvTranspose" else ""
    line = f"y = {op} <{attributes}> ({'x' if 'Pool' in op else 'x, w'})"
    feeds = {"x": np.ones((1, 1, size), "f"), "w": np.ones((1, 1, kernel), "f")}
    return model(f"(float[1,1,{size}] x, float[1,1,{kernel}] w) => (y) {{ {line} }}", rng.choice([19, 22])), feeds, line


def test_no_window_gives_less_than_a_real_run():
    compared = 0
    for seed in range(400):
        proto, feeds, line = window_model(seed)
        try:
            real = run_onnx(proto, feeds)["y"]
        except Exception:
            continue
        if not real.size:
            continue
        size = hmsched.load(proto).tensors["y"].bytes
        # With SAME padding ONNX Runtime may give less than the standard asks.
        assert size >= real.nbytes if "SAME" in line else size == real.nbytes, (feeds["x"].shape, line)
        compared += 1
    assert compared > 300


@pytest.mark.parametrize(
    ("inputs", "line"),
    [
        ("float[1,3] a, float[4,3] b", 'Einsum <equation="ij,ij->ij"> (a, b)'),
        ("float[1,2,3] a, float[4,3,5] b", 'Einsum <equation="bij, bjk -> bki"> (a, b)'),
        ("float[1,2,3] a, float[4,3,5] b", 'Einsum <equation="...kj,...ji"> (a, b)'),
        ("float[2,6,7,2] a", 'Einsum <equation="i...i->...i"> (a)'),
        ("float[1,3] a, float[4,3] b", "PRelu(a, b)"),
        ("float[2,3] a, int64[0] b", "ReduceSum <noop_with_empty_axes=1> (a, b)"),
        ("double[2,3] a", 'ai.onnx.ml.Normalizer <norm="L1"> (a)'),
        ("double[2,3] a", "ai.onnx.ml.Scaler <offset=[1.0], scale=[1.0]> (a)"),
        ("float[2,3] a", "ai.onnx.ml.Imputer <imputed_value_floats=[0.0], replaced_value_float=1.0> (a)"),
        ("float[3,1] a", "ai.onnx.ml.LinearRegressor <coefficients=[1.0,1.0], intercepts=[0.0,0.0], targets=2> (a)"),
        ("float[2] a", "ai.onnx.ml.LinearRegressor <coefficients=[1.0,1.0], intercepts=[0.0]> (a)"),
        ("float[3,2] a", "ai.onnx.ml.SVMRegressor <coefficients=[1.0,1.0],rho=[0.0],kernel_params=[0.0,0.0,0.0]> (a)"),
    ],
)
def test_where_onnx_infers_too_little_the_size_is_that_of_a_real_run(inputs, line):
    proto = model(f"({inputs}) => (y) {{ y = {line} }}")
    proto.opset_import.add(domain="ai.onnx.ml", version=1)
    graph = hmsched.load(proto)
    feeds = {name: np.ones(graph.tensors[name].shape, graph.tensors[name].dtype) for name in graph.inputs}
    real = run_onnx(proto, feeds)["y"]
    assert (graph.tensors["y"].shape, graph.tensors["y"].dtype) == (real.shape, real.dtype.name)
