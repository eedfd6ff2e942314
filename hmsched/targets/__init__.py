"""What a runtime does: alignment, sharing, fusion and kernel scratch."""

from hmsched.planner.target import GENERIC, Target
from hmsched.targets.arm import ARM_CPU
from hmsched.targets.onnxruntime.target import ONNX_RUNTIME
from hmsched.targets.tflm.target import TFLM_TARGETS

TARGETS = {target.name: target for target in (GENERIC, ONNX_RUNTIME, ARM_CPU, *TFLM_TARGETS)}
DEFAULT_TARGETS = {"onnx": "generic", "tflite": "tflm"}  # by the model file's format

__all__ = ["DEFAULT_TARGETS", "TARGETS", "Target"]
