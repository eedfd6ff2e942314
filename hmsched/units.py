"""Sizes and shapes as people type and read them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from numbers import Integral

from hmsched.errors import Error

_SIZE = re.compile(r"(\d{1,3}(?:,\d{3}){2,}|\d{1,3},\d{3}(?!\s*[kmgt])|\d+\.?\d*|\.\d+)\s*(?:([kmgt])i?)?(?:b|bytes?)?")


def whole(value: object, what: str, least: int = 0) -> int:
    """`value` as an int, provided that it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise Error(f"{what} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def parse_size(size: float | str) -> int:
    """Bytes from `262144`, `0x40000`, `256KiB`, `256 KB` or `1.5M`; every suffix is binary."""
    if not isinstance(size, str):
        return whole(int(size) if isinstance(size, float) and size.is_integer() else size, "a size in bytes")
    text = size.strip().lower().replace("_", "")
    if re.fullmatch(r"0x[0-9a-f]{1,32}", text):
        return int(text, 16)
    match = _SIZE.fullmatch(text) if len(text) < 40 else None
    if match:
        amount = Fraction(match[1].replace(",", ""))
        if match[2] or amount.denominator == 1:
            return int(amount * 1024 ** " kmgt".index(match[2] or " "))
    raise Error(f"{size!r} is not a size; write it as 262144, 0x40000, 256KiB or 1.5M")


def parse_shape(shape: str | Sequence[int]) -> tuple[int, ...]:
    """Dims from `1x3x224x224`, `1,3,224,224` or a sequence; the empty text is a scalar."""
    if isinstance(shape, str):
        text = shape.strip().strip("[]()").strip().rstrip(",")
        dims = [part.strip() for part in re.split(r"[xX×,]", text)] if text not in ("", "scalar") else []
        if all(re.fullmatch(r"[0-9]{1,19}", dim) for dim in dims):
            return tuple(map(int, dims))
    elif hasattr(shape, "__iter__"):
        return tuple(whole(dim, "each dim of a shape") for dim in shape)
    raise Error(f"{shape!r} is not a shape; write whole numbers, as in 1x3x224x224")


def parse_number(value: object) -> int | float | None:
    """A number from text, `true`, `false` or an array of one element; None if it is none of these."""
    if getattr(value, "size", 0) == 1 and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, str):
        text = {"true": "1", "false": "0"}.get(value.strip().lower(), value)
        for parse in (int, float):
            with suppress(ValueError):
                return parse(text)
    return value if isinstance(value, int | float) else None


def format_shape(shape: Sequence[object]) -> str:
    """Dims as `1x3x224x224`. Names would run into the `x`, so a shape that has any is `[1, 3, 32*h, width]`."""
    if any(isinstance(dim, str) and not re.fullmatch("[A-Z?]", dim) for dim in shape):
        return f"[{', '.join(map(str, shape))}]"
    return "x".join(map(str, shape)) or "scalar"


def format_size(size: float) -> str:
    """Bytes in the largest binary unit that keeps the figure at or above one."""
    if abs(size) < 1024:
        return f"{size:.0f} B"
    power = next((power for power in (1, 2, 3) if abs(size) < 1024 ** (power + 1)), 4)
    return f"{size / 1024**power:,.{1 if power == 1 else 2}f} {' KMGT'[power]}iB"


def round_up(size: int, alignment: int) -> int:
    """The least multiple of `alignment` that is not below `size`."""
    return -(-size // alignment) * alignment
