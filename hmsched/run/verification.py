"""`hmsched.verify`."""

import os
from dataclasses import replace
from typing import Any

from hmsched.errors import Error, about
from hmsched.graph import ModelSource
from hmsched.planner import Options, Plan, plan_graph
from hmsched.planner.stored import load_plan
from hmsched.plans.checker import faults
from hmsched.run.samples import InputData, read_input_data
from hmsched.run.verdict import Verification
from hmsched.targets import TARGETS


def verify(
    model: ModelSource | Plan,
    *,
    plan: Plan | str | os.PathLike[str] | None = None,
    input_data: InputData | None = None,
    random_weights: bool = False,
    **options: Any,
) -> Verification:
    """Run a plan inside its arena, and compare every step with a runtime's run of the original model.

    `model` is planned with `options`, unless it is a Plan or a stored `plan` is given. The result is true if it passed.
    """
    given, chosen = read_input_data(input_data), Options.of(options)
    if isinstance(model, Plan) or plan is not None:
        subject = model if isinstance(model, Plan) else load_plan(plan or "", model)
        chosen.refuse_changes_to(subject)
        subject = subject if chosen.budget is None else replace(subject, budget_bytes=chosen.budget)
    else:
        subject = plan_graph(chosen.load(model), chosen)
    if subject.graph is None or subject.graph.source is None:
        raise Error("a stored plan holds no model; call verify(model, plan=plan)")
    fault = next(faults(subject, TARGETS[subject.target].sharing_under(subject.reuse), figures=False), None)
    with about(subject.model):
        try:
            result = _run(subject, given, random_weights)
        except Exception:
            if not fault:  # an unsound plan may break the run in any way
                raise
            result = None
    if fault and (result is None or result.passed):  # these inputs happened to hide it, or it cannot even start
        return Verification(subject, fault, passed=False)
    assert result is not None
    return result


def _run(plan: Plan, given: dict[str, Any], random_weights: bool) -> Verification:
    if plan.graph and plan.graph.source and plan.graph.source.format == "tflite":
        from hmsched.targets.tflm.verification import verify_tflite

        return verify_tflite(plan, given or None)
    from hmsched.run.comparison import verify_onnx

    return verify_onnx(plan, given, random_weights)
