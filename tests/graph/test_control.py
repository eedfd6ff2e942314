"""If, Loop, Scan and sequences."""

import numpy as np
import pytest

import hmsched

from support import model, run_onnx


def branching(condition, then, otherwise, after=""):
    return model(f"""(float[2,8] x, float[2,8] z, bool c) => (y) <bool yes = {{1}}> {{ y = If({condition}) <
        then_branch = g () => (float[?,?] p) {{ p = {then} }},
        else_branch = g () => (float[?,?] q) {{ q = {otherwise} }}> {after} }}""")


def looping(trips, body, condition="yes", after=""):
    """A loop from the state `v` to `w`, which also stacks `x`."""
    return model(f"""(float[2] x, int64 n, bool c) => (y, rows) <int64 five = {{5}}, bool yes = {{1}}> {{
        y, rows = Loop({trips}, {condition}, x) <
            body = g (int64 i, bool go, float[?] v) => (bool on, float[?] w, float[2] row) {{
                on = Identity(go)  row = Neg(x)  {body} }}> {after} }}""")


GROW = "w = Concat <axis=0> (v, x)"


def test_an_if_reads_what_its_branches_capture_and_takes_the_larger_size():
    graph = hmsched.load(branching("c", "Transpose(x)", "Concat <axis=1> (z, z)"))
    assert set(graph.nodes[0].reads) == {"c", "x", "z"}
    assert (graph.tensors["y"].bytes, graph.tensors["y"].bounded) == (128, True)
    assert [body.captured for body in graph.nodes[0].bodies] == [("x",), ("z",)]


def test_a_constant_condition_selects_its_branch():
    graph = hmsched.load(branching("yes", "Transpose(x)", "Concat <axis=1> (z, z)"))
    assert (graph.tensors["y"].shape, graph.tensors["y"].bounded, len(graph.nodes[0].bodies)) == ((8, 2), False, 1)


def test_the_shape_of_a_result_of_either_rank_is_a_step_that_needs_a_bound():
    proto = branching("c", "ReduceSum <keepdims=0> (x)", "ReduceSum(x)", after="s = Shape(y)")
    with pytest.raises(hmsched.Error, match="axes of 'y' differ from run to run"):
        hmsched.load(proto)
    assert hmsched.load(proto, max_shapes={"s": "2"}).tensors["s"].bytes == 16


def test_the_weights_in_the_body_of_a_constant_node_count():
    weights = "Constant <value_floats=[1.0, 2.0]> ()"
    assert hmsched.load(branching("yes", weights, weights)).constant_bytes == 1 + 8


def test_a_state_that_grows_for_a_constant_trip_count_has_its_real_size():
    proto = looping("five", GROW)
    real = run_onnx(proto, {"x": np.ones(2, "f"), "n": np.array(0), "c": np.array(True)})
    graph = hmsched.load(proto)
    assert {name: graph.tensors[name].shape for name in real} == {name: array.shape for name, array in real.items()}
    assert not graph.tensors["y"].bounded
    assert graph.nodes[0].bodies[0].tensors["w"].shape == (12,)


def test_a_loop_that_may_stop_early_has_bounded_results():
    tensors = hmsched.load(looping("five", GROW, condition="c")).tensors
    assert [(tensors[name].shape, tensors[name].bounded) for name in ("y", "rows")] == [((12,), True), ((5, 2), True)]


def test_an_unknown_trip_count_matters_only_to_what_stacks_or_grows():
    with pytest.raises(hmsched.Error, match=r":\n  --max-shape rows=Nx2$"):
        hmsched.load(looping("n", "w = Relu(v)"))
    with pytest.raises(hmsched.Error, match=r":\n  --max-shape y=N --max-shape rows=Nx2$"):
        hmsched.load(looping("n", GROW))
    graph = hmsched.load(looping("n", GROW), max_shapes={"y": "20", "rows": "9x2"})
    assert graph.tensors["y"].shape == graph.nodes[0].bodies[0].tensors["v"].shape == (20,)


def test_a_state_that_changes_shape_and_then_settles_needs_no_bound():
    graph = hmsched.load(looping("n", "w = Concat <axis=0> (x, x)"), max_shapes={"rows": "9x2"})
    assert graph.tensors["y"].shape == (4,)


def test_two_states_that_start_equal_are_not_taken_to_stay_equal():
    proto = model("""(bool[9] mask, bool[9] other, int64 n) => (y, z) <bool yes = {1}> {
        a = NonZero(mask)  b = NonZero(other)
        y, z = Loop(n, yes, a, a) <body = g (int64 i, bool go, v, w) => (bool on, v2, w2) {
            on = Identity(go)  v2 = Identity(w)  w2 = Identity(b)
            sv = Shape <start=1> (v)  sa = Shape <start=1> (a)  gap = Sub(sv, sa)  filler = ConstantOfShape(gap)
        }> }""")
    graph = hmsched.load(proto, max_shapes={"a": "1x9", "b": "1x9"})
    assert graph.nodes[-1].bodies[0].tensors["filler"].shape == (9,)


def test_a_nested_body_captures_through_every_level():
    inner = """w = If(c) <then_branch = g () => (float[2] p) { p = Add(v, x) },
                          else_branch = g () => (float[2] q) { q = Neg(v) }>"""
    loop = hmsched.load(looping("five", inner)).nodes[0]
    assert set(loop.reads) == set(loop.bodies[0].captured) == {"x", "c"}


def test_a_sequence_is_the_sum_of_its_parts():
    tensors = hmsched.load(
        model("""(float[2,9] x) => (y) <int64[3] widths = {2, 3, 4}, int64 last = {-1}> {
        parts = SplitToSequence <axis=1> (x, widths)  fewer = SequenceErase(parts)  y = SequenceAt(fewer, last) }""")
    ).tensors
    assert [tensors[name].bytes for name in ("parts", "fewer", "y")] == [72, 40, 24]
    assert tensors["parts"].sequence


def test_a_sequence_that_grows_for_an_unknown_trip_count_is_bounded_by_its_total():
    proto = model("""(float[2,3] x, int64 n) => (y) <bool yes = {1}> { empty = SequenceEmpty()
        parts = Loop(n, yes, empty) <body = g (i, go, v) => (go, w) { w = SequenceInsert(v, x) }>
        y = ConcatFromSequence <axis=0> (parts) }""")
    with pytest.raises(hmsched.Error, match=r"--max-shape parts=N --max-shape y=AxBx\.\.\.$"):
        hmsched.load(proto)
    graph = hmsched.load(proto, max_shapes={"parts": "60", "y": "20x3"})
    assert graph.tensors["parts"].bytes == graph.tensors["y"].bytes == 240
    assert graph.nodes[0].bodies[0].tensors["w"].bytes >= 240
