"""Shape rules for ai.onnx.ml, the operators of classical machine learning. ONNX infers few of them whole."""

from hmsched.errors import Error
from hmsched.graph.onnx.types import TEXT, Operator, Rule, Type
from hmsched.graph.ranges import Dim, elements
from hmsched.graph.traits import by_operator


def _samples(op: Operator) -> Dim:
    """A vector is one sample."""
    return op.shape()[0] if len(op.shape()) > 1 else 1


def _labels(op: Operator) -> tuple[object, ...]:
    names = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")
    return next((op.attributes[name] for name in names if op.attributes.get(name)), ())


def _classified(op: Operator, scores: int) -> list[Type]:
    """A label for each sample, and its row of scores."""
    label_type = TEXT if op.attributes.get("classlabels_strings") else "int64"
    return [Type(label_type, (_samples(op),)), Type("float32", (_samples(op), scores))]


def _linear_classifier(op: Operator) -> list[Type]:
    """It has a score for each intercept, but one intercept serves for two classes."""
    intercepts, classes = len(op.attributes.get("intercepts", ())), len(_labels(op))
    return _classified(op, classes if intercepts == 0 or (intercepts, classes) == (1, 2) else intercepts)


def _svm_classifier(op: Operator) -> list[Type]:
    """With support vectors and without probabilities, it has a score for each pair of classes."""
    classes = max(1, len(_labels(op)))
    if any(op.attributes.get("vectors_per_class", ())) and not op.attributes.get("prob_a"):
        return _classified(op, max(2, classes * (classes - 1) // 2))
    return _classified(op, classes)


def _regressor(targets: str) -> Rule:
    return lambda op: op.like([_samples(op), op.attributes.get(targets, 1)], "float32")


def _array_feature_extractor(op: Operator) -> list[Type]:
    return op.like([*(op.shape()[:-1] or [1]), elements(op.shape(1))])


def _one_hot_encoder(op: Operator) -> list[Type]:
    categories = op.attributes.get("cats_int64s") or op.attributes.get("cats_strings", ())
    return op.like([*op.shape(), len(categories)], "float32")


def _to_or_from_text(op: Operator) -> list[Type]:
    return op.like(op.shape(), "int64" if op.dtype() == TEXT else TEXT)


def _zip_map(op: Operator) -> list[Type]:
    raise Error("it makes dictionaries, which have no fixed size\nExport the model with the option zipmap=False.")


# ONNX infers LabelEncoder's later versions. CastMap and DictVectorizer read maps, which are refused as inputs.
_ROWS: dict[str, Rule] = {
    "Binarizer Imputer": lambda op: op.like(op.shape()),
    "Normalizer Scaler": lambda op: op.like(op.shape(), "float32"),
    "LinearClassifier": _linear_classifier,
    "SVMClassifier": _svm_classifier,
    "TreeEnsembleClassifier": lambda op: _classified(op, len(_labels(op))),
    "LinearRegressor": _regressor("targets"),
    "SVMRegressor TreeEnsembleRegressor": _regressor("n_targets"),
    "TreeEnsemble": lambda op: op.like([_samples(op), op.attributes.get("n_targets", 1)]),
    "ArrayFeatureExtractor": _array_feature_extractor,
    "FeatureVectorizer": lambda op: op.like([_samples(op), sum(op.attributes["inputdimensions"])], "float32"),
    "OneHotEncoder": _one_hot_encoder,
    "CategoryMapper": _to_or_from_text,
    "ZipMap": _zip_map,
}
RULES = by_operator(_ROWS, "ai.onnx.ml.")
