"""The NumPy convolution kernels, bound to a step's bytes."""

from collections.abc import Callable

import numpy as np

from hmsched.errors import Error, choose
from hmsched.graph import Graph
from hmsched.graph.onnx.types import Array
from hmsched.plans import Step
from hmsched.run.kernels import Kernel
from hmsched.run.sessions import Value
from hmsched.targets.arm.algorithms import ALGORITHMS
from hmsched.targets.arm.convolution import convolution_of


def convolution_kernel(graph: Graph, step: Step, value: Callable[[str], Value], scratch: Array) -> Kernel | None:
    """The kernel that the step names. None leaves a fused, quantised or bounded convolution to ONNX Runtime."""
    node = step.node
    assert node is not None
    c, algorithm = convolution_of(graph, node), choose(ALGORITHMS, step.kernel or "", "kernel")
    if c is None or not algorithm.applies(c) or len(scratch) < algorithm.scratch(c) * c.item_bytes:
        raise Error(f"{step.name!r} cannot run as {step.kernel} in {len(scratch):,} bytes of scratch")
    is_plain = node.op in ("Conv", "NhwcConv") and not node.parts and not graph.tensors[node.outputs[0]].bounded
    if not is_plain or c.dtype not in ("float32", "float64") or not c.multiplications:
        return None

    def channels_second(name: str) -> Array:
        array = np.asarray(value(name))
        return np.moveaxis(array, -1, 1) if c.channels_last else array

    x, weights, y = map(channels_second, (*node.inputs[:2], node.outputs[0]))
    prepared = np.ascontiguousarray(algorithm.prepare(c, weights)) if c.constant_weights else weights
    bias = np.asarray(value(node.inputs[2])).reshape(-1, *[1] * len(c.sizes)) if any(node.inputs[2:3]) else None
    working = scratch[: algorithm.scratch(c) * c.item_bytes].view(c.dtype)

    def kernel() -> None:
        with np.errstate(all="ignore"):
            algorithm.kernel(c, x, prepared, y, working)
            if bias is not None:
                np.add(y, bias, out=y)

    return kernel
