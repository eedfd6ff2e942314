"""How far the outputs of TFLite Micro's kernels may overlap their inputs.

This was read from TFLite Micro 90b983c2 and CMSIS-NN 4ab83cc3. Their makers promise none of it.
"""

from functools import partial

from hmsched.graph.tflite.operators import DOMAIN
from hmsched.memory.sharing import Overlap
from hmsched.targets.tflm.overlap.distances import trails
from hmsched.targets.tflm.overlap.kernel_order import accesses
from hmsched.targets.tflm.overlap.kernel_sets import KERNEL_SETS

_NESTERS = frozenset(f"{DOMAIN}.{op}" for op in ("CONCATENATION", "SLICE", "SPLIT", "SPLIT_V", "STRIDED_SLICE"))


def overlap_of(target: str) -> Overlap:
    """The rules of one target's kernels. They say nothing of ONNX operators, which a converter may lay out anew."""
    kernels = KERNEL_SETS[target]
    return Overlap(_NESTERS, partial(trails, kernels), partial(accesses, kernels))
