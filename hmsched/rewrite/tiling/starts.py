"""The versions of a model that tiling starts from. A cut takes in steps that follow one another, so order matters."""

import onnx

from hmsched.graph import Graph
from hmsched.graph.onnx.parsing import opset_versions
from hmsched.memory import Timeline, build_model
from hmsched.plans import Plan
from hmsched.rewrite.tiling.preparation import OLDEST_OPSET, prepared, with_broadcasting
from hmsched.rewrite.tiling.trials import Trial, Trials
from hmsched.sched.orders import eager_order, file_order


def starting_versions(trials: Trials, model: onnx.ModelProto, graph: Graph, plan: Plan) -> list[Trial]:
    """The model in its own order, which keeps what belongs together, and in one other if that promises more."""
    notes = []
    planned = [part.position for step in plan.steps if step.node for part in step.node.unfused]
    if (opset := opset_versions(model).get("", OLDEST_OPSET)) < OLDEST_OPSET:
        notes.append(f"The opset is raised from {opset} to {OLDEST_OPSET}.")
        model, planned = with_broadcasting(model), []
        graph = trials.read(model)
    if graph.dims:
        bound = ", ".join(f"{name}={size}" for name, size in graph.dims.items())
        notes.append(f"The new model's shapes are fixed at {bound}; for others, fit the original again.")
    own = trials.run(prepared(model, graph, [node.position for node in graph.nodes]), tuple(notes))
    if planned and plan.peak_bytes < own.plan.peak_bytes:
        return [own, trials.run(prepared(model, graph, planned), own.notes)]
    if eager := _eager_order(trials, own):
        return [own, trials.run(prepared(own.model, own.graph, eager), own.notes)]
    return [own]


def _eager_order(trials: Trials, own: Trial) -> list[int] | None:
    """An order that lets a large tensor go much sooner, as by running a strided shortcut first, if there is one."""
    memory = build_model(own.graph, trials.sharing, own.plan.io, own.plan.state, [0] * len(own.graph.nodes))
    before = Timeline(memory, file_order(memory))
    after = Timeline(memory, eager_order(memory, before.order))
    live = dict(zip(before.order, before.during, strict=True))
    relief = max(live[step] - during for step, during in zip(after.order, after.during, strict=True))
    return [own.graph.nodes[step].position for step in after.order] if 4 * relief > before.peak else None
