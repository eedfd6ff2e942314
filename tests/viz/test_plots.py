"""The timeline and the arena map."""

import io
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import hmsched
from hmsched.viz import arena_figure, draw, timeline_figure
from hmsched.viz.lettering import spell_out_missing

from support import ROOT, corpus_model, needs_shared

both_plots = pytest.mark.parametrize("plot", [timeline_figure, arena_figure])


def lines_by_name(figure):
    return {line.get_label().split("\n")[0]: line for line in figure.axes[0].lines}


def words(figure):
    return "\n".join(text.get_text() for text in figure.findobj(Text))


def overlapping_labels(figure):
    figure.draw_without_rendering()
    (axes,) = figure.axes
    ticks = [
        label
        for axis in (axes.xaxis, axes.yaxis)
        for label, place in zip(axis.get_ticklabels(), axis.get_ticklocs(), strict=True)
        if axis.get_view_interval()[0] <= place <= axis.get_view_interval()[1]
    ]
    title = [text for text in axes.findobj(Text) if text.get_text() == axes.get_title("left")]
    labels = [*axes.texts, *axes.get_legend().texts, *ticks, *title, axes.xaxis.label, axes.yaxis.label]
    boxes = [(label.get_text(), label.get_window_extent()) for label in labels if label.get_text()]
    return [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]


def test_the_timeline_holds_three_orders_the_bound_and_the_budget(cells):
    plan = replace(cells, budget_bytes=50_000)
    figure = timeline_figure(plan)
    lines = {name: [size * 1024 for size in line.get_ydata()] for name, line in lines_by_name(figure).items()}
    assert figure.axes[0].get_ylabel() == "Live memory (KiB)"
    assert lines["hierarchical (planned)"][1:-1] == [step.live_bytes for step in plan.steps]
    assert max(lines["file"]) == plan.baselines["file"].peak_bytes
    assert max(lines["reverse post-order"]) == plan.baselines["rpo"].peak_bytes
    assert (lines["lower bound"][0], lines["budget"][0]) == (plan.peak_lower_bound, 50_000)


def test_the_unfused_curve_of_a_fused_plan_is_scaled_and_keeps_its_peaks():
    plan = hmsched.plan(ROOT / "models" / "mobilenet_v2.onnx", fuse=True)
    unfused = plan.baselines["unfused"].live_bytes
    ends_high = replace(plan.baselines["unfused"], live_bytes=(*unfused[:-1], 2**30))
    line = lines_by_name(timeline_figure(replace(plan, baselines={"unfused": ends_high})))["unfused"]
    assert len(unfused) > len(plan.steps) and f"{len(unfused)} steps, scaled" in line.get_label()
    assert line.get_ydata()[-1] == 1024  # MiB, at the last step


@both_plots
def test_a_distant_budget_does_not_flatten_the_plot(cells, plot):
    figure = plot(replace(cells, budget_bytes=2**30))
    assert figure.axes[0].get_ylim() == plot(cells).axes[0].get_ylim()
    assert "1.00 GiB, off the chart" in words(figure)


def test_each_buffer_is_a_box_of_its_lifetime_by_its_offset(cells):
    boxes = [path.get_extents().bounds for path in arena_figure(cells).axes[0].collections[1].get_paths()]
    assert boxes == [(b.first - 0.5, b.offset / 1024, b.last - b.first + 1, b.bytes / 1024) for b in cells.buffers]
    assert len(boxes) == len({tensor.buffer for tensor in cells.tensors})


@both_plots
def test_around_chooses_the_part(cells, plot):
    assert plot(cells, around=100, steps=11).axes[0].get_xlim() == pytest.approx((94.5, 105.5), abs=0.2)


@both_plots
def test_a_plot_can_go_on_the_callers_axes(mobilenet, plot):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert plot(mobilenet, axes=right) is figure
    assert right.has_data() and not left.has_data()


@both_plots
def test_no_labels_overlap(cells, mobilenet, plot):
    assert overlapping_labels(plot(cells)) == []
    assert overlapping_labels(plot(mobilenet, around="peak", steps=14)) == []


@needs_shared
@pytest.mark.parametrize("name", ["darts_cifar", "gpt2_past", "resnet18_train_b8"])
def test_no_labels_overlap_on_real_models(name):
    path, dims = corpus_model(name)
    plan = hmsched.plan(path, dims=dims, scheduler="file", allocator="greedy")
    assert overlapping_labels(arena_figure(plan)) == []


@pytest.mark.parametrize(("view", "kinds"), [("timeline", ["model", "step"]), ("arena", ["model", "step", "tensor"])])
def test_names_appear_as_typed(odd, view, kinds, tmp_path):
    name, plan = odd
    draw(plan, tmp_path / "plot.svg", view)
    text = "\n".join(each.text or "" for each in ElementTree.parse(tmp_path / "plot.svg").findall(".//{*}text"))
    assert all(f"{kind} {name}" in text for kind in kinds)


def test_a_letter_that_no_font_has_is_spelled_out(mobilenet):
    figure = timeline_figure(replace(mobilenet, model="é\U00013000"))
    if len(figure.axes[0].findobj(lambda each: isinstance(each, Text) and len(each.get_fontfamily()) > 1)):
        pytest.skip("this machine has a font for hieroglyphs")
    spell_out_missing(figure)
    assert "é\\U00013000" in words(figure)


@both_plots
def test_kernel_and_scratch_are_shown(winograd, plot):
    figure = plot(winograd)
    assert "winograd2, scratch" in words(figure)
    assert any("scratch, for\nwinograd2" in text.get_text() for text in figure.axes[0].get_legend().texts)


@both_plots
@pytest.mark.filterwarnings("error")
def test_every_kind_of_plan_plots_with_units_on_both_axes(corner, plot):
    figure = plot(corner)
    figure.savefig(io.BytesIO(), format="svg")
    assert figure.axes[0].get_xlabel().endswith("(steps)")
    assert figure.axes[0].get_ylabel().endswith(("(bytes)", "(KiB)"))
