"""Shapes that depend on data: what is asked for, and what follows from the answer."""

import re

import pytest

import hmsched

from support import corpus_model, model, needs_shared, shared_json


def offers(source, **options):
    with pytest.raises(hmsched.Error) as refusal:
        hmsched.load(source, **options)
    return dict(re.findall(r"--max-shape (\S+)=(\S+)", str(refusal.value)))


def test_all_bounds_are_asked_for_at_once_and_only_where_the_doubt_begins():
    proto = model("""(float[3,4] x, bool[3] keep, float[1,6,4] boxes, float[1,2,6] scores, int64 n) => (y)
        <int64[1] most = {4}, int64 one = {1}> {
        hits = NonZero(x)  y = Transpose(hits)  kinds, first = Unique(x)  rows = Compress <axis=0> (x, keep)
        best = NonMaxSuppression(boxes, scores, most)  steps = Range(one, n, one)  both = Concat <axis=0> (steps, steps)
    }""")
    assert offers(proto) == {"hits": "2x12", "kinds": "12", "rows": "3x4", "best": "8x3", "steps": "N"}


PADDING = model("""(bool[100] mask) => (filler) <int64[1] all = {100}> {
    hits = NonZero(mask)  count = Shape <start=1> (hits)  spare = Sub(all, count)  filler = ConstantOfShape(spare) }""")


def test_a_bound_is_not_a_value():
    graph = hmsched.load(PADDING, max_shapes={"hits": "1x60"})
    assert (graph.tensors["filler"].shape, graph.tensors["filler"].bounded) == ((100,), True)
    assert "Shape" in [node.op for node in graph.nodes]


@pytest.mark.parametrize(
    ("bounds", "words"),
    [
        ({"hits": "60"}, "its rank is 2; write it as 1xN"),
        ({"hits": "0x60"}, "at least 1x0"),
        ({"hits": "1x60", "filer": "3"}, "did you mean 'filler'"),
        ({"hits": "1x60:real"}, "not an element type"),
    ],
)
def test_a_bound_that_cannot_be_meant_is_refused(bounds, words):
    with pytest.raises(hmsched.Error, match=words):
        hmsched.load(PADDING, max_shapes=bounds)


def test_a_count_of_zero_in_a_reshape_copies_the_inputs_dim():
    proto = model("""(float[50] x, bool[2] mask) => (y) <int64[1] rest = {-1}> {
        hits = NonZero(mask)  n = Shape <start=1> (hits)  s = Concat <axis=0> (n, rest)  r = Reshape(x, s)
        y = ReduceSum(r, rest) }""")
    assert hmsched.load(proto, max_shapes={"hits": "1x2"}).tensors["y"].shape == (50, 1)


def test_a_number_may_differ_from_itself():
    proto = model("""(float[1] x) => (y) <int64[1] few = {1}, int64[1] many = {9}> {
        is_number = Equal(x, x)  s = Where(is_number, few, many)  y = Expand(x, s) }""")
    assert hmsched.load(proto).tensors["y"].shape == (9,)


@needs_shared
def test_piper_needs_one_bound_beyond_those_offered_and_comes_close_to_a_real_run():
    path, dims = corpus_model("piper_ljspeech_medium")
    real = shared_json("corpus/piper_ljspeech_medium.sizes.json")["tensors"]
    bounds = offers(path, dims=dims)
    assert [name for name, shape in bounds.items() if "N" in shape] == ["/Range_output_0"]
    tensors = hmsched.load(path, dims=dims, max_shapes=bounds | {"/Range_output_0": "161"}).tensors
    assert all(tensor.bytes >= real[name] for name, tensor in tensors.items())
    assert sum(tensor.bytes for tensor in tensors.values()) < 1.01 * sum(real[name] for name in tensors)
