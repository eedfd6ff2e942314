"""The command line that makes a plan, for the reader to paste."""

import shlex
from collections.abc import Mapping
from dataclasses import fields

from hmsched.graph import Graph
from hmsched.plans import Options
from hmsched.plans.options import flag
from hmsched.terminal import printable

_REPEATABLE = {
    "dims": "--dim",
    "input_shapes": "--input-shape",
    "max_shapes": "--max-shape",
    "input_values": "--input-value",
}


def command_line(verb: str, graph: Graph, options: Options, *more: str) -> str:
    """Every option that is not the default becomes a flag. The words are quoted for a POSIX shell."""
    path = graph.source.given_path if graph.source else None
    if path and path.startswith("-"):
        path = f"./{path}"
    words = ["hmsched", verb]
    for name in (field.name for field in fields(options) if options.is_given(field.name)):
        value = getattr(options, name)
        if isinstance(value, Mapping):
            for key, item in value.items():
                words += [_REPEATABLE.get(name, flag(name)), f"{key}={item}"]
        else:
            words += [flag(name)] if value is True else [flag(name), str(value)]
    return printable(shlex.join([*words, path or "MODEL", *more]))
