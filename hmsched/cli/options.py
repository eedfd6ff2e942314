"""The options that the commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from hmsched.api.saving import SUFFIXES
from hmsched.arena.greedy import ALLOCATORS
from hmsched.cli.progress import progress_bar
from hmsched.errors import Error
from hmsched.export.c_header import DEFAULT_PREFIX, check_prefix
from hmsched.memory import IO_MODES, REUSE
from hmsched.plans.options import SCHEDULERS
from hmsched.targets import TARGETS
from hmsched.targets.arm import ALGORITHM_NAMES
from hmsched.units import parse_size

Command = Callable[..., Any]
PATH = click.Path(path_type=Path)


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except Error as error:
        raise click.BadParameter(str(error)) from None


SIZE = click.types.FuncParamType(_size)
SIZE.name = "size"


def _pairs(
    flag: str, name: str, metavar: str, text: str, convert: Callable[[str], object] = str
) -> Callable[[Command], Command]:
    """A repeatable NAME=VALUE option, as a dict. The last `=` divides them, since a name may hold one."""

    def collect(ctx: click.Context, param: click.Parameter, items: tuple[str, ...]) -> dict[str, object]:
        result: dict[str, object] = {}
        for item in items:
            key, _, given = item.rpartition("=")
            try:
                value = convert(given)
            except ValueError:
                key = ""
            if not key:
                hint = ", with a whole number" if convert is int else ""
                raise click.BadParameter(f"write {item!r} as {metavar}{hint}")
            if result.setdefault(key, value) != value:
                raise click.BadParameter(f"{key!r} is given two different values")
        return result

    return click.option(flag, name, metavar=metavar, multiple=True, callback=collect, help=f"{text} Repeatable.")


def _choice(flag: str, names: Any, text: str) -> Callable[[Command], Command]:
    return click.option(flag, type=click.Choice(list(names)), default=next(iter(names)), help=text, show_default=True)


def files_option(text: str, required: bool = False) -> Callable[[Command], Command]:
    """`-o`, as the tuple `outputs`."""
    looks: dict[str, Any] = {"metavar": "FILE", "help": f"{text} Repeatable."}
    return click.option("-o", "--output", "outputs", type=PATH, multiple=True, required=required, **looks)


def _all(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _with_progress(command: Command) -> Command:
    @wraps(command)
    def run(**options: Any) -> Any:
        with progress_bar(options["time_limit"]) as progress:
            return command(progress=progress, **options)

    return run


model_argument = click.argument("model", type=PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else on standard output.")

shape_options = _all(
    _pairs("--dim", "dims", "NAME=VALUE", "Bind a symbolic dim.", int),
    _pairs("--input-shape", "input_shapes", "NAME=1x3x224x224", "Set an input's shape."),
    _pairs("--max-shape", "max_shapes", "TENSOR=100x3", "Bound a shape that depends on data."),
    _pairs(
        "--input-value", "input_values", "NAME=VALUE", "Fix a scalar input; a branch that it rules out is not planned."
    ),
)

# These also pass `progress` to the command.
packing_options = _all(
    _choice("--allocator", ALLOCATORS, "How to choose offsets."),
    click.option(
        "--align", type=click.IntRange(1), metavar="N", help="Align offsets to N bytes.  [default: 64, or the target's]"
    ),
    click.option(
        "--time-limit",
        type=click.FloatRange(0),
        default=10,
        metavar="SECONDS",
        show_default=True,
        help="Stop searching then, with the best so far.",
    ),
    click.option(
        "--budget", type=SIZE, help="The bytes that the arena may take: 262144, 0x40000, 256KiB, 1.5M (all binary)."
    ),
    _with_progress,
)

# The keywords of `hmsched.plan`.
planning_options = _all(
    shape_options,
    _choice("--scheduler", SCHEDULERS, "How to order the steps."),
    click.option(
        "--reuse",
        type=click.Choice(list(REUSE)),
        help="Which outputs may lie on their inputs. With overlap, name the kernels by --target.  "
        "[default: inplace, or the target's]",
    ),
    _choice("--io", IO_MODES, "Inputs may be overwritten; stay intact; or, like the outputs, lie outside the arena."),
    _pairs(
        "--state",
        "state",
        "OUT=IN",
        "Put an output on the input that it becomes in the next run. A * on each side pairs many.",
    ),
    click.option(
        "--target",
        type=click.Choice(list(TARGETS)),
        help="The kernels that will run the plan.  [default: by the model's format]",
    ),
    click.option("--conv", type=click.Choice(ALGORITHM_NAMES), help="For arm-cpu: use this wherever it applies."),
    click.option("--max-constants", type=SIZE, help="For arm-cpu: bound the constants, which Winograd enlarges."),
    click.option("--fuse", is_flag=True, help="Count fused kernels as one step."),
    click.option("--quantized-io", is_flag=True, help="For c: pass integers where the model quantises floats."),
    click.option("--channels-last", is_flag=True, help="For c: pass and get images as NHWC."),
    click.option("--slow-ram", type=SIZE, help="For c: a second, slower memory. --ram then bounds the fast one."),
    click.option("--ram", type=SIZE, help="The RAM that you have, for the arena and all else that the target needs."),
    packing_options,
)

prefix_option = click.option(
    "--c-prefix",
    metavar="NAME",
    callback=lambda ctx, param, value: value if value is None else check_prefix(value),
    help=f"What the names in C start with.  [default: the stem of a .c file, or else {DEFAULT_PREFIX}]",
)
output_options = _all(files_option(f"Write a file, by its suffix: {' '.join(SUFFIXES)}."), prefix_option)
