"""Seeded random models of both formats, with the options to compile them under."""

import logging
import random

import onnx
import random_onnx

from tests.tflite.flat import build
from tests.tflite.networks import random_cnn

_UNCOVERED = (random_onnx.lp_pool, random_onnx.other_norm)
LAYERS = {layer: weight for layer, weight in random_onnx.LAYERS.items() if layer not in _UNCOVERED}
KINDS = ("tflite int8", "tflite float32", "onnx float", "onnx qdq", "onnx qoperator")


def random_case(kind, seed, folder):
    """A model's path, and keywords for `hmsched.compile`."""
    rng = random.Random(f"{kind} {seed}")
    options = {"io": rng.choice(["shared", "shared", "kept", "external"])}
    file_format, numbers = kind.split()
    path = folder / f"model.{file_format}"
    if file_format == "tflite":
        path.write_bytes(build(*random_cnn(seed, numbers)))
        return path, options
    opsets = random_onnx.OPSETS if numbers == "float" else range(13, 22)
    model, feeds = random_onnx.random_network(seed, opsets=opsets, layers=LAYERS, depth=(2, 7))
    onnx.save(model, path)
    if numbers != "float":
        _quantise(path, feeds, numbers == "qdq", rng)
    return path, options | {"quantized_io": rng.random() < 0.5, "channels_last": rng.random() < 0.5}


def _quantise(path, feeds, as_qdq, rng):
    """With ONNX Runtime's own quantiser, as users do."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        left = iter([feeds])

        def get_next(self):
            return next(self.left, None)

    types = quantization.QuantType
    activations = rng.choice([types.QInt8, types.QUInt8])
    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(
            path,
            path,
            Reader(),
            quantization.QuantFormat.QDQ if as_qdq else quantization.QuantFormat.QOperator,
            per_channel=rng.random() < 0.5,
            # On x86, ONNX Runtime saturates sums of two products of a uint8 and a full int8.
            reduce_range=activations == types.QUInt8 and not as_qdq,
            activation_type=activations,
            weight_type=rng.choice([types.QInt8, activations]),
        )
    finally:
        logging.disable(logging.NOTSET)
