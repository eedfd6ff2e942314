"""`hmsched.verify`."""

from dataclasses import replace
from typing import Unpack

from hmsched.api.planning import plan_with
from hmsched.api.stored import load_plan
from hmsched.errors import Error, about
from hmsched.graph import ModelSource
from hmsched.memory.state import expand_pairs
from hmsched.planner.target import Trial
from hmsched.plans import Options, Plan, Verification
from hmsched.plans.options import FilePath, Keywords, flag
from hmsched.plans.plan import RECORDED_OPTIONS
from hmsched.run.samples import InputData, read_input_data
from hmsched.targets import target_of
from hmsched.units import parse_number, parse_shape

_CHECKED_APART = ("dims", "max_shapes", "input_values", "budget", "ram")


def verify(
    model: ModelSource | Plan,
    *,
    plan: Plan | FilePath | None = None,
    input_data: InputData | None = None,
    random_weights: bool = False,
    **options: Unpack[Keywords],
) -> Verification:
    """Run a plan inside its arena, and compare every step with a runtime's run of the original model.

    `model` is planned with `options`, unless it is a Plan or a stored `plan` is given. The result is true if it passed.
    """
    trial, chosen = Trial(read_input_data(input_data), random_weights), Options.of(options)
    if isinstance(model, Plan):
        return _verified(_under(model, chosen), trial)
    if plan is not None:
        return _verified(_under(load_plan(plan, model), chosen), trial)
    return _verified(plan_with(model, chosen), trial)


def _verified(plan: Plan, trial: Trial) -> Verification:
    if plan.graph is None or plan.graph.source is None:
        raise Error("a stored plan holds no model; call verify(model, plan=plan)")
    target = target_of(plan)
    fault = next(target.faults(plan, figures=False), None)
    try:
        with about(plan.model):
            result = target.verify(plan, trial)
    except Exception:
        if not fault:
            raise
        return Verification(plan, fault, passed=False)  # an unsound plan may break the run in any way
    if fault and result.passed:  # these inputs happened to hide it
        return Verification(plan, fault, passed=False)
    return result


def _under(plan: Plan, options: Options) -> Plan:
    """A finished plan with new limits. Other options that repeat its own are welcome, and the rest a mistake."""
    shapes = {tensor.name: tensor.shape for tensor in plan.tensors}
    resized = [name for name, value in (options.dims or {}).items() if plan.dims.get(name) != value]
    resized += [name for name, shape in (options.input_shapes or {}).items() if shapes.get(name) != parse_shape(shape)]
    resized += [name for name in options.max_shapes or {} if name not in plan.max_shapes]
    if resized:
        raise Error(f"the plan was made for another size of {resized[0]!r}; plan the model again")
    if options.state:
        options = replace(options, state=expand_pairs(options.state, plan.outputs, plan.inputs))
    for name, value in (options.input_values or {}).items():
        if name not in plan.input_values or parse_number(value) != plan.input_values[name]:
            raise Error(f"the plan was not made for {name}={value}; plan the model again with that --input-value")
    for name in RECORDED_OPTIONS:
        if name not in _CHECKED_APART and options.is_given(name) and not plan.agrees_with(name, getattr(options, name)):
            raise Error(f"the plan is already made, so {flag(name)} cannot change it; leave that out")
    if options.budget is not None:
        plan = replace(plan, budget_bytes=options.budget)
    if options.ram is not None:
        plan = replace(plan, ram_limit_bytes=options.ram)
    return plan
