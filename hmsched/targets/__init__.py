"""What a runtime does: alignment, sharing, fusion and kernel scratch."""

from hmsched.targets.target import GENERIC, Target
from hmsched.targets.tflm import TFLM_TARGETS

TARGETS = {target.name: target for target in (GENERIC, *TFLM_TARGETS)}
DEFAULT_TARGETS = {"onnx": "generic", "tflite": "tflm"}  # by the model file's format

__all__ = ["DEFAULT_TARGETS", "TARGETS", "Target"]
