"""The packer for buffers that may overlap."""

import itertools
import random

import pytest

from hmsched.arena.buffers import Buffer, meetings
from hmsched.arena.groups import Groups, Leeway, Tie, live_together
from hmsched.arena.overlapping import pack_groups, pack_quickly
from hmsched.clock import Clock


def is_sound(buffers, leeways, offsets):
    for (i, a), (j, b) in itertools.combinations(enumerate(buffers), 2):
        meet = a.first <= b.last and b.first <= a.last and -b.size < offsets[j] - offsets[i] < a.size
        allowed = any(
            {one, other} == {i, j} and least <= offsets[other] - offsets[one] <= most
            for one, other, least, most in leeways
        )
        if meet and not allowed:
            return False
    return min(offsets) >= 0


def random_problem(seed, count):
    rng = random.Random(seed)
    firsts = [rng.randint(0, count) for _ in range(count)]
    buffers = [Buffer(rng.randint(1, 4), first, first + rng.randint(1, 3)) for first in firsts]
    leeways = []
    for one, other in live_together(buffers):
        if rng.random() < 0.5:
            least = rng.randint(0, 2)
            leeways.append(Leeway(other, one, least, rng.choice([least, 4])))
    return buffers, leeways


@pytest.mark.parametrize("seed", range(30))
def test_a_small_problem_gets_the_least_arena_of_all(seed):
    buffers, leeways = random_problem(seed, 4)
    layout = pack_groups(Groups(buffers, leeways, [], 1), 0, Clock())
    assert is_sound(buffers, leeways, layout.offsets)
    lower = itertools.product(*(range(layout.size - buffer.size) for buffer in buffers))
    assert not any(is_sound(buffers, leeways, offsets) for offsets in lower)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("pack", [pack_groups, pack_quickly])
def test_any_ties_give_a_sound_layout(pack, seed):
    buffers, leeways = random_problem(seed, 30)
    ties = [Tie(one, other, least) for one, other, least, _ in leeways]
    layout = pack(Groups(buffers, leeways, ties, 1), 0, Clock())
    assert is_sound(buffers, leeways, layout.offsets)
    assert layout.size == max(offset + buffer.size for offset, buffer in zip(layout.offsets, buffers, strict=True))
    assert meetings(buffers) == len(list(live_together(buffers)))


def test_a_chain_drifts_by_its_distances_and_jumps_back_at_a_small_buffer():
    sizes = [100, 100, 100, 5, 100, 100, 100]
    buffers = [Buffer(size, step, step + 1) for step, size in enumerate(sizes)]
    leeways = [Leeway(step + 1, step, 10, 100) for step in range(6)]
    assert pack_groups(Groups(buffers, leeways, [], 1), 0, Clock()).size == 120


def test_of_two_ties_that_rule_each_other_out_the_first_is_granted():
    buffers = [Buffer(8, 0, 1), Buffer(8, 0, 1), Buffer(8, 1, 2)]
    leeways, ties = [Leeway(0, 2, 0, 0), Leeway(1, 2, 0, 0)], [Tie(1, 2, 0), Tie(0, 2, 0)]
    assert sorted(map(sorted, Groups(buffers, leeways, ties, 8).members)) == [[0], [1, 2]]


def test_without_time_there_is_still_a_layout():
    buffers, leeways = random_problem(0, 60)
    clock = Clock(0)
    assert is_sound(buffers, leeways, pack_groups(Groups(buffers, leeways, [], 1), 0, clock).offsets)
    assert clock.timed_out


def test_too_many_pairs_are_packed_as_boxes(monkeypatch):
    monkeypatch.setattr("hmsched.arena.overlapping._MOST_PAIRS", 0)
    buffers = [Buffer(8, 0, 1), Buffer(8, 0, 1), Buffer(16, 1, 2)]
    leeways, ties = [Leeway(2, 0, 0, 0), Leeway(2, 1, 8, 8)], [Tie(2, 0, 0), Tie(2, 1, 8)]
    assert pack_groups(Groups(buffers, leeways, ties, 8), 0, Clock())[:2] == ((0, 8, 0), 16)
