"""The SimpleMemoryArena and the allocators."""

import random
from itertools import combinations

import pytest

import hmsched
from hmsched.arena import SimpleMemoryArena, best, greedy
from hmsched.arena.buffers import Buffer, Layout, meetings, most_live
from hmsched.arena.occupancy import OccupancyTree
from hmsched.arena.repair import promote
from hmsched.arena.search import search
from hmsched.clock import Clock
from hmsched.units import round_up

from support import corpus_model, needs_shared, shared_json

HMCOS = shared_json("corpus/peers.json").get("hmcos", {}).get("models", {})


def random_buffers(seed, count, steps=30, longest=12):
    rng = random.Random(seed)
    births = [rng.randrange(steps) for _ in range(count)]
    return [Buffer(rng.choice([0, 7, 64, 100, 200, 513]), first, first + rng.randrange(longest)) for first in births]


def assert_sound(buffers, layout, alignment):
    placed = sorted((own.first, own.last, at, at + own.size) for own, at in zip(buffers, layout.offsets, strict=True))
    assert all(start % alignment == 0 and end <= layout.size for _, _, start, end in placed)
    live = []
    for first, last, start, end in placed:
        live = [other for other in live if other[0] >= first]
        assert all(max(start, low) >= min(end, high) for _, low, high in live)
        live.append((last, start, end))


def test_the_simple_arena_takes_the_smallest_gap_that_fits():
    arena = SimpleMemoryArena(alignment=64)
    requests = [(256, 0, 0), (64, 0, 9), (100, 0, 0), (10, 0, 9)]
    assert [arena.allocate(*request) for request in requests] == [0, 256, 320, 448]
    assert arena.allocate(128, 1, 1) == 320
    assert arena.allocate(257, 1, 1) == 512
    assert arena.size == 832


def test_both_ends_of_a_lifetime_are_included():
    arena = SimpleMemoryArena(1)
    assert [arena.allocate(8, *steps) for steps in [(-1, 2), (2, 3), (3, 4)]] == [0, 8, 0]


@pytest.mark.parametrize("request_", [(-1, 0, 0), (1.5, 0, 0), (8, 2, 1), (8, "a", 1)])
def test_the_simple_arena_refuses_an_impossible_request(request_):
    with pytest.raises(hmsched.Error):
        SimpleMemoryArena().allocate(*request_)


@needs_shared
@pytest.mark.parametrize("name", HMCOS)
def test_the_papers_intervals_give_hmcos_own_arena(name):
    plan = hmsched.plan(corpus_model(name)[0], scheduler="rpo", reuse="hmcos", align=1, allocator="greedy")
    births = {(tensor.buffer, tensor.first) for tensor in plan.tensors}
    intervals = []
    for tensor in plan.tensors:  # half-open there, and an overwritten input ends where its output starts
        overwritten = tensor.last > tensor.first and (tensor.buffer, tensor.last) in births
        intervals.append((tensor.first, min(tensor.last + (not overwritten), len(plan.steps)), tensor.bytes))
    arena = SimpleMemoryArena(alignment=64)
    for birth, death, size in sorted(intervals, key=lambda interval: interval[:2]):
        arena.allocate(size, birth, death - 1)
    assert arena.size + 2 * 64 == round_up(HMCOS[name]["rpo"]["arena_bytes"], 64)


@pytest.mark.parametrize("seed", range(20))
def test_every_allocator_is_sound_and_best_is_never_worse(seed):
    buffers, alignment = random_buffers(seed, 30), random.Random(seed).choice([1, 16, 24, 64])
    layouts = [allocator(buffers, alignment) for allocator in greedy.ALLOCATORS.values() if allocator]
    layouts.append(best.best(buffers, alignment, Clock(1)))
    for layout in layouts:
        assert_sound(buffers, layout, alignment)
        assert most_live(buffers, alignment) <= layouts[-1].size <= layout.size


@pytest.mark.parametrize("seed", range(20))
def test_largest_first_places_each_buffer_at_the_lowest_offset_that_fits(seed):
    buffers, placed = random_buffers(seed, 40), []
    offsets = greedy.greedy(buffers, 16).offsets
    for own, offset in sorted(zip(buffers, offsets, strict=True), key=lambda pair: (-pair[0].size, pair[0].first)):
        met = [(at, at + other.size) for other, at in placed if other.first <= own.last and own.first <= other.last]
        free = (at for at in range(0, 99_999, 16) if all(max(at, a) >= min(at + own.size, b) for a, b in met))
        assert offset == next(free)
        placed.append((own, offset))


@pytest.mark.parametrize("seed", range(20))
def test_the_table_and_the_tree_give_the_same_layouts(seed, monkeypatch):
    buffers, alignment = random_buffers(seed, 60), random.Random(seed).choice([1, 16, 24, 64])
    buffers += [Buffer(90, 0, 40, idle=(5, 5 + seed))]
    allocators = [allocator for allocator in greedy.ALLOCATORS.values() if allocator]
    by_table = [allocator(buffers, alignment) for allocator in allocators]
    monkeypatch.setattr(greedy, "occupancy_for", lambda _, alignment: OccupancyTree(alignment))
    assert [allocator(buffers, alignment) for allocator in allocators] == by_table


def test_sizes_beyond_64_bits_are_placed():
    assert greedy.greedy([Buffer(2**63, 0, 1), Buffer(2**63, 1, 2)], 1).offsets == (0, 2**63)


def test_a_crowd_of_buffers_is_still_laid_out_soundly_when_the_time_runs_out(monkeypatch):
    monkeypatch.setattr(greedy, "_ALWAYS_PLACED", 100)
    buffers, clock = random_buffers(0, 600, steps=300, longest=300), Clock(0)
    layout = greedy.tflite(buffers, 16, clock)
    assert_sound(buffers, layout, 16)
    assert layout.cut_short and clock.timed_out
    assert layout.size < 1.3 * most_live(buffers, 16)


def test_a_long_thin_graph_is_placed_whole_whatever_the_clock_says(monkeypatch):
    monkeypatch.setattr(greedy, "_ALWAYS_PLACED", 100)
    buffers, clock = random_buffers(0, 600, steps=600), Clock(0)
    assert greedy.tflite(buffers, 16, clock) == greedy.tflite(buffers, 16)
    assert not clock.timed_out


def test_meetings_counts_the_pairs_that_live_together():
    buffers = random_buffers(0, 50)
    assert meetings(buffers) == sum(a.first <= b.last and b.first <= a.last for a, b in combinations(buffers, 2))


def test_exact_packing_reaches_the_bound_where_greedy_does_not():
    missed = [own for seed in range(30) if greedy.greedy(own := random_buffers(seed, 25), 1).size > most_live(own)]
    assert len(missed) >= 5
    assert all(best.best(own, 1, Clock(5)).size == most_live(own) for own in missed)


@pytest.mark.parametrize("seed", range(40))
def test_a_search_in_parts_is_sound_with_long_lived_and_idle_buffers(seed):
    rng = random.Random(seed)
    buffers = [*random_buffers(seed, 24, steps=40, longest=9), Buffer(100, 0, 50), Buffer(33, 3, rng.randrange(20, 50))]
    buffers += [Buffer(200, -1, 50, (rng.randrange(20), rng.randrange(20, 49)))] * (seed % 2)
    start = greedy.in_order_of_birth(buffers, 16)
    layout = search(buffers, 16, start, [most_live(buffers, 16)], range(1), Clock())
    pairs = [(Buffer(b.size, *span), at) for b, at in zip(buffers, layout.offsets, strict=True) for span in b.spans]
    assert_sound([own for own, _ in pairs], layout._replace(offsets=[at for _, at in pairs]), 16)
    assert layout.size <= (start.size if seed % 2 else most_live(buffers, 16))


def test_a_buffer_in_anothers_idle_bytes_is_not_taken_out_from_under_it():
    buffers = [Buffer(8, 0, 9, (3, 6)), Buffer(8, 4, 5), Buffer(8, 2, 4), Buffer(8, 20, 20)]
    layout = search(buffers, 1, Layout((8, 8, 0, 64), 72), [16], range(0), Clock())
    assert layout.size == 16
    assert layout.offsets[0] != layout.offsets[2] != layout.offsets[1]


def test_stacking_beats_largest_first_on_the_nested_lifetimes_of_a_training_step():
    rng = random.Random(0)
    saved = [Buffer(rng.randint(1, 99), layer, 99 - layer) for layer in range(49)]
    buffers = [*saved, *(Buffer(rng.randint(1, 600), step, step + 1) for step in range(99))]
    stacked = greedy.lowest_first(buffers, 1, 1)
    assert_sound(buffers, stacked, 1)
    assert stacked.size < greedy.greedy(buffers, 1).size


def test_promoting_what_sticks_out_lowers_a_layout():
    buffers = random_buffers(1, 200, steps=60)
    start = greedy.in_order_of_birth(buffers, 16)
    layout = promote(buffers, 16, start, start.size - 16, Clock())
    assert_sound(buffers, layout, 16)
    assert layout.size < start.size


def test_too_many_buffers_to_search_at_once_are_repaired_in_windows():
    cell = next(
        own for seed in range(30) if greedy.greedy(own := random_buffers(seed, 25), 16).size > most_live(own, 16)
    )
    buffers = [
        Buffer(size, first + shift, last + shift) for shift in range(0, 3600, 40) for size, first, last, _ in cell
    ]
    bound, start = most_live(buffers, 16), greedy.greedy(buffers, 16)
    layout = best.tighten(buffers, 16, start, [bound], best.QUICK_EFFORT, Clock(30))
    assert_sound(buffers, layout, 16)
    assert layout.size == bound < start.size
