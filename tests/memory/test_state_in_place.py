"""Caches that a scatter updates, and state pairs with a `*`."""

import numpy as np
import pytest

import hmsched
from hmsched.run import Executor

from support import SHARED, model, needs_shared, run_onnx

CACHE_BYTES = 4096
ONE = """(float[64,16] cache, int64[1,1] at, float[1,16] k) => (float[64,16] new, float[1,1] y) {
    new = ScatterND(cache, at, k)  y = ReduceSum(new) }"""
THREE = """(float[64,16] cache, int64[1,1] at, float[1,16] k) => (float[64,16] new, float[1,1] y) {
    a = ScatterND(cache, at, k)  y = ReduceSum(a)  n = Neg(k)  b = ScatterND<reduction="add">(a, at, n)
    e = Exp(k)  new = ScatterND<reduction="add">(b, at, e) }"""
LAYERS = """(float[4] past_0_k, float[4] past_1_k, float[4] x) => (float[4] present_0_k, float[4] present_1_k) {
    present_0_k = Add(past_0_k, x)  present_1_k = Mul(past_1_k, x) }"""


def test_a_scatter_from_a_state_to_itself_works_in_place_by_default():
    plan = hmsched.plan(model(ONE), state={"new": "cache"})
    assert plan.offsets["new"] == plan.offsets["cache"]
    assert plan.arena_bytes == CACHE_BYTES + 128
    assert hmsched.verify(plan)


def test_by_default_no_other_scatter_works_in_place():
    assert hmsched.plan(model(ONE)).arena_bytes > 2 * CACHE_BYTES
    assert hmsched.plan(model(THREE), state={"new": "cache"}).arena_bytes > 2 * CACHE_BYTES


@pytest.mark.parametrize("reuse", ["none", "hmcos"])
def test_a_stricter_level_refuses_to_update_a_state(reuse):
    with pytest.raises(hmsched.Error, match="cannot work in place"):
        hmsched.plan(model(ONE), state={"new": "cache"}, reuse=reuse)


def test_under_overlap_a_cache_is_held_once_through_any_number_of_scatters():
    plan = hmsched.plan(model(THREE), state={"new": "cache"}, reuse="overlap")
    assert len({plan.offsets[name] for name in ("cache", "a", "b", "new")}) == 1
    assert plan.optimal and plan.arena_bytes < CACHE_BYTES + 512

    executor, cache = Executor(plan), np.ones((64, 16), "float32")
    for row in range(3):
        feeds = {"at": np.array([[row]]), "k": np.full((1, 16), row, "float32")}
        found = executor.run(feeds | ({} if row else {"cache": cache}))
        cache = run_onnx(model(THREE), feeds | {"cache": cache})["new"]
        np.testing.assert_array_equal(found["new"], cache)


def test_a_scatter_never_updates_what_it_also_takes_its_values_from():
    text = """(float[16] x) => (float[16] y) {
        at = Constant<value=int64[16,1] {15,14,13,12,11,10,9,8,7,6,5,4,3,2,1,0}>()
        same = Identity(x)  y = ScatterND(x, at, same) }"""
    assert hmsched.plan(model(text), reuse="overlap").arena_bytes == 128


@needs_shared
@pytest.mark.parametrize("name", ["kv_scatternd", "kv_tensorscatter"])
def test_a_decoders_cache_is_held_once(name):
    plan = hmsched.plan(SHARED / "faults" / f"{name}.onnx", state={"new": "cache"})
    assert plan.arena_bytes < 262_144 + 8192
    assert hmsched.verify(plan)


@needs_shared
def test_a_streaming_denoiser_updates_its_three_caches():
    plan = hmsched.plan(SHARED / "micro" / "gtcrn_simple.onnx", state={"*_cache_out": "*_cache"}, reuse="overlap")
    assert len(plan.state) == 3 and plan.arena_bytes <= 166_144
    assert hmsched.verify(plan)


def test_a_star_pairs_every_layer(command, saved, tmp_path):
    path, stored = saved(model(LAYERS)), tmp_path / "plan.json"
    assert command("plan", path, "--state", "present_*=past_*", "-o", stored).status == 0
    assert hmsched.load_plan(stored).state == {"present_0_k": "past_0_k", "present_1_k": "past_1_k"}
    assert command("verify", path, "--plan", stored, "--state", "present_*_k=past_*_k").status == 0


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"present_*": "past_0_k"}, r"exactly one \* on each side"),
        ({"present_*_*": "past_*_*"}, r"exactly one \* on each side"),
        ({"next_*": "past_*"}, "matches no output"),
        ({"present_*": "past.*"}, "'past.0_k', which is not an input"),
        ({"present_*": "past_*", "present_0_k": "x"}, "on both 'past_0_k' and 'x'"),
    ],
)
def test_a_pattern_that_does_not_pair_up_is_refused(state, message):
    with pytest.raises(hmsched.Error, match=message):
        hmsched.plan(model(LAYERS), state=state)
