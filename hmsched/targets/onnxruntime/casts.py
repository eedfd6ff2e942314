"""The casts that ONNX Runtime puts around float16 operators which it has no kernel for."""

from dataclasses import replace

from hmsched.frozen import FrozenDict
from hmsched.graph import Graph, Node, Tensor
from hmsched.targets.onnxruntime.kernels import needs_float32


def with_casts(graph: Graph) -> Graph:
    """The graph as it runs in the order of its nodes. A tensor between two such operators stays float32."""
    widened = {index for index, node in enumerate(graph.nodes) if needs_float32(graph, node)}
    if not widened:
        return graph
    widened |= {index for index in range(len(graph.nodes)) if _is_surrounded(graph, index, widened)}
    tensors = {name: graph.tensors[name] for name in (*graph.inputs, *graph.captured)}
    constants = dict(graph.constants)
    nodes: list[Node] = []

    def wide(name: str) -> Tensor | None:
        tensor = graph.tensor(name) if name else None
        if tensor is None or tensor.dtype != "float16":
            return None
        return replace(tensor, name=f"{name}\tfloat32", dtype="float32", bytes=2 * tensor.bytes)

    def renamed(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(tensor.name if (tensor := wide(name)) else name for name in names)

    def cast(source: str, result: Tensor) -> None:
        tensors[result.name] = result
        nodes.append(Node(result.name, "Cast", (source,), (result.name,), (source,), position=-1))

    for index, node in enumerate(graph.nodes):
        if index not in widened:
            nodes.append(replace(node, after=()))
            tensors.update((name, graph.tensors[name]) for name in node.outputs)
            continue
        for name in node.inputs:
            if (tensor := wide(name)) and name in graph.constants:
                constants[tensor.name] = tensor
            elif tensor and name in node.reads and tensor.name not in tensors:
                cast(name, tensor)
        inputs, outputs, reads = renamed(node.inputs), renamed(node.outputs), renamed(node.reads)
        nodes.append(replace(node, inputs=inputs, outputs=outputs, reads=reads, after=()))
        for name in node.outputs:
            made = wide(name) or graph.tensors[name]
            tensors[made.name] = made
            if made.name != name and (name in graph.output_set or not widened.issuperset(graph.readers[name])):
                cast(made.name, graph.tensors[name])
    return replace(graph, nodes=tuple(nodes), tensors=FrozenDict(tensors), constants=FrozenDict(constants))


def _is_surrounded(graph: Graph, index: int, widened: set[int]) -> bool:
    """A lone float16 kernel between float32 ones runs in float32 too, which saves the casts around it."""
    node = graph.nodes[index]
    if node.bodies or node.parts or node.kind in ("Cast", "CastLike") or not graph.output_set.isdisjoint(node.outputs):
        return False
    makers = [graph.makers.get(name) for name in node.reads if graph.tensors[name].dtype == "float16"]
    readers = [reader for name in node.outputs for reader in graph.readers[name]]
    return bool(makers and readers) and widened.issuperset([*makers, *readers])
