"""Whole numbers that are known only to lie in a range.

A data-dependent dim is a polynomial in unknowns, each with its own range. Keeping the formula, and not only
its ends, is what makes `100 - count` largest at a count of 0, and `(count * 80) // count` exactly 80.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import count, product
from math import inf, prod
from typing import TypeAlias, cast

_MOST_TERMS = 16  # a longer formula is replaced by its range, so that no model can make them explode
_MOST_CHOICES = 6
_HUGE = 2**400  # beyond this an end counts as infinite, which keeps the arithmetic cheap
_serials = count()


class Unknown:
    """One number that only a run decides."""

    __slots__ = ("at_least", "high", "is_choice", "low", "serial")

    def __init__(self, low: float, high: float, at_least: tuple["Dim", ...] = (), is_choice: bool = False) -> None:
        self.low, self.high = (low if low > -_HUGE else -inf), (high if high < _HUGE else inf)
        self.at_least, self.is_choice, self.serial = at_least, is_choice, next(_serials)


Monomial: TypeAlias = tuple[Unknown, ...]


class Ranged:
    """A polynomial in unknowns. Two are equal when they are the same number in every run."""

    __slots__ = ("terms",)

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = terms

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ranged) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __repr__(self) -> str:
        return "{}..{}".format(*ends(self))

    def __add__(self, other: "Dim") -> "Dim":
        return _polynomial([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: "Dim") -> "Dim":
        return _polynomial((a + b, x * y) for a, x in self.terms.items() for b, y in _terms(other).items())

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Dim":
        return self * -1

    def __sub__(self, other: "Dim") -> "Dim":
        return self + -other

    def __rsub__(self, other: "Dim") -> "Dim":
        return -self + other

    def __floordiv__(self, other: "Dim") -> "Dim":
        return _quotient(self, other)

    def __rfloordiv__(self, other: "Dim") -> "Dim":
        return _quotient(other, self)


Dim: TypeAlias = int | Ranged
Shape: TypeAlias = tuple[Dim, ...]


def between(low: float, high: float, at_least: tuple[Dim, ...] = ()) -> Dim:
    """A new number in the range, tied to no other."""
    return cast(int, low) if low == high else Ranged({(Unknown(low, high, at_least),): 1})


def choice() -> Dim:
    """1 if a branch is taken, else 0."""
    return Ranged({(Unknown(0, 1, is_choice=True),): 1})


def ends(dim: Dim) -> tuple[float, float]:
    """The least and the most that `dim` can be."""
    if not isinstance(dim, Ranged):
        return dim, dim
    least: float = 0
    most: float = 0
    for monomial, factor in dim.terms.items():
        span: tuple[float, float] = (factor, factor)
        for part in monomial:
            corners = [a * b if a and b else 0 for a in span for b in (part.low, part.high)]
            span = (-inf if min(corners) < -_HUGE else min(corners), inf if max(corners) > _HUGE else max(corners))
        least, most = least + span[0], most + span[1]
    return least, most


def low(dim: Dim) -> float:
    return ends(dim)[0]


def high(dim: Dim) -> float:
    return ends(dim)[1]


def is_fixed(dims: Iterable[Dim]) -> bool:
    return Ranged not in map(type, dims)


def elements(shape: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in shape:
        total = total * dim
    return total


def ceil_div(a: Dim, b: int) -> Dim:
    return (a + (b - 1)) // b


# The caches give the same operands the same unknown, so that equal formulas stay equal.
@lru_cache(maxsize=4096, typed=True)
def maximum(a: Dim, b: Dim) -> Dim:
    least, most = ends(a - b)
    if least >= 0 or most <= 0:
        return a if least >= 0 else b
    return between(max(low(a), low(b)), max(high(a), high(b)), at_least=(a, b))


@lru_cache(maxsize=4096, typed=True)
def minimum(a: Dim, b: Dim) -> Dim:
    least, most = ends(a - b)
    if least >= 0 or most <= 0:
        return b if least >= 0 else a
    return between(min(low(a), low(b)), min(high(a), high(b)))


def either(a: Dim, b: Dim) -> Dim:
    """A number that is `a` in some runs and `b` in others."""
    return a if a == b else between(min(low(a), low(b)), max(high(a), high(b)))


def narrow(dim: Dim, bound: int) -> None:
    """Record the promise that `dim` is at most `bound`, in the unknowns behind it where that is possible."""
    pending = [(dim, bound)]
    while pending:
        dim, bound = pending.pop()
        terms = dict(_terms(dim))
        rest = terms.pop((), 0)
        if len(terms) == 1:
            ((monomial, factor),) = terms.items()
            if len(monomial) == 1 and factor > 0 and monomial[0].low <= (bound - rest) // factor < monomial[0].high:
                monomial[0].high = most = (bound - rest) // factor
                pending += [(operand, most) for operand in monomial[0].at_least]


def largest(shape: Shape) -> tuple[int, ...]:
    """The shape with the most elements. Dims that depend on one branch being taken are not mixed with the other's."""
    if is_fixed(shape):
        return cast(tuple[int, ...], shape)
    parts = {part for dim in shape for monomial in _terms(dim) for part in monomial if part.is_choice}
    choices = sorted(parts, key=lambda part: part.serial)[:_MOST_CHOICES]
    cases = (dict(zip(choices, taken, strict=True)) for taken in product((1, 0), repeat=len(choices)))
    return max((tuple(max(0, int(high(_given(dim, case)))) for dim in shape) for case in cases), key=prod)


def _given(dim: Dim, case: Mapping[Unknown, int]) -> Dim:
    return _polynomial(
        (tuple(part for part in monomial if part not in case), factor * prod(case.get(part, 1) for part in monomial))
        for monomial, factor in _terms(dim).items()
    )


def _terms(dim: Dim) -> Mapping[Monomial, int]:
    return dim.terms if isinstance(dim, Ranged) else {(): dim}


def _polynomial(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    merged: dict[Monomial, int] = {}
    for monomial, factor in terms:
        key = tuple(sorted(monomial, key=lambda part: part.serial))
        merged[key] = merged.get(key, 0) + factor
    merged = {monomial: factor for monomial, factor in merged.items() if factor}
    if not merged.keys() - {()}:
        return merged.get((), 0)
    if max(len(merged), *map(len, merged)) > _MOST_TERMS or max(map(abs, merged.values())) > _HUGE:
        return between(*ends(Ranged(merged)))
    return Ranged(merged)


@lru_cache(maxsize=4096, typed=True)
def _quotient(a: Dim, b: Dim) -> Dim:
    if (exact := _exact_quotient(a, b)) is not None:
        return exact
    (least, most), (least_divisor, most_divisor) = ends(a), ends(b)
    if least_divisor < 0:
        return between(-inf, inf)

    def divided(x: float, y: float) -> float:
        if abs(x) == inf:
            return x
        if y == inf:
            return -1 if x < 0 else 0
        return x // y

    # A run that divides by zero fails, so that case needs no size.
    corners = [divided(x, max(y, 1)) for x in (least, most) for y in (least_divisor, most_divisor)]
    return between(min(corners), max(corners))


def _exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """`a / b` if that is a polynomial, by long division on the leading terms."""

    def leading(dim: Dim) -> tuple[Monomial, int]:
        return max(_terms(dim).items(), key=lambda term: (len(term[0]), [part.serial for part in term[0]]))

    divisor, scale = leading(b)
    quotient: Dim = 0
    for _ in range(_MOST_TERMS + 1):
        if a == 0:
            return quotient
        monomial, factor = leading(a)
        if factor % scale or any(monomial.count(part) < divisor.count(part) for part in divisor):
            return None
        rest = list(monomial)
        for part in divisor:
            rest.remove(part)
        term = _polynomial([(tuple(rest), factor // scale)])
        quotient, a = quotient + term, a - term * b
    return None
