"""TFLite Micro."""

from hmsched.targets.target import Target

TFLM_TARGETS: tuple[Target, ...] = ()
