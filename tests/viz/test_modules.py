"""Each step's place in the source model, in the plan and wherever the plan is shown."""

import json
from dataclasses import replace

import pytest

import hmsched
from hmsched.graph.modules import module_in_names, module_in_scopes
from hmsched.viz.html.data import report_data
from hmsched.viz.modules import module_tree

from support import model, with_modules

EXPORTED = with_modules(
    model("(float[64] x) => (float[n] y) { a = Sigmoid(x)  b = Mul(a, x)  y = Concat<axis=0>(b, b) }"),
    "stem.act",
    "stem.act",
    "neck",
)


@pytest.mark.parametrize(
    ("name", "output", "module"),
    [
        ("/layer1/conv2/Conv", "y", "layer1.conv2"),
        ("/layers/layers.0/blocks/blocks.1/attn/Add", "y", "layers.0.blocks.1.attn"),
        ("encoder.0.relu", "y", "encoder.0"),
        ("", "net/block/Relu;net/other/Add", "net.block"),
        ("/Add", "/Add_output_0", None),
        ("input.3", "y", None),
        ("n7", "y", None),
    ],
)
def test_a_module_is_the_path_in_a_name(name, output, module):
    assert module_in_names(name, (output,)) == module


@pytest.mark.parametrize(
    ("scopes", "module"),
    [
        ("['', 'stem', 'stem.act', 'silu']", "stem.act"),
        ("""['', "it's", 'relu']""", "it's"),
        ("['', 'cat_11']", None),
        ("['_empty_nn_module_stack_from_metadata_hook', 'add']", None),
        ("damaged [", None),
    ],
)
def test_a_module_is_the_innermost_scope_around_a_node(scopes, module):
    assert module_in_scopes(scopes) == module


def test_the_json_holds_each_steps_module():
    text = hmsched.plan(EXPORTED).to_json()
    assert [step["module"] for step in json.loads(text)["steps"]] == ["stem.act", "stem.act", "neck"]
    assert hmsched.Plan.from_json(text).steps[2].module == "neck"


def test_a_quantisers_nodes_belong_with_the_maker_of_their_input():
    text = """(float[8] x) => (float[8] y) <float s = {0.1}> {
        a = Sin(x)  q = QuantizeLinear(a, s)  y = DequantizeLinear(q, s) }"""
    assert [step.module for step in hmsched.plan(with_modules(model(text), "head")).steps] == ["head"] * 3


def test_the_reports_and_pictures_name_the_modules():
    plan = hmsched.plan(EXPORTED)
    assert "Concat node_2 in neck: 768 bytes" in hmsched.report(plan)
    assert "stem.act" in hmsched.report(plan) and "stem.act" in hmsched.viz.graph_dot(plan)
    assert [row[2] for row in report_data(plan)["steps"]] == ["stem.act", "stem.act", "neck"]
    assert module_tree(plan).children["stem"].children["act"].steps == 2


def test_a_plan_stored_without_modules_finds_them_in_its_names():
    plan = hmsched.plan(model("(float[4] x) => (float[4] y) { y = Relu(x) }"))
    assert "(Relu)" in module_tree(plan).children
    named = replace(plan, steps=(replace(plan.steps[0], name="/stem/Relu"),))
    assert module_tree(named).children["stem"].steps == 1
