"""Each stated limit refuses, and graphs below them load."""

import pytest

import hmsched
from hmsched.graph import limits
from hmsched.graph.onnx.effort import Effort

from support import model

FUNCTION = '<domain: "custom", opset_import: ["" : 18, "custom" : 1]>'


def refused(text, words):
    with pytest.raises(hmsched.Error, match=words):
        hmsched.load(model(text))


def calling(levels, body, last="u = Relu(v)", attributes="", call=""):
    """Functions F0, F1, ..., in each of which NEXT is the following one."""
    bodies = [*(body.replace("NEXT", f"custom.F{level + 1}") for level in range(levels)), last]
    functions = [f"{FUNCTION} F{level} {attributes} (v) => (u) {{ {text} }}" for level, text in enumerate(bodies)]
    return f"(float[2] x) => (y) {{ y = custom.F0 {call} (x) }} {' '.join(functions)}"


def nested(levels):
    text = "r0 = Relu(x)"
    for level in range(levels):
        text = f"""r{level + 1} = If(c) <then_branch = g () => (r{level}) {{ {text} }},
            else_branch = g () => (e) {{ e = Neg(x) }}>"""
    return f"(float[2] x, bool c) => (r{levels}) {{ {text} }}"


TRILLION = "<int64[2] s = {1000000, 1000000}, int64[1] one = {1}> { big = ConstantOfShape <value = int64[1] {1}> (s)"


def test_a_constant_of_a_trillion_elements_is_sized_and_never_built():
    assert hmsched.load(model(f"(float[1] x) => (big) {TRILLION} }}")).computed_constant_bytes == 8 * 10**12
    refused(f"(float[1] x) => (y) {TRILLION} n = ReduceMax(big)  m = Reshape(n, one)  y = Tile(x, m) }}", "1,048,576")


def test_all_evaluated_constants_together_are_limited(monkeypatch):
    monkeypatch.setattr(limits, "EVALUATED_ELEMENTS", 150)
    refused(
        """(float[1] x) => (y) <int64[1] s = {100}> {
        a = ConstantOfShape <value = int64[1] {1}> (s)  b = Add(a, a)  n = ReduceMax(b)  y = Tile(x, n) }""",
        "limit of 150 evaluated",
    )


def test_functions_that_multiply_are_refused_before_they_are_inlined():
    refused(calling(20, "a = NEXT(v)  b = NEXT(a)  u = NEXT(b)"), "1,000,000 nodes")


def test_functions_that_multiply_a_weight_are_refused():
    weight = f"w = Constant <value_floats=[{', '.join(['1.0'] * 20_000)}]> ()  u = Relu(v)"
    refused(calling(16, "a = NEXT(v)  u = NEXT(a)", last=weight), "2 GiB")


def test_functions_that_multiply_a_body_given_as_an_attribute_are_refused():
    twice = "If <then_branch: graph = @b, else_branch: graph = @b> (v)"
    many = "  ".join(f"t{index} = {twice}" for index in range(20))
    body = f"u = NEXT <b = g () => (t0) {{ {many} }}> (v)"
    refused(calling(8, body, f"u = {twice}", "<b>", "<b = g () => (t) { t = Relu(x) }>"), "functions expand")


def test_functions_may_not_recurse_or_nest_beyond_the_limit():
    refused(calling(1, "u = NEXT(v)", last="u = custom.F0(v)"), "'F0' calls itself")
    refused(calling(2000, "u = NEXT(v)"), "nest deeper than the limit of 24")


def test_bodies_nest_up_to_the_limit():
    assert len(hmsched.load(model(nested(limits.NESTING))).nodes) == 1
    refused(nested(limits.NESTING + 1), "nest deeper than the limit of 24")


def test_text_that_nests_without_end_is_refused_before_it_is_parsed():
    with pytest.raises(hmsched.Error, match="nests deeper"):
        hmsched.load(b"<ir_version: 10> g () => () {" + b"a = If <b = g () => () {" * 100_000)


def test_the_nodes_of_bodies_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "NODES", 4)
    refused(nested(2), "limit of 4 nodes")


def test_loops_in_loops_are_followed_only_so_far(monkeypatch):
    monkeypatch.setattr(limits, "REVISITED_NODES", 500)
    refused(
        """(float[1] x) => (y) <int64 n = {100}, bool yes = {1}> {
        y = Loop(n, yes, x) <body = g (i, go, v) => (go, w) {
            w = Loop(n, yes, v) <body = g (j, on, p) => (on, q) { q = Concat <axis=0> (p, x) }> }> }""",
        "500 node visits",
    )


def test_ranks_sizes_and_sequences_are_limited():
    ones = "<int64[1] n = {100000}> { s = ConstantOfShape <value = int64[1] {1}> (n)"
    refused(f"(float[1] x) => (y) {ones}  y = Reshape(x, s) }}", "100,000 axes")
    refused("(float[4000000000,4000000000] x) => (y) { y = Relu(x) }", r"2\*\*60 bytes")
    refused("(float[200000] x) => (y) { y = SplitToSequence(x) }", "100,000 parts")


def test_long_chains_of_steps_and_of_constants_need_no_recursion():
    links = [f"t{i + 1} = Neg(t{i})  s{i + 1} = Abs(s{i})" for i in reversed(range(3000))]
    text = f"(float[1] t0) => (y) <int64[1] s0 = {{7}}> {{ y = Tile(t3000, s3000)  {'  '.join(links)} }}"
    assert hmsched.load(model(text)).tensors["y"].shape == (7,)


def growing_loops(levels, trips):
    text = "o0 = Concat <axis=0> (s0, x)"
    for level in range(levels):
        body = f"g (i{level}, c{level}, s{level}) => (c{level}, o{level}) {{ {text} }}"
        text = f"o{level + 1} = Loop(n, yes, s{level + 1}) <body = {body}>"
    return model(
        f"(float[1] x) => (o{levels}) <int64 n = {{{trips}}}, bool yes = {{1}}> {{ s{levels} = Neg(x) {text} }}"
    )


@pytest.mark.parametrize(("levels", "trips"), [(2, 1000), (3, 100), (4, 100), (8, 5), (12, 10**6)])
def test_growing_loops_in_loops_are_refused_long_before_the_limit_is_reached(monkeypatch, levels, trips):
    walks, count = [], Effort.count
    monkeypatch.setattr(Effort, "count", lambda *arguments: walks.append(count(*arguments)))
    with pytest.raises(hmsched.Error, match=r"200,000 node visits|--max-shape"):
        hmsched.load(growing_loops(levels, trips))
    assert len(walks) < 2000


def test_short_growing_loops_in_loops_are_followed_exactly():
    assert hmsched.load(growing_loops(3, 6)).tensors["o3"].shape == (1 + 6**3,)
