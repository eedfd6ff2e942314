"""Arithmetic on ranges, against every value that the unknowns can take."""

import itertools
import operator
import random
from math import inf, prod

import pytest

from hmsched.graph.ranges import between, ceil_div, choice, either, ends, high, largest, maximum, minimum, narrow

OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.floordiv, operator.floordiv),
    (maximum, max),
    (minimum, min),
    (either, lambda a, b: a if (a + b) % 2 else b),
    (lambda a, b: ceil_div(a, 3), lambda a, b: -(-a // 3)),
]


def formulas(seed):
    """Random formulas in three unknowns, each with its values over all runs."""
    rng = random.Random(seed)
    spans = [range(start, start + rng.randint(2, 5)) for start in rng.choices([-3, 0, 0, 1, 2], k=2)]
    runs = list(itertools.product(*spans, (0, 1)))
    unknowns = [*(between(span[0], span[-1]) for span in spans), choice()]
    found = [(unknown, [run[index] for run in runs]) for index, unknown in enumerate(unknowns)]
    found += [(number, [number] * len(runs)) for number in rng.sample(range(-3, 9), 2)]
    for _ in range(12):
        (ranged, exact), (a, xs), (b, ys) = rng.choice(OPERATIONS), rng.choice(found), rng.choice(found)
        if exact is not operator.floordiv or 0 not in ys:
            found.append((ranged(a, b), list(map(exact, xs, ys))))
    return found


@pytest.mark.parametrize("batch", range(4))
def test_a_range_holds_every_value_and_equal_formulas_have_equal_values(batch):
    for seed in range(batch * 150, (batch + 1) * 150):
        found = formulas(seed)
        for formula, values in found:
            least, most = ends(formula)
            assert least <= min(values) <= max(values) <= most, seed
        assert all(xs == ys for (a, xs), (b, ys) in itertools.combinations(found, 2) if a == b), seed


def test_the_largest_shape_has_as_many_elements_as_any_run():
    for seed in range(300):
        dims = [(formula, values) for formula, values in formulas(seed)[-4:] if high(formula) < inf]
        runs = [run for run in zip(*(values for _, values in dims), strict=True) if min(run) >= 0]
        assert prod(largest(tuple(formula for formula, _ in dims))) >= max(map(prod, runs), default=0), seed


def test_a_promise_narrows_no_range_beyond_the_runs_that_keep_it():
    for seed in range(300):
        found = formulas(seed)
        promised, values = found[-1]
        bound = sorted(values)[len(values) // 2]
        narrow(promised, bound)
        for formula, others in found:
            least, most = ends(formula)
            assert all(least <= other <= most for other, value in zip(others, values, strict=True) if value <= bound)


def test_a_formula_keeps_what_its_ends_would_lose():
    count = between(0, 100)
    assert (100 - count) + count == 100
    assert (count * 80) // count == 80
