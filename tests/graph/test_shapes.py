"""Input dims, fixed shapes, constants and unknown operators."""

import pytest

import hmsched

from support import model


def load(text, opset=18, **options):
    return hmsched.load(model(text, opset), **options)


def with_dims(*dims):
    proto = model("(float[1] x) => (y) { y = Relu(x) }")
    stored = proto.graph.input[0].type.tensor_type.shape.dim
    del stored[:]
    for dim in dims:
        stored.add(**{"dim_param" if isinstance(dim, str) else "dim_value": dim})
    return proto


@pytest.mark.parametrize(
    ("stored", "options", "shape"),
    [
        (("past", "seq", "past+seq", "1"), {"dims": {"past": 5, "seq": 2}}, (5, 2, 7, 1)),
        (("floor(n/2) + 1",), {"dims": {"n": 7}}, (4,)),
        (("batch_size", 3), {}, (1, 3)),
        ((None, 3, 4, 4), {}, (1, 3, 4, 4)),
        ((-1, None), {"input_shapes": {"x": "2x3"}}, (2, 3)),
        ((1, 3), {"input_shapes": {"x": (4, 0)}}, (4, 0)),
        ((), {}, ()),
    ],
)
def test_an_input_takes_its_shape_from_the_file_and_the_options(stored, options, shape):
    assert hmsched.load(with_dims(*stored), **options).tensors["y"].shape == shape


@pytest.mark.parametrize(
    ("stored", "options", "words"),
    [
        (("rows", "frames"), {}, "--dim rows=N --dim frames=N$"),
        ((3, -1, -1), {}, "--input-shape x=3xNxN$"),
        (("frames",), {"dims": {"frame": 3}}, "did you mean 'frames'"),
        ((3,), {"input_shapes": {"z": "3"}}, "'z', which is not an input"),
        ((3,), {"input_shapes": {"x": "3x4"}}, "has 1 axes"),
        (("n",), {"dims": {"n": -1}}, "whole number"),
    ],
)
def test_a_missing_or_mistyped_dim_is_refused_with_what_to_type(stored, options, words):
    with pytest.raises(hmsched.Error, match=words):
        hmsched.load(with_dims(*stored), **options)


@pytest.mark.parametrize(
    ("opset", "nodes", "size"),
    [
        (21, "y = Cast <to=22> (x)", 13),
        (21, "y = Cast <to=16> (x)", 50),
        (21, "y = Cast <to=17> (x)", 25),
        (9, "a, y = Dropout(x)", 100),
        (12, "a, y = Dropout(x)", 25),
        (15, "y = LessOrEqual(x, x)", 25),
        (17, "y = MaxPool <kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1> (x)", 36),
        (7, "y = Upsample <scales=[1.0,1.0,2.0,1.5]> (x)", 280),
        (7, "y = Slice <starts=[1], ends=[-1], axes=[3]> (x)", 60),
        (7, "y = Pad <pads=[0,0,1,0,0,0,0,2]> (x)", 168),
        (1, "y = Softplus(x)", 100),
        (18, "k = Constant <value_float=1.0> ()  y = Clip(x, , k)", 100),
        (18, "s = Constant <value_floats=[1.0,1.0,1.4,1.0]> ()  y = Resize(x, , s)", 140),
    ],
)
def test_old_opsets_and_narrow_types_have_their_true_sizes(opset, nodes, size):
    assert load(f"(float[1,1,5,5] x) => (y) {{ {nodes} }}", opset).tensors["y"].bytes == size


def test_stale_value_info_is_ignored():
    assert load("(float[4,3] x) => (float[1,3] y) <float[1,3] a> { a = Relu(x)  y = Neg(a) }").tensors["y"].bytes == 48


def test_a_computed_shape_is_a_constant_and_its_reader_follows_the_tensor_measured():
    graph = load("""(float[2,6] x, float[1] z) => (y) <int64[2] by = {1, -4}> {
        a = Relu(x)  s = Shape(a)  d = Div(s, by)  t = Abs(d)  y = Expand(z, t) }""")
    assert [node.op for node in graph.nodes] == ["Relu", "Expand"]
    assert (graph.tensors["y"].shape, graph.nodes[1].reads, graph.predecessors[1]) == ((2, 1), ("z",), (0,))
    assert (graph.constant_bytes, graph.computed_constant_bytes) == (16, 48)


def test_a_shape_may_pass_through_a_reduction_and_a_reference_kernel():
    graph = load("""(float[1] x) => (y) <int64[2,2] table = {1, 2, 3, 4}, int64[1] rows = {1}, int64 axis = {0}> {
        sums = ReduceSum <keepdims=0> (table, rows)  s = CumSum(sums, axis)  y = Expand(x, s) }""")
    assert graph.tensors["y"].shape == (3, 10)


def test_a_weight_listed_as_an_input_is_a_constant():
    graph = load("(float[2] x, float[2] w) => (y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    assert (graph.inputs, graph.constant_bytes) == (("x",), 8)


@pytest.mark.parametrize("source", ["RandomNormal <shape=[3]> ()", "custom.Sensor()"])
def test_a_source_of_data_is_a_step(source):
    assert load(f"() => (float[3] y) {{ y = {source} }}").tensors["y"].bytes == 12


def test_a_constant_of_unknown_size_is_asked_for_even_if_nothing_reads_it():
    text = "(float[2] x) => (y) <float[2] w = {1, 2}> { unpacked = custom.Unpack(w)  y = Relu(x) }"
    with pytest.raises(hmsched.Error, match="--max-shape unpacked="):
        load(text)
    assert load(text, max_shapes={"unpacked": "5:int8"}).computed_constant_bytes == 5


CUSTOM = "(float[N,4] x) => (y) <float[N,9] a> { a = custom.Mel(x)  y = Relu(a) }"


def test_an_unknown_operator_has_its_stated_size_and_a_note():
    graph = load(CUSTOM, dims={"N": 2})
    assert graph.tensors["y"].shape == (2, 9)
    assert "custom.Mel" in graph.notes[0]


def test_a_bound_overrules_what_is_stated_for_an_unknown_operator():
    assert load(CUSTOM, dims={"N": 2}, max_shapes={"a": "3x20"}).tensors["y"].shape == (3, 20)


@pytest.mark.parametrize("options", [{"input_shapes": {"x": "2x8"}}, {"input_shapes": {"x": "5x4"}, "dims": {"N": 2}}])
def test_what_is_stated_for_an_unknown_operator_does_not_count_at_other_input_shapes(options):
    with pytest.raises(hmsched.Error, match="value_info is for other shapes"):
        load(CUSTOM, **options)


def test_the_networkx_graph_has_each_edges_tensors_and_bytes():
    graph = load("(float[4] x) => (y) { a, b = Split <num_outputs=2> (x)  y = Add(a, b) }").to_networkx()
    assert list(graph.edges(data=True)) == [(0, 1, {"tensors": ("a", "b"), "bytes": 16})]


@pytest.mark.parametrize("parts", [65, 3000])
def test_a_split_may_have_more_parts_than_a_tensor_has_axes(parts):
    names = ", ".join(f"p{index}" for index in range(parts))
    sizes = ", ".join("2" * parts)
    for split in (f"Split<num_outputs={parts}>(x)", "Split(x, sizes)"):
        text = f"(float[{2 * parts}] x) => (float[2] p0) <int64[{parts}] sizes = {{{sizes}}}> {{ {names} = {split} }}"
        assert hmsched.load(model(text)).tensors[f"p{parts - 1}"].shape == (2,)
