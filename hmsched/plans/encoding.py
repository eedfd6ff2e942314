"""Plans to and from JSON, driven by the fields of their dataclasses."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from hmsched.errors import Error
from hmsched.frozen import FrozenDict

FORMAT = 1
OPTIONAL = {"stored": "unless default"}
NOT_STORED = {"stored": "never"}
T = TypeVar("T")


def encode(plan: object) -> dict[str, Any]:
    return {"format": FORMAT, **_plain(plan)}


def to_text(data: Mapping[str, Any]) -> str:
    """JSON with one line for each field, step and tensor, so that two plans can be compared with diff."""

    def spelled(value: object) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f" {json.dumps(key)}: {spelled(value)}" for key, value in data.items()) + "\n}\n"


def decode(kind: type[T], text: str | bytes) -> T:
    """Fields that this release does not know are passed over, so a format can gain some without a new number."""
    cure = "write one with `hmsched plan MODEL -o plan.json`"
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Error(f"this is not a plan, or it is cut short ({error}); {cure}") from None
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise Error(f"this JSON is not a plan; {cure}")
    if data["format"] != FORMAT:
        raise Error(f"this plan is in format {data['format']}, and this release reads format {FORMAT}; upgrade hmsched")
    result: T = _typed(kind, data, "the plan")
    return result


@cache
def _stored_fields(kind: Any) -> list[tuple[str, object]]:
    """Each stored field's name, and the value for which it is left out."""
    return [
        (f.name, f.default if f.metadata == OPTIONAL else MISSING) for f in fields(kind) if f.metadata != NOT_STORED
    ]


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, tuple):
        return list(value) if not value or isinstance(value[0], int | str) else [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    kind: Any = type(value)
    return {name: _plain(item) for name, omitted in _stored_fields(kind) if (item := getattr(value, name)) != omitted}


_hints = cache(get_type_hints)


def _typed(kind: Any, value: Any, where: str) -> Any:
    if get_origin(kind) is UnionType:
        return None if value is None else _typed(next(k for k in get_args(kind) if k is not NoneType), value, where)
    if get_origin(kind) is tuple and isinstance(value, list):
        return tuple(_typed(get_args(kind)[0], item, where) for item in value)
    if get_origin(kind) is Mapping and isinstance(value, dict):
        return FrozenDict((key, _typed(get_args(kind)[1], item, where)) for key, item in value.items())
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        for required in (
            f.name for f in fields(kind) if f.default is f.default_factory is MISSING and f.name not in value
        ):
            raise Error(f"{where} lacks its {required!r}; plan the model again")
        names = (name for name, _ in _stored_fields(kind) if name in value)
        return kind(**{name: _typed(_hints(kind)[name], value[name], f"the plan's {name!r}") for name in names})
    if type(value) is not kind:
        raise Error(f"{where} holds {str(value)[:40]!r}, which is of the wrong type; plan the model again")
    return value
