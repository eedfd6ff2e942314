"""The NumPy convolution kernels, bound to a step's bytes."""

from collections.abc import Callable

import numpy as np

from hmsched.errors import Error, choose
from hmsched.graph import Graph
from hmsched.graph.onnx.types import Array
from hmsched.graph.ops import Conv
from hmsched.graph.specs import spec_of
from hmsched.plans import Step
from hmsched.run.kernels import Kernel
from hmsched.run.sessions import Value
from hmsched.targets.arm.algorithms import ALGORITHMS
from hmsched.targets.arm.convolution import convolution_of


def convolution_kernel(graph: Graph, step: Step, value: Callable[[str], Value], scratch: Array) -> Kernel | None:
    """The kernel that the step names. None leaves a fused, quantised or bounded convolution to ONNX Runtime."""
    node = step.node
    assert node is not None
    conv, algorithm = convolution_of(graph, node), choose(ALGORITHMS, step.kernel or "", "kernel")
    if conv is None or not algorithm.applies(conv) or len(scratch) < algorithm.scratch(conv) * conv.item_bytes:
        raise Error(f"{step.name!r} cannot run as {step.kernel} in {len(scratch):,} bytes of scratch")
    spec = spec_of(graph, node)
    if node.parts or not isinstance(spec, Conv) or spec.activation or spec.residual or spec.y.tensor.bounded:
        return None
    if conv.dtype not in ("float32", "float64") or not conv.multiplications:
        return None

    def channels_second(name: str) -> Array:
        array = np.asarray(value(name))
        return np.moveaxis(array, -1, 1) if conv.channels_last else array

    x, weights, y = map(channels_second, (spec.x.name, spec.weights.name, spec.y.name))
    prepared = np.ascontiguousarray(algorithm.prepare(conv, weights)) if conv.constant_weights else weights
    bias = np.asarray(value(spec.bias.name)).reshape(-1, *[1] * len(conv.sizes)) if spec.bias else None
    working = scratch[: algorithm.scratch(conv) * conv.item_bytes].view(conv.dtype)

    def kernel() -> None:
        with np.errstate(all="ignore"):
            algorithm.kernel(conv, x, prepared, y, working)
            if bias is not None:
                np.add(y, bias, out=y)

    return kernel
