"""The search and its bounds against every order of small seeded graphs."""

import random
from itertools import permutations

import pytest

import hmsched
from hmsched.clock import Clock
from hmsched.memory import REUSE, Timeline, build_model, shared_bytes
from hmsched.sched.cuts import least_during
from hmsched.units import round_up

from support import all_orders, random_model

# The brute force here knows no nesting. tests/planner/test_overlap.py covers that level.
WITHOUT_OVERLAP = {reuse: sharing for reuse, sharing in REUSE.items() if not sharing.overlap}


def graphs(batch, count, most_steps):
    for seed in range(batch * count, (batch + 1) * count):
        yield hmsched.load(random_model(seed, random.Random(seed).randint(3, most_steps)))


def naive_peak(graph, order, reuse):
    """The memory model for the operators of `random_model`, written again as plainly as it can be."""
    owner = {name: name for name in graph.inputs}  # the tensor whose bytes each one is
    size = {name: tensor.bytes for name, tensor in graph.tensors.items()}
    peak = sum(size[name] for name in graph.inputs)
    for place, node in enumerate(graph.nodes[index] for index in order):
        wanted = {*graph.outputs, *(name for later in order[place + 1 :] for name in graph.nodes[later].reads)}
        staying = {owner[name] for name in wanted if name in owner}
        live = sum(size[name] for name in staying | {owner[name] for name in node.reads})
        owner |= {name: name for name in node.outputs}
        added = sum(size[name] for name in node.outputs)
        if reuse == "inplace" and node.op in ("Flatten", "Identity"):
            owner[node.outputs[0]], added = owner[node.inputs[0]], 0
        elif reuse == "inplace" and node.op in ("Relu", "Add", "Sum"):
            free = {owner[name] for name in node.inputs} - staying - {owner[name] for name in node.inputs[2:]}
            added = 0 if free else added
        elif reuse == "hmcos" and node.op in ("Relu", "Add", "Flatten"):
            added = 0 if node.inputs[0] not in staying and node.inputs.count(node.inputs[0]) == 1 else added
        peak = max(peak, live + added)
    return peak


@pytest.mark.parametrize("batch", range(10))
def test_the_peak_and_its_bound_equal_brute_force(batch):
    for graph in graphs(batch, 30, 10):
        orders = list(all_orders(graph))
        for reuse, sharing in WITHOUT_OVERLAP.items():
            memory = build_model(graph, sharing)
            least = min(Timeline(memory, order).peak for order in orders)
            found = hmsched.hierarchical_schedule(graph, reuse=reuse)
            assert (found.peak_bytes, found.lower_bound) == (least, least)
            for order in (tuple(found), orders[0], orders[-1]):
                assert Timeline(memory, order).peak == naive_peak(graph, order, reuse)


@pytest.mark.parametrize("io", ["shared", "kept", "external"])
def test_a_cut_is_the_least_that_is_live_during_its_step_in_any_order(io):
    for graph in graphs(20, 40, 8):
        memory = build_model(graph, REUSE["inplace"], io)
        timelines = [Timeline(memory, order) for order in all_orders(graph)]
        for step in range(len(graph.nodes)):
            assert least_during(memory, step, Clock()) == min(t.during[t.order.index(step)] for t in timelines)
        assert hmsched.hierarchical_schedule(graph, io=io).peak_bytes == min(t.peak for t in timelines)


def least_arena(timeline, alignment):
    """Some order of placing, each buffer on top of those before it, gives the smallest layout."""
    buffers = [(timeline.model.storages[own.storages[0]].bytes, own.first, own.last) for own in shared_bytes(timeline)]

    def stacked(placing):
        tops = []
        for size, first, last in placing:
            below = max((top for top, start, end in tops if start <= last and first <= end), default=0)
            tops.append((below + round_up(size, alignment), first, last))
        return max(tops)[0]

    return min(map(stacked, permutations(buffers)))


@pytest.mark.parametrize("alignment", [1, 64])
def test_the_arenas_bound_never_exceeds_brute_force_and_the_arena_reaches_it(alignment):
    for graph in graphs(30, 40, 4):
        for reuse, sharing in WITHOUT_OVERLAP.items():
            memory = build_model(graph, sharing)
            if len(memory.storages) <= 6:
                least = min(least_arena(Timeline(memory, order), alignment) for order in all_orders(graph))
                plan = hmsched.plan(graph, reuse=reuse, align=alignment)
                assert plan.arena_lower_bound <= least
                assert plan.arena_bytes == least
