"""A forward model to its training step."""

import json
from collections.abc import Mapping, Sequence
from math import inf
from numbers import Real
from typing import Any

import onnx
from numpy.typing import NDArray

from hmsched.errors import Error, about, choose, listing
from hmsched.graph import ModelSource
from hmsched.graph.loading import InputValues, Shapes, read_source
from hmsched.graph.onnx.parsing import parse_model, set_metadata
from hmsched.graph.onnx.reader import STATE_KEY
from hmsched.graph.onnx.stored import read_array
from hmsched.rewrite.gradients.forward import Forward, prepare
from hmsched.rewrite.gradients.losses import LABELS, LOSSES
from hmsched.rewrite.gradients.selection import aliases, influencing, trained_weights
from hmsched.rewrite.gradients.sweep import in_running_order, weight_gradients
from hmsched.rewrite.gradients.table import settings
from hmsched.rewrite.gradients.tape import Tape, Term

__all__ = ["backward", "initial_weights"]


def backward(
    model: ModelSource,
    *,
    train: str | Sequence[str] | None = None,
    loss: str | None = None,
    sgd: float | None = None,
    dims: Mapping[str, int] | None = None,
    input_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    input_values: InputValues | None = None,
) -> onnx.ModelProto:
    """The forward and backward pass as one model, in standard operators. The keywords are the command's options."""
    globs = () if train is None else train
    if isinstance(globs, str):
        globs = [globs]
    if not isinstance(globs, list | tuple | set) or not all(isinstance(glob, str) for glob in globs):
        raise Error(f"train must be a glob or a list of them, not {train!r}")
    if train is not None and not globs:
        raise Error("train lists nothing; give a glob, or leave it out to train every weight")
    if loss is not None:
        choose(LOSSES, loss, "loss")
    if sgd is not None and (isinstance(sgd, bool) or not isinstance(sgd, Real) or not 0 < sgd < inf):
        raise Error(f"the learning rate must be a number above 0, not {sgd!r}")
    forward = prepare(model, dims, input_shapes, max_shapes, input_values)
    with about(forward.graphs[0].name):
        return _Step(forward).build(list(globs), loss, None if sgd is None else float(sgd))


def initial_weights(model: ModelSource, step: onnx.ModelProto) -> dict[str, NDArray[Any]]:
    """The model's values for the weights that `sgd` made inputs of its training step."""
    source = read_source(model)
    fed = {value.name for value in step.graph.input} - {tensor.name for tensor in step.graph.initializer}
    with about(source.name):
        stored = (tensor for tensor in parse_model(source).graph.initializer if tensor.name in fed)
        return {tensor.name: read_array(tensor, source.path and source.path.parent) for tensor in stored}


class _Step:
    """Turns the forward model into the step."""

    def __init__(self, forward: Forward) -> None:
        self.forward, self.graph, self.tape = forward, forward.model.graph, Tape(forward)
        self.entries = forward.entries()
        self.inputs: list[onnx.ValueInfoProto] = []
        self.results: list[tuple[onnx.ValueInfoProto, Term]] = []

    def build(self, globs: Sequence[str], loss: str | None, rate: float | None) -> onnx.ModelProto:
        forward, tape = self.forward, self.tape
        outputs = [name for name in forward.graphs[0].outputs if forward.is_float(name)]
        if not outputs:
            raise Error("it has no float output to differentiate; export it with its scores as an output")
        seeds = self._loss(loss, outputs) if loss else self._seeds(outputs)
        weights = trained_weights(forward, self.entries, influencing(forward, self.entries, seeds), globs)
        names = {weight: self._claim(f"{weight}_new" if rate else f"{weight}_grad") for weight in weights}
        self._freeze_settings(weights)
        found = {}
        for weight, gradient in weight_gradients(tape, self.entries, seeds, weights):
            tape.stem = names[weight]
            # The Identity is free where the Sub works in place; elsewhere it is the copy back onto the old weight.
            found[weight] = (tape.term(weight) - gradient * rate).op("Identity") if rate else gradient
        self.results += [(forward.value_info(names[weight], weight), found[weight]) for weight in weights]
        self._write_nodes()
        self._write_declarations()
        if rate:
            self._make_state(names)
        return forward.model

    def _claim(self, name: str) -> str:
        if self.tape.names.new(name) != name:
            raise Error(f"the step needs the name {name!r}, which the model has; give the forward model, or rename it")
        return name

    def _seeds(self, outputs: Sequence[str]) -> dict[str, Term]:
        self.inputs += [self.forward.value_info(self._claim(f"{name}_grad"), name) for name in outputs]
        return {name: Term(self.tape, f"{name}_grad", self.forward.dtype(name)) for name in outputs}

    def _loss(self, kind: str, outputs: list[str]) -> dict[str, Term]:
        if len(outputs) > 1:
            raise Error(
                f"--loss needs one float output, and it has {listing(outputs)}; leave it out and feed their gradients"
            )
        self._claim(LABELS)
        self.tape.stem = self._claim("loss")
        loss = LOSSES[kind](self.tape, self.entries, outputs[0])
        self.inputs.append(loss.labels)
        declared = self.forward.value_info("loss", outputs[0])
        del declared.type.tensor_type.shape.dim[:]
        self.results.append((declared, loss.value))
        return {loss.start: loss.gradient}

    def _freeze_settings(self, weights: Sequence[str]) -> None:
        """Exporters store a bias of zeros and a mean of zeros as one tensor; the mean gets a copy that stays."""
        weight_of, stored = aliases(self.forward, self.entries), {t.name: t for t in self.graph.initializer}
        trained, copies = set(weights), {}
        for position, entry in enumerate(self.entries):
            for index in range(len(entry.inputs) - len(settings(entry)), len(entry.inputs)):
                weight = weight_of.get(entry.inputs[index], "")
                if weight in trained:
                    if weight not in copies:
                        copy = self.graph.initializer.add()
                        copy.CopyFrom(stored[weight])
                        copies[weight] = copy.name = self.tape.names.new(f"{weight}_frozen")
                        self.forward.copies[copy.name] = weight
                    entry.proto.input[index] = copies[weight]
                    self.entries[position] = entry._replace(inputs=tuple(entry.proto.input))

    def _write_nodes(self) -> None:
        made, renamed = {node.output[0] for node in self.tape.nodes}, {}
        for declared, term in self.results:
            if term.name in made and term.name not in renamed:
                renamed[term.name] = declared.name
            else:
                self.tape.nodes.append(onnx.helper.make_node("Identity", [term.name], [declared.name], declared.name))
        for node in self.tape.nodes:
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]
        ordered = onnx.GraphProto(node=in_running_order([entry.proto for entry in self.entries], self.tape))
        del self.graph.node[:]
        self.graph.node.extend(ordered.node)
        self.graph.initializer.extend(self.tape.initializers)

    def _write_declarations(self) -> None:
        """Sizes that were given are now fixed, since the backward pass holds for no others."""
        graph = self.forward.graphs[0]
        for value in (*self.graph.input, *self.graph.output, *self.graph.value_info):
            if value.type.HasField("tensor_type") and (value.name in graph.tensors or value.name in graph.constants):
                value.type.CopyFrom(self.forward.value_info(value.name, value.name).type)
        for value in self.inputs:
            if not all(dim.WhichOneof("value") for dim in value.type.tensor_type.shape.dim):
                raise Error(f"the size of the step's input {value.name!r} cannot be stated; {self._how_to_fix_sizes()}")
        self.graph.input.extend(self.inputs)
        self.graph.output.extend(declared for declared, _ in self.results)

    def _how_to_fix_sizes(self) -> str:
        if dispute := self.forward.dispute():
            return dispute
        return f"give {self.forward.batch_flag}" if self.forward.batch else "export it with outputs of fixed size"

    def _make_state(self, new_names: Mapping[str, str]) -> None:
        fields: tuple[Any, ...] = (self.graph.initializer, self.graph.input, self.graph.value_info)
        for field in fields:
            for index in reversed([index for index, item in enumerate(field) if item.name in new_names]):
                del field[index]
        self.graph.input.extend(self.forward.value_info(weight, weight) for weight in new_names)
        pairs = {**self.forward.graphs[0].state, **{new: weight for weight, new in new_names.items()}}
        set_metadata(self.forward.model, STATE_KEY, json.dumps(pairs))
