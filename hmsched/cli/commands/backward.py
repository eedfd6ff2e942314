"""`hmsched backward`."""

import shlex
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hmsched.cli.options import PATH, model_argument, shape_options
from hmsched.cli.outputs import check_files
from hmsched.errors import Error, listing
from hmsched.files import replacing
from hmsched.terminal import printable
from hmsched.units import format_shape
from hmsched.viz.style import counted

if TYPE_CHECKING:
    import onnx


@click.command("backward")
@model_argument
@click.option("-o", "--output", type=PATH, metavar="FILE.onnx", required=True, help="Where to write the step.")
@click.option(
    "--train",
    metavar="GLOB",
    multiple=True,
    help="Train the initializers of this name; 'node:GLOB' for the weights of those nodes, 'bias:GLOB' for their "
    "biases. Repeatable.  [default: all but scalars]",
)
@click.option(
    "--loss",
    type=click.Choice(["cross-entropy", "mse"]),
    help="Take `labels` in place of the outputs' gradients, and give `loss`.",
)
@click.option(
    "--sgd",
    type=float,
    metavar="RATE",
    help="Take the trained weights as inputs, and give them updated in place, as NAME_new.",
)
@click.option("--save-weights", type=PATH, metavar="FILE.npz", help="With --sgd: write the weights to start from.")
@shape_options
def command(model: Path, output: Path, train: tuple[str, ...], save_weights: Path | None, **options: Any) -> None:
    """Write a model's training step: its forward and backward pass.

    The step has an input NAME_grad for each float output, and an output NAME_grad for each trained weight.
    Plan it, verify it or fit it like any other model.
    """
    from hmsched.graph.onnx.files import write_model
    from hmsched.rewrite.training import backward, initial_weights

    if save_weights and options["sgd"] is None:
        raise Error("--save-weights needs --sgd; without it the weights stay in the model")
    check_files([output], [".onnx"], model)
    if save_weights:
        check_files([save_weights], [".npz"], model)
    step = backward(model, train=train or None, **options)
    weights = initial_weights(model, step) if save_weights else {}
    write_model(step, output, model.absolute())
    if save_weights:
        _write_arrays(save_weights, weights)
    click.echo("\n".join(map(printable, _summary(step, output, options["sgd"] is not None, save_weights))))


def _write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """As `numpy.savez` does, which cannot take a name such as `file`."""
    from numpy.lib.format import write_array

    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, array)


def _summary(step: "onnx.ModelProto", output: Path, updates: bool, saved: Path | None) -> list[str]:
    from hmsched.graph.onnx.inputs import stored_dims

    stored, made = {tensor.name for tensor in step.graph.initializer}, {value.name for value in step.graph.output}
    fed = {value.name: stored_dims(value.type) or [] for value in step.graph.input if value.name not in stored}
    if updates:
        trained = [name for name in fed if f"{name}_new" in made]
    else:
        trained = [tensor.name for tensor in step.graph.initializer if f"{tensor.name}_grad" in made]
    inputs = [f"{name} {format_shape(dims)}" for name, dims in fed.items() if name not in trained]
    lines = [
        f"Wrote {output}, which trains {counted(len(trained), 'weight')}: {listing(trained, 3)}.",
        f"Inputs: {', '.join(inputs)}" + ("; and those weights." if updates else "."),
    ]
    if updates:
        lines.append(f"Their first values are in {saved}." if saved else "--save-weights writes their first values.")
    aliased = {node.input[0] for node in step.graph.node if node.op_type == "Identity"}
    if shared := [name for name in trained if name in aliased]:
        lines.append(f"Stored once for several layers, and so trained as one: {listing(shared, 3)}.")
    batch = next((dim for dims in fed.values() for dim in dims if isinstance(dim, str)), None)
    flags = ["--dim", f"{batch}=N"] if batch else []
    if batch:
        lines.append(f"The dim {batch!r} stays symbolic. A step that is written for one size may need less memory.")
    return [*lines, f"Next: {shlex.join(['hmsched', 'plan', str(output), *flags])}"]
