"""The graph and the hierarchy, as Graphviz itself reads them."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import hmsched
from hmsched.units import format_shape, format_size
from hmsched.viz import graph_dot, hierarchy_dot, style
from models.scale import wired_stack

from support import corpus_model, model, needs_shared, random_model

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot is not installed")
both_views = pytest.mark.parametrize("view", [graph_dot, hierarchy_dot])


def graphviz(text, form):
    result = subprocess.run(["dot", f"-T{form}"], input=text.encode(), capture_output=True, check=True)
    assert not result.stderr
    return result.stdout


def layout(text):
    """Nodes and clusters by name, and the visible edges by their ends' names."""
    data = json.loads(graphviz(text, "json"))
    names = [each["name"] for each in data.get("objects", [])]
    edges = {(names[e["tail"]], names[e["head"]]): e for e in data.get("edges", []) if e.get("style") != "invis"}
    return dict(zip(names, data.get("objects", []), strict=True)), edges


def struck_labels(text):
    """The words through which an edge runs."""
    data, t = json.loads(graphviz(text, "json")), np.linspace(0, 1, 40)[:, None]
    bezier = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    splines = [op["points"] for edge in data["edges"] for op in edge.get("_draw_", []) if op["op"] == "b"]
    x, y = np.vstack([bezier @ points[i : i + 4] for points in splines for i in range(0, len(points) - 1, 3)]).T
    struck = []
    for op in (op for each in data["objects"] + data["edges"] for op in each.get("_ldraw_", []) if op["op"] == "T"):
        left, foot = op["pt"][0] - op["width"] * "lcr".index(op["align"]) / 2, op["pt"][1]
        if np.any((left + 1 < x) & (x < left + op["width"] - 1) & (foot < y) & (y < foot + 6)):
            struck.append(op["text"])
    return struck


def shown_steps(text):
    return sorted(int(number) for number in re.findall(r"^ *step(\d+) \[label=<(?:<font[^>]*><b>)?\1: ", text, re.M))


@both_views
def test_without_a_focus_every_step_is_there_with_its_number(cells, view):
    assert shown_steps(view(cells)) == list(range(len(cells.steps)))


def test_saving_as_dot_folds_nothing(cells, tmp_path):
    hmsched.save(cells, tmp_path / "plan.dot")
    assert shown_steps((tmp_path / "plan.dot").read_text(encoding="utf-8")) == list(range(len(cells.steps)))


@both_views
def test_folds_cover_exactly_the_steps_that_are_not_shown(cells, view):
    for around in (0, 150, len(cells.steps) - 1, "peak", cells.steps[77].name):
        text = view(cells, around=around)
        runs = re.findall(r"^ *fold(\d+) .*?steps? \1(?:–(\d+))?", text, re.M)
        folded = [step for first, last in runs for step in range(int(first), int(last or first) + 1)]
        assert sorted(folded + shown_steps(text)) == list(range(len(cells.steps)))
        assert {"peak": cells.peak_step, cells.steps[77].name: 77}.get(around, around) in shown_steps(text)


@both_views
def test_steps_sets_the_size_of_the_part(cells, view):
    assert shown_steps(view(cells, around=100, steps=5)) == [98, 99, 100, 101, 102]


def test_a_lone_step_at_either_end_is_not_folded(cells):
    last = len(cells.steps) - 1
    assert 0 in shown_steps(graph_dot(cells, around=7)) and last in shown_steps(graph_dot(cells, around=last - 7))


@both_views
def test_the_picture_does_not_grow_with_the_graph(view):
    plan = hmsched.plan(wired_stack(2000), scheduler="file", allocator="greedy")
    assert view(plan, around="peak").count("\n") < 400


@both_views
def test_many_inputs_share_a_box_except_in_the_whole_graph(view):
    names = [f"x{number}" for number in range(100)]
    inputs = ", ".join(f"float[4] {name}" for name in names)
    plan = hmsched.plan(model(f"({inputs}) => (float[400] y) {{ y = Concat<axis=0>({', '.join(names)}) }}"))
    assert "100 inputs" in view(plan, around="peak") and view(plan, around="peak").count("-> step0 [label") == 1
    assert view(plan).count("-> step0 [label") == 100


@needs_dot
@needs_shared
@pytest.mark.parametrize("name", ["darts_cifar", "mobilenet_v2", "gpt2_past"])
def test_no_edge_strikes_through_a_label_on_real_models(name):
    path, dims = corpus_model(name)
    plan = hmsched.plan(path, dims=dims, allocator="greedy")
    assert struck_labels(graph_dot(plan, around="peak")) == struck_labels(hierarchy_dot(plan, around="peak")) == []


@needs_dot
def test_a_step_that_reads_nothing_keeps_its_row():
    text = "(float[4] x) => (float[4] y) { a = Neg(x)  b = Abs(a)  r = RandomNormal<shape=[4]>()  y = Add(b, r) }"
    nodes, _ = layout(graph_dot(hmsched.plan(model(text), scheduler="file")))
    heights = [float(nodes[f"step{number}"]["pos"].split(",")[1]) for number in range(4)]
    assert heights == sorted(set(heights), reverse=True)


@pytest.mark.parametrize(("around", "cure"), [(9999, "from 0 to"), (-2, "at least 0"), ("peek", "takes peak")])
def test_a_step_that_does_not_exist_is_refused(cells, around, cure):
    with pytest.raises(hmsched.Error, match=cure):
        graph_dot(cells, around=around)


@needs_dot
@pytest.mark.parametrize("seed", range(8))
def test_edges_carry_the_tensors_and_those_across_the_peak_stand_out(seed):
    plan = hmsched.plan(random_model(seed, 10))
    nodes, edges = layout(graph_dot(plan))
    heights = [float(nodes[f"step{number}"]["pos"].split(",")[1]) for number in range(len(plan.steps))]
    assert heights == sorted(set(heights), reverse=True)
    marked = [name for name, node in nodes.items() if node.get("fillcolor") == style.VERMILION]
    assert marked == [f"step{plan.peak_step}"] * (plan.peak_step >= 0)
    for tensor in (tensor for tensor in plan.tensors if tensor.first >= 0):
        for reader in (number for number, step in enumerate(plan.steps) if tensor.name in step.inputs):
            edge = edges[f"step{tensor.first}", f"step{reader}"]
            assert f"{format_shape(tensor.shape)} · {format_size(tensor.bytes)}" in edge["label"]
            assert (edge["color"] == style.VERMILION) == (tensor.first <= plan.peak_step <= reader)


@needs_dot
def test_sequences_lie_inside_cells_and_each_has_its_peak(mobilenet):
    objects, _ = layout(hierarchy_dot(mobilenet))
    for number, cell in enumerate(mobilenet.hierarchy.cells):
        assert format_size(cell.peak_bytes) in objects[f"cell{number}"]["label"]
        for sequence in cell.sequences:
            cluster = objects[f"cluster_sequence{sequence[0]}"]
            assert cluster["_gvid"] in objects[f"cluster_cell{number}"]["subgraphs"]
            assert set(cluster["nodes"]) == {objects[f"step{step}"]["_gvid"] for step in sequence}
            assert format_size(max(mobilenet.steps[step].live_bytes for step in sequence)) in cluster["label"]


@needs_dot
@both_views
def test_names_appear_as_typed(odd, view):
    name, plan = odd
    picture = ElementTree.fromstring(graphviz(view(plan), "svg"))
    text = "\n".join(each.text or "" for each in picture.findall(".//{*}text"))
    assert all(f"{kind} {name}" in text for kind in ("model", "step", "tensor"))


@both_views
def test_a_step_shows_its_kernel_and_scratch(winograd, view):
    assert f"winograd2, scratch {format_size(winograd.steps[0].scratch.bytes)}" in view(winograd)


@needs_dot
@both_views
def test_graphviz_accepts_every_kind_of_plan(corner, view):
    assert b"</svg>" in graphviz(view(corner, around="peak"), "svg")
