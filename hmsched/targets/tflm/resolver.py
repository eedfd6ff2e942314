"""The lines that register operators with a firmware's `MicroMutableOpResolver`."""

from hmsched.graph import Graph


def added_operators(original: Graph, rewritten: Graph) -> list[str]:
    """A line for each operator that only the rewritten model has. A rewrite adds only builtins with regular names."""
    added = sorted(_operators(rewritten) - _operators(original))
    return [f"resolver.Add{op.title().replace('_', '')}();" for op in added]


def _operators(graph: Graph) -> set[str]:
    return {node.op for subgraph in (graph, *graph.other_subgraphs) for node in subgraph.nodes}
