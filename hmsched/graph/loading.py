"""From a path, bytes or a ModelProto to a `Graph`."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

from hmsched.errors import Error, about
from hmsched.graph import limits
from hmsched.graph.core import Graph, Scalar, Source
from hmsched.units import parse_shape, whole

if TYPE_CHECKING:
    import onnx

ModelSource: TypeAlias = Union[str, os.PathLike[str], bytes, "onnx.ModelProto", Graph, Source]
Shapes: TypeAlias = Mapping[str, str | Sequence[int]]
InputValues: TypeAlias = Mapping[str, Scalar | str]


def load(
    model: ModelSource,
    *,
    dims: Mapping[str, int] | None = None,
    input_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    input_values: InputValues | None = None,
) -> Graph:
    """Read a model and find every tensor's size, without loading external weights."""
    keywords = {"dims": dims, "input_shapes": input_shapes, "max_shapes": max_shapes, "input_values": input_values}
    for keyword, given in keywords.items():
        if given is not None and not isinstance(given, Mapping):
            raise Error(f"{keyword} must be a dict by name, not {given!r}")
        if given and isinstance(model, Graph):
            raise Error(f"a Graph's shapes are already fixed; pass {keyword} to hmsched.load instead")
    if isinstance(model, Graph):
        return model
    source = read_source(model)
    with about(source.name):
        if source.format == "tflite":
            from hmsched.graph.tflite.reader import read_graph as read_tflite

            if input_values:
                raise Error("--input-value does not apply: TFLite Micro gives memory to every branch; leave it out")
            return read_tflite(source, dims or {}, input_shapes or {}, max_shapes or {})
        _refuse_false_tflite(source)
        from hmsched.graph.onnx import read_graph

        return read_graph(source, dims or {}, input_shapes or {}, max_shapes or {}, input_values)


def keep_parsed(source: Source) -> Source:
    """The source with its ONNX model parsed, for a caller that loads it at many shapes."""
    if source.format == "tflite" or source.parsed:
        return source
    from hmsched.graph.onnx.parsing import parse_model

    with about(source.name):
        _refuse_false_tflite(source)
        return replace(source, parsed=parse_model(source))


def dim_names(source: Source) -> list[str]:
    """The named dims of a model's inputs."""
    if source.format == "tflite":
        return []
    from hmsched.graph.onnx.inputs import named_dims, stored_dims

    return named_dims(stored_dims(value.type) for value in keep_parsed(source).parsed.graph.input)


def check_inputs(source: Source, dims: Mapping[str, int], input_shapes: Shapes) -> None:
    """Refuse options that leave an ONNX input's size open or name what is not there. No operator is looked at."""
    from hmsched.graph.onnx.inputs import bind_inputs

    dims = {name: whole(value, f"the dim {name!r}") for name, value in dims.items()}
    shapes = {name: parse_shape(shape) for name, shape in input_shapes.items()}
    bind_inputs(keep_parsed(source).parsed.graph, dims, shapes, notes=[])


def read_source(model: ModelSource) -> Source:
    """The bytes of a model, however it was given."""
    if isinstance(model, Source):
        return model
    if isinstance(model, str | os.PathLike):
        path = Path(model)
        return replace(_source(path.name, _read_file(path), path.absolute()), given_path=str(path))
    if isinstance(model, bytes | bytearray | memoryview):
        return _source("model", bytes(model))
    import onnx
    from google.protobuf.message import EncodeError

    if not isinstance(model, onnx.ModelProto):
        raise Error(f"a model is a path, bytes, an onnx.ModelProto or a Graph, not {type(model).__name__}")
    try:
        return _source("model", model.SerializeToString())
    except (ValueError, EncodeError):
        raise Error("the model holds over 2 GiB; pass its path, or load it with load_external_data=False") from None


def _source(name: str, data: bytes, path: Path | None = None) -> Source:
    return Source(name, data, hashlib.sha256(data).hexdigest(), path, "tflite" if data[4:8] == b"TFL3" else "onnx")


def _refuse_false_tflite(source: Source) -> None:
    """A file that is named as a TFLite model and is none should not be explained in ONNX's terms."""
    starts_as_onnx = len(source.data) > 8 and source.data[0] == 8 and source.data[1] != 0
    if source.name.lower().endswith((".tflite", ".lite")) and not starts_as_onnx:
        if source.data.startswith(b"version https://git-lfs"):
            raise Error("this is a Git LFS pointer, not a TFLite model; run `git lfs pull`")
        fault = "it lacks the mark TFL3" if source.data else "it is empty"
        raise Error(f"this is not a TFLite model: {fault}; name the file that the converter wrote, or copy it again")


def _read_file(path: Path) -> bytes:
    try:
        if path.is_dir():
            found = sorted(other.name for other in path.iterdir() if other.suffix in (".onnx", ".tflite"))
            raise Error(f"{path} is a folder; name a model file" + (f", such as {path / found[0]}" if found else ""))
        if path.stat().st_size > limits.FILE_BYTES:
            raise Error(f"{path} is over 2 GiB, which no model file can be; name the model and not its weights")
        return path.read_bytes()
    except FileNotFoundError:
        raise Error(f"{path}: no such file; check the path") from None
    except (OSError, ValueError) as error:
        raise Error(f"{path} cannot be read: {getattr(error, 'strerror', error)}") from None
