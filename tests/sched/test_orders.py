"""Orders, the hierarchy and the time limit."""

import networkx
import pytest

import hmsched
import models

from support import ROOT, model

FORK = """(float[1] x) => (float[1] y) {
    a = Concat<axis=0>(x, x, x, x)  b = Concat<axis=0>(x, x, x)  unread = Neg(x)
    c = ReduceSum(a)  d = ReduceSum(b)  y = Add(d, c) }"""


def test_reverse_post_order_takes_producers_in_input_order_and_unread_nodes_last():
    assert tuple(hmsched.reverse_post_order(hmsched.load(model(FORK)))) == (1, 4, 0, 3, 5, 2)


def test_the_hierarchical_order_finishes_the_wider_branch_first():
    graph = hmsched.load(model(FORK))
    order = hmsched.hierarchical_schedule(graph)
    assert (order.peak_bytes, order.lower_bound, order.optimal) == (24, 24, True)
    assert hmsched.estimate_peak(graph, order) == 24
    assert hmsched.estimate_peak(graph, range(6)) == 32


@pytest.mark.parametrize(("order", "reason"), [([0, 1], "each of the graph's 6"), ([3, 0, 1, 2, 4, 5], "must follow")])
def test_an_order_that_cannot_run_is_refused(order, reason):
    with pytest.raises(hmsched.Error, match=reason):
        hmsched.estimate_peak(hmsched.load(model(FORK)), order)


def test_the_hierarchy_holds_every_step_once_in_chains_and_finds_the_networks_cells():
    graph = hmsched.load(ROOT / "models" / "darts.onnx")
    order = hmsched.hierarchical_schedule(graph)
    cells, edges = order.hierarchy.cells, graph.to_networkx()
    assert sorted(step for cell in cells for step in cell.steps) == list(range(len(graph.nodes)))
    assert all(networkx.is_path(edges, sequence) for sequence in order.hierarchy.sequences)
    assert len(graph.nodes) > 2 * len(order.hierarchy.sequences) > len(cells) >= 4
    assert max(cell.peak_bytes for cell in cells) == order.peak_bytes


def test_without_time_the_best_plain_order_comes_back_with_its_gap():
    plan = hmsched.plan(ROOT / "models" / "randwire.onnx", time_limit=0)
    assert plan.timed_out
    assert not plan.repeatable
    assert not plan.optimal
    assert 0 < plan.peak_lower_bound < plan.peak_bytes <= min(own.peak_bytes for own in plan.baselines.values())


def test_a_baseline_that_the_time_limit_ends_is_called_too_high(monkeypatch):
    monkeypatch.setattr("hmsched.arena.greedy._ALWAYS_PLACED", 50)
    crowded = models.fan_out(1500)
    assert any("may be too high" in note for note in hmsched.plan(crowded, time_limit=0).notes)
    assert not hmsched.plan(crowded, scheduler="file", allocator="greedy").notes


@pytest.mark.parametrize("build", [models.wired_stack, models.deep_transformer, models.fan_out])
def test_a_graph_far_deeper_or_wider_than_pythons_stack_plans(build):
    plan = hmsched.plan(build(3000), time_limit=2)
    assert len(plan.steps) > 2500
    assert plan.arena_lower_bound <= plan.arena_bytes <= plan.baselines["file"].arena_bytes
