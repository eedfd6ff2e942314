"""The live bytes of an order with repeats are those of the graph in which each repeat is a node."""

import random

import pytest
from rewrite.fit_support import version_of

from hmsched.memory import Timeline
from hmsched.rewrite.recompute.rewriting import with_repeats
from hmsched.rewrite.recompute.tasks import Tasks
from hmsched.rewrite.recompute.trace import Trace

from support import random_model


@pytest.mark.parametrize("seed", range(30))
def test_both_ways_of_counting_agree_at_every_step(seed):
    rng = random.Random(seed)
    start = version_of(random_model(seed, 12), reuse=rng.choice(["inplace", "none"]))
    tasks, order = Tasks.of(start.memory), list(range(len(start.graph.nodes)))
    pinned = tasks.model.pinned
    steps = [step for step, task in enumerate(tasks.steps) if task.repeatable and pinned.isdisjoint(task.makes)]
    for step in rng.sample(steps, min(3, len(steps))):
        order.insert(rng.randint(order.index(step) + 1, len(order)), step)
    trace = Trace(tasks, order)
    memory = with_repeats(start, (start.graph.nodes[step] for step in trace.order)).memory
    assert Timeline(memory, range(len(trace.order))).during == trace.during.tolist()
