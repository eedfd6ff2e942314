"""The convolution algorithms of `--target arm-cpu`, and the choice among them."""

import random
import tracemalloc
from itertools import product

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import hmsched
from hmsched.targets.arm.algorithms import ALGORITHMS, choices_of
from hmsched.targets.arm.convolution import convolution_of

from support import ROOT, corpus_model, independent_faults, needs_shared, run_onnx

DARTS = ROOT / "models" / "darts.onnx"


def convolutions(shape, *layers):
    """A chain of Conv nodes, each given as (the weights' shape, attributes)."""
    rng, names = np.random.default_rng(0), ["x", *(f"t{index}" for index in range(len(layers)))]
    nodes = [helper.make_node("Conv", [names[i], f"w{i}"], [names[i + 1]], **own) for i, (_, own) in enumerate(layers)]
    weights = [
        numpy_helper.from_array(rng.normal(size=size).astype("f"), f"w{i}") for i, (size, _) in enumerate(layers)
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, own)] for name, own in (("x", shape), (names[-1], None))
    ]
    graph = helper.make_graph(nodes, "convolutions", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def same(filters, channels):
    return (filters, channels, 3, 3), {"pads": [1] * 4}


def random_convolution(rng, name):
    rank = rng.choice([1, 2, 2, 3]) if name in ("direct", "im2col") else 2
    groups, channels, filters = rng.choice([1, 2, 3]) if name == "direct" else 1, rng.randint(1, 5), rng.randint(1, 8)
    shape = (rng.randint(1, 2), groups * channels, *(rng.randint(7, 12) for _ in range(rank)))
    if name.startswith("winograd"):
        return convolutions(shape, same(filters, channels))
    attributes = {key: [rng.randint(1, 3) for _ in range(rank)] for key in ("strides", "dilations")}
    attributes |= {"pads": [rng.randint(0, 3) for _ in range(2 * rank)], "group": groups}
    return convolutions(shape, ((groups * filters, channels, *(rng.randint(1, 3) for _ in range(rank))), attributes))


def bound_kernel(name, proto, channels_last):
    """The kernel ready to run on seeded data, with its input and output."""
    graph, row = hmsched.load(proto), ALGORITHMS[name]
    c = convolution_of(graph, graph.nodes[0])
    x, y = (np.random.default_rng(1).normal(size=graph.tensors[own].shape).astype("f") for own in ("x", "t0"))
    if channels_last:
        x, y = (np.moveaxis(np.moveaxis(own, 1, -1).copy(), -1, 1) for own in (x, y))
    weights = np.ascontiguousarray(row.prepare(c, numpy_helper.to_array(proto.graph.initializer[0])))
    scratch = np.full(row.scratch(c), np.nan, "f")
    assert row.applies(c)
    return lambda: row.kernel(c, x, weights, y, scratch), x, y


@pytest.mark.parametrize("channels_last", [False, True], ids=["NCHW", "NHWC"])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_kernel_matches_onnx_runtime(name, channels_last):
    for seed in range(30):
        proto = random_convolution(random.Random(seed), name)
        kernel, x, y = bound_kernel(name, proto, channels_last)
        kernel()
        expected = run_onnx(proto, {"x": x.copy()})["t0"]
        np.testing.assert_allclose(y, expected, atol=1e-4 * np.ptp(expected) + 1e-6)


@pytest.mark.parametrize("channels_last", [False, True], ids=["NCHW", "NHWC"])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_kernel_allocates_nothing_of_tensor_size(name, channels_last):
    layers = [same(24, 24), ((96, 24, 3, 3), {"strides": [2, 2], "dilations": [2, 2]}), ((24, 24, 1, 1), {})]
    for layer in layers[:1] if name.startswith("winograd") else layers:
        kernel, _, y = bound_kernel(name, convolutions((2, 24, 90, 90), layer), channels_last)
        tracemalloc.start()
        kernel()
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert most < y.nbytes / 8


@pytest.mark.parametrize(
    ("name", "elements"),
    [("direct", 0), ("im2col", 100 * 4 * 9), ("winograd2", 16 * 25 * (4 + 8)), ("winograd4", 36 * 9 * (4 + 8))],
)
def test_a_forced_algorithm_gets_the_scratch_of_its_formula(name, elements):
    plan = hmsched.plan(convolutions((1, 4, 10, 10), same(8, 4)), target="arm-cpu", conv=name)
    (step,) = plan.steps
    assert (step.kernel, step.scratch.bytes if step.scratch else 0) == (name, 4 * elements)
    assert plan.peak_bytes == 4 * (400 + 800 + elements)
    assert hmsched.verify(plan)


@pytest.mark.parametrize("dilation", [1, 2])
def test_spatial_pack_holds_the_padded_input_its_tiles_and_the_packed_output(dilation):
    layer = (8, 4, 3, 3), {"pads": [dilation] * 4, "dilations": [dilation] * 2}
    plan = hmsched.plan(convolutions((1, 4, 12, 12), layer), target="arm-cpu", conv="spatial-pack")
    height, width, _ = plan.steps[0].tile
    tiles = 144 // (height * width) * 4 * ((height + 2) * (width + 2) if dilation == 1 else 9 * height * width)
    assert plan.steps[0].scratch.bytes == 4 * (4 * (12 + 2 * dilation) ** 2 + tiles + 8 * 144)
    assert hmsched.verify(plan)


@pytest.mark.parametrize("seed", range(25))
def test_the_choice_equals_brute_force(seed):
    rng = random.Random(seed)
    widths = [rng.choice([4, 16, 32, 64]) for _ in range(5)]
    graph = hmsched.load(convolutions((1, widths[0], 8, 8), *map(same, widths[1:], widths)))
    generic = hmsched.plan(graph)
    budget = rng.choice([None, generic.arena_bytes * 2, generic.arena_bytes * 3])
    constants = rng.choice([None, graph.constant_bytes * 3 // 2, graph.constant_bytes * 5 // 2])
    plan = hmsched.plan(graph, target="arm-cpu", budget=budget, max_constants=constants)
    room = [(budget or generic.arena_bytes) - step.live_bytes for step in generic.steps]
    works = [
        sum(choice.work for choice in picks)
        for picks in product(*(choices_of(graph, node, True) for node in graph.nodes))
        if all(choice.scratch_bytes <= free for choice, free in zip(picks, room, strict=True))
        and graph.constant_bytes + sum(choice.added_constant_bytes for choice in picks) <= (constants or np.inf)
    ]
    assert plan.estimated_work == min(works)
    assert plan.arena_bytes <= (budget or generic.arena_bytes)
    assert plan.constant_bytes <= (constants or np.inf)


@pytest.mark.parametrize("allocator", ["tflite", "greedy", "hmcos"])
def test_a_chosen_allocator_makes_the_offsets_of_the_scratch_too(allocator):
    generic, plan = (hmsched.plan(DARTS, target=own, allocator=allocator) for own in ("generic", "arm-cpu"))
    assert plan.estimated_work < plan.direct_work
    assert plan.arena_lower_bound < plan.arena_bytes <= generic.arena_bytes
    assert allocator != "tflite" or plan.arena_bytes == plan.tflite_arena_bytes


def test_a_signal_that_has_faded_to_denormals_still_verifies():
    plan = hmsched.plan(convolutions((1, 4, 10, 10), same(8, 4)), target="arm-cpu", conv="winograd4")
    assert hmsched.verify(plan, input_data={"x": np.full((1, 4, 10, 10), 1e-43, "f")})


def test_too_little_scratch_fails_verification():
    plan = hmsched.plan(convolutions((1, 4, 10, 10), same(8, 4)), target="arm-cpu", conv="winograd2")
    text = plan.to_json().replace(f'"bytes": {plan.steps[0].scratch.bytes}', '"bytes": 64')
    with pytest.raises(hmsched.Error, match="cannot run as winograd2 in 64 bytes"):
        hmsched.verify(plan.graph, plan=hmsched.Plan.from_json(text))


def test_the_report_gives_the_kernels_as_estimates():
    report = hmsched.report(hmsched.plan(convolutions((1, 32, 8, 8), same(32, 32)), target="arm-cpu", budget="1M"))
    assert "1 winograd" in report
    assert "of all-direct, as estimated from counts" in report


@needs_shared
def test_resnet50_gets_winograd_for_free():
    path, dims = corpus_model("resnet50")
    plan = hmsched.plan(path, dims=dims, target="arm-cpu")
    assert plan.arena_bytes == 7_225_344
    assert sum(str(step.kernel).startswith("winograd") for step in plan.steps) >= 10
    assert not independent_faults(path, plan)
