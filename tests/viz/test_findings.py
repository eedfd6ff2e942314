"""The figures behind the pictures: blocks, next peaks and modules."""

import pytest

import hmsched
from hmsched.plans.buffers import live_buffers, skyline, unshared_bytes
from hmsched.viz.modules import module_tree
from hmsched.viz.peaks import next_peaks

from support import model, random_model


def held_bytes(plan):
    blocks = plan.buffers
    return [sum(unshared_bytes(live_buffers(blocks, step))) for step in range(len(plan.steps))]


def test_the_blocks_at_a_step_add_up_to_its_live_bytes(corner, winograd):
    for plan in (corner, winograd):
        assert held_bytes(plan) == [step.live_bytes for step in plan.steps]


@pytest.mark.parametrize("io", ["shared", "kept", "external"])
def test_blocks_add_up_on_random_graphs(io):
    for plan in (hmsched.plan(random_model(seed, 10), io=io) for seed in range(20)):
        assert held_bytes(plan) == [step.live_bytes for step in plan.steps]


def test_the_skyline_is_the_top_of_the_highest_block(cells):
    blocks, steps = cells.buffers, len(cells.steps)
    tops = [max(block.offset + block.bytes for block in live_buffers(blocks, step)) for step in range(-1, steps + 1)]
    assert skyline(blocks, steps) == tops


def test_shrinking_the_listed_steps_brings_the_peak_down_to_the_next(cells, mobilenet):
    for plan in (cells, mobilenet):
        peaks, left = next_peaks(plan), dict(enumerate(step.live_bytes for step in plan.steps))
        assert peaks[0].bytes == plan.peak_bytes and len(peaks) == 8
        for peak in peaks:
            assert max(left.values()) == peak.bytes
            for first, last in peak.above_next:
                left |= dict.fromkeys(range(first, last + 1), 0)
            assert max(left.values()) == peak.next_bytes


def test_the_slope_of_a_peak_is_no_peak_of_its_own():
    text = """(float[64] x) => (float[1] y) {
        a = Concat<axis=0>(x, x, x, x)  b = Relu(a)  c = ReduceSum(b)  d = Concat<axis=0>(c, c)  y = ReduceSum(d) }"""
    assert [(peak.bytes, peak.steps) for peak in next_peaks(hmsched.plan(model(text)))][:2] == [
        (1280, (0,)),
        (1028, (2,)),
    ]


def test_the_modules_share_out_the_peak(corner, winograd):
    for plan in (corner, winograd):
        root = module_tree(plan)
        assert sum(module.held_bytes for module in root.children.values()) == plan.peak_bytes
        assert sum(module.steps for module in root.children.values()) == len(plan.steps)
