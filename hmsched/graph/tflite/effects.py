"""The order that operators must keep because they touch the same state."""

from collections.abc import Iterator

from hmsched.graph.tflite.model import Model, Operator, Subgraph
from hmsched.graph.tflite.operators import KNOWN

# Metadata that names operators by their place in the file, and that a new order would make wrong.
NUMBERED_OPERATORS = "model_control_dependencies"

_EVERYTHING = ("everything", 0)
_DECODED = ("decoded", 0)  # a firmware may decode all weights into one buffer of its own, each over the last
_ACCESS = {"READ_VARIABLE": False, "ASSIGN_VARIABLE": True}  # whether it writes
_State = tuple[str, object]


def must_follow(model: Model, subgraph: Subgraph) -> Iterator[tuple[int, ...]]:
    """For each operator, the earlier ones that write what it touches, or read what it writes."""
    makers = {index: operator for operator in subgraph.operators for index in operator.outputs}
    writer: dict[_State, int] = {}
    readers: dict[_State, list[int]] = {}
    for place, operator in enumerate(subgraph.operators):
        touched = {_EVERYTHING: True} if NUMBERED_OPERATORS in model.metadata else _touched(operator, subgraph, makers)
        earlier = set()
        for state, writes in ({_EVERYTHING: False} | touched if touched else {}).items():
            if state in writer:
                earlier.add(writer[state])
            if writes:
                earlier.update(readers.pop(state, ()))
                writer[state] = place
            else:
                readers.setdefault(state, []).append(place)
        yield tuple(sorted(earlier))


def _touched(operator: Operator, subgraph: Subgraph, makers: dict[int, Operator]) -> dict[_State, bool]:
    """Each state that an operator touches, and whether it may change it."""
    sources = [makers.get(index) for index in operator.inputs]
    touched: dict[_State, bool] = {
        ("tensor", index): True for index in operator.inputs + operator.outputs if index in subgraph.variables
    }
    if operator.op == "TFLM_DECODE" or any(source and source.op == "TFLM_DECODE" for source in sources):
        touched[_DECODED] = operator.op == "TFLM_DECODE"
    if operator.op in _ACCESS and sources and sources[0] and sources[0].op == "VAR_HANDLE":
        touched["resource", sources[0].options.get("shared_name")] = _ACCESS[operator.op]
    elif operator.op in (*_ACCESS, "CIRCULAR_BUFFER") or operator.calls or operator.op not in KNOWN:
        touched[_EVERYTHING] = True  # a circular buffer ends a run early, so that what follows it does not run
    return touched
