"""Overlapping buffers in reports and pictures, and the hint that overlap would need less."""

import re

import pytest

import hmsched
from hmsched.viz.arena_map import arena_figure
from hmsched.viz.modules import module_tree
from hmsched.viz.outlines import outlines_of

from support import model
from tflite_files import build
from tflite_networks import random_cnn

JOIN = "(float[16] a, float[32] b) => (float[48] y) { y = Concat<axis=0>(a, b) }"


@pytest.fixture(scope="module")
def trailing():
    return hmsched.plan(build(*random_cnn(1, "int8", layers=("conv",), depth=(5, 5))), target="tflm", reuse="overlap")


def test_the_rows_of_the_peak_add_up():
    plan = hmsched.plan(model(JOIN), reuse="overlap")
    sizes = [int(size) for size in re.findall(r"^  \S.* (-?\d+) B\b", hmsched.report(plan), re.MULTILINE)]
    assert sizes == [192, 128, 64, -192]
    assert sum(sizes) == plan.peak_bytes


def test_the_modules_hold_each_byte_of_the_peak_once(trailing):
    assert sum(module.held_bytes for module in module_tree(trailing).children.values()) == trailing.peak_bytes


def test_boxes_that_take_over_from_one_another_meet_in_a_narrow_seam(trailing):
    boxes, seams = outlines_of(trailing)
    assert list(boxes) == list(trailing.buffers) and seams
    assert all(0 < seam.last + 1 - seam.first < 0.3 for seam in seams)


def test_the_arena_map_has_a_key_for_overlap_only_where_there_is_some(trailing):
    def legend(plan):
        return [text.get_text() for text in arena_figure(plan).axes[0].get_legend().get_texts()]

    assert "held by two at once" in legend(trailing)
    assert "held by two at once" not in legend(hmsched.plan(model(JOIN)))


def test_a_default_report_says_when_overlap_would_need_less():
    plan = hmsched.plan(model(JOIN))
    assert "at most 192 bytes" in hmsched.report(plan) and "--reuse overlap" in hmsched.report(plan)
    assert not any("overlap" in note for note in plan.notes)
    for other in (hmsched.plan(model(JOIN), io="kept"), hmsched.plan(model(JOIN), target="onnxruntime")):
        assert "--reuse overlap" not in hmsched.report(other)


@pytest.mark.parametrize("seed", range(8))
def test_the_hint_holds_and_warns_of_the_kernels(seed):
    data = build(*random_cnn(seed, "int8", layers=("conv", "depthwise", "pad", "residual")))
    plan, overlapped = hmsched.plan(data), hmsched.plan(data, target="tflm", reuse="overlap")
    hint = re.search(r"must name your firmware's kernels.*at most ([\d,]+) bytes", hmsched.report(plan))
    assert bool(hint) == (overlapped.arena_bytes < plan.arena_bytes)
    assert not hint or overlapped.arena_bytes <= int(hint[1].replace(",", "")) < plan.arena_bytes
