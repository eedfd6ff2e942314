"""Shape rules for the ai.onnx.ml operators that scikit-learn's exporter writes and ONNX does not infer."""

from hmsched.errors import Error
from hmsched.graph.onnx.types import Operator, Rule, Type
from hmsched.graph.ranges import Dim


def _samples(op: Operator) -> Dim:
    return op.shape()[0] if len(op.shape()) > 1 else 1


def _zip_map(op: Operator) -> list[Type]:
    raise Error("it makes dictionaries, which have no fixed size\nExport the model with the option zipmap=False.")


_ROWS: dict[str, Rule] = {
    "Imputer": lambda op: op.like(op.shape()),
    "Normalizer": lambda op: op.like(op.shape(), "float32"),
    "Scaler": lambda op: op.like(op.shape(), "float32"),
    "LinearRegressor": lambda op: op.like([_samples(op), op.attributes.get("targets", 1)], "float32"),
    "SVMRegressor": lambda op: op.like([_samples(op), 1], "float32"),
    "ZipMap": _zip_map,
}
RULES = {f"ai.onnx.ml.{name}": rule for name, rule in _ROWS.items()}
