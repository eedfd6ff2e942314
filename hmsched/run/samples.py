"""Inputs to verify with: the user's, or seeded ones that are valid for the model."""

import os
import re
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from hmsched.errors import Error
from hmsched.graph import Graph, Node
from hmsched.graph.core import element_bits
from hmsched.graph.onnx.types import Array, numpy_dtype
from hmsched.graph.traits import VIEWS

InputData = str | os.PathLike[str] | Mapping[str, Any]

_PASSES_ON = VIEWS | {"Cast", "Expand", "Transpose", "Slice", "Concat", "Tile"}
_EMBEDDING_TABLES = {0: 2, 1: 4, 8: 3}  # EmbedLayerNormalization's inputs of ids, and the table of each


def read_input_data(data: InputData | None) -> dict[str, Any]:
    if data is None or isinstance(data, Mapping):
        return dict(data or {})
    if not isinstance(data, str | os.PathLike):
        raise Error(f"input data is an .npz file or a dict of arrays by name, not {type(data).__name__}")
    try:
        file = BytesIO(Path(data).read_bytes())
    except (OSError, ValueError) as error:
        raise Error(f"{data} cannot be read: {getattr(error, 'strerror', error)}") from None
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return {name: archive[name] for name in archive.files}
    except Exception as error:  # zipfile, each decompressor and NumPy's parser of headers have errors of their own
        raise Error(
            f"{data} is not an .npz file of arrays, or it is damaged ({str(error)[:100]}); "
            "write one with numpy.savez(FILE, NAME=array)"
        ) from None


def fixed_inputs(graph: Graph) -> dict[str, Array]:
    """The inputs whose values the graph was read with."""
    return {
        name: np.full(graph.tensors[name].shape, value, numpy_dtype(graph.tensors[name].dtype))
        for name, value in graph.input_values.items()
    }


def seeded_inputs(graph: Graph) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    samples = {name: np.asarray(_sample(graph, name, rng)) for name in graph.inputs}
    typed = {name: sample.astype(numpy_dtype(graph.tensors[name].dtype)) for name, sample in samples.items()}
    return typed | fixed_inputs(graph)


def _sample(graph: Graph, name: str, rng: np.random.Generator) -> Any:
    tensor = graph.tensors[name]
    if "int" not in tensor.dtype and tensor.dtype != "bool":
        return rng.uniform(0.1, 1, tensor.shape) if np.prod(tensor.shape) <= 4 else rng.standard_normal(tensor.shape)
    if limits := [limit for node, operand in _uses(graph, name) if (limit := _index_limit(graph, node, operand))]:
        return rng.integers(0, min(*limits, 2 ** (min(31, element_bits(tensor.dtype)) - 1)), tensor.shape)
    if re.search("mask|len", name, re.IGNORECASE):
        return np.ones(tensor.shape)
    if tensor.dtype in ("int8", "uint8"):
        least = np.iinfo(tensor.dtype).min
        return rng.integers(least, least + 256, tensor.shape)
    if tensor.dtype != "bool" and any(node.op == "Loop" for node, _ in _uses(graph, name)):
        return np.full(tensor.shape, 3)  # enough trips for a state to be carried over
    return rng.integers(0, 2, tensor.shape) if tensor.shape else 1  # 0 and 1 are valid as nearly anything


def _uses(graph: Graph, name: str) -> list[tuple[Node, str]]:
    """The nodes that get a tensor's values, perhaps rearranged, each with the name that it reads them by."""
    uses, names, seen = [], [name], {name}
    for operand in names:
        for node in (graph.nodes[reader] for reader in graph.readers[operand]):
            uses += [(part, operand) for part in node.unfused]
            if node.kind in _PASSES_ON and node.outputs[0] not in seen:
                seen.add(node.outputs[0])
                names.append(node.outputs[0])
    return uses


def _index_limit(graph: Graph, node: Node, operand: str) -> int | None:
    """How many entries there are in the table that `operand` indexes, if it does."""
    if operand not in node.inputs:
        return None
    position = node.inputs.index(operand)
    if node.op in ("Gather", "GatherElements", "GatherBlockQuantized") and position == 1:
        axis: int = node.attributes.get("axis", node.attributes.get("gather_axis", 0))
        return graph.tensor(node.inputs[0]).shape[axis]
    if node.op == "EmbedLayerNormalization" and position in _EMBEDDING_TABLES:
        return graph.tensor(node.inputs[_EMBEDDING_TABLES[position]]).shape[0]
    return None
