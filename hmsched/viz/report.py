"""The text report."""

from collections import Counter

from hmsched.planner.packing import Packing
from hmsched.plans import PlacedTensor, Plan
from hmsched.targets import target_of
from hmsched.terminal import printable, shortened, table
from hmsched.units import format_shape, format_size
from hmsched.viz.training import peak_split

ORDER_NAMES = {"file": "file", "rpo": "reverse post-order", "hierarchical": "hierarchical"}
_SHOWN_TENSORS = 8
_SHOWN_KERNELS = 24
_SHOWN_BUFFERS = 20
_NOT_REPEATABLE = "The search reached its time limit, so another run may give another plan. Keep this one's file (-o)."


def report(plan: Plan) -> str:
    """What `hmsched plan` prints: the orders side by side, what is live at the peak, and the verdict."""
    details = [_peak(plan), peak_split(plan), _kernels(plan), note_lines(plan), target_of(plan).describe(plan)]
    sections = [[_heading(plan)], _orders(plan), *details, verdict(plan)]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def note_lines(plan: Plan) -> list[str]:
    return [f"Note: {printable(note)}" for note in (*plan.notes, *_caveats(plan))]


def validity(plan: Plan) -> str:
    """Which file the figures hold for."""
    for name in target_of(plan).stock_planners:
        if (stock := plan.baselines.get(name)) and stock.ram_bytes is not None:
            return (
                "These figures hold for the planned file, which -o writes. "
                f"{printable(plan.model)} as it is needs {_bytes(stock.ram_bytes)} of RAM."
            )
    return f"These figures hold for {printable(plan.model)} in this plan's order, as -o writes it."


def verdict(plan: Plan) -> list[str]:
    """The report's last lines: what to do next, and the figures."""
    return [*_advice(plan), *_fusion(plan), *figures(plan)]


def figures(plan: Plan) -> list[str]:
    """The limits, the arena with its proof or gap, and last of all the RAM."""
    spent = plan.budget_bytes is not None and any(step.kernel and step.scratch for step in plan.steps)
    proof = f"No order or layout needs less{' with these kernels' * spent}."
    name = target_of(plan).arena_name
    head = "" if name == "arena" else f" for the {name}"
    return [*_outcome(plan, f"{head}, {_saving(plan)}", proof), *_ram(plan)]


def _ram(plan: Plan) -> list[str]:
    """The limit, and then the one figure with its parts."""
    lines = []
    if plan.budget_bytes is not None and plan.arena_bytes <= plan.budget_bytes < plan.ram_bytes:
        over = plan.ram_bytes - plan.budget_bytes
        lines.append(
            f"The budget bounds the {target_of(plan).arena_name} alone. "
            f"The whole RAM is {over:,} bytes over it; --ram bounds that."
        )
    if plan.ram_limit_bytes is not None:
        outcome = _room(plan.ram_limit_bytes - plan.ram_bytes) if plan.loads else "the runtime cannot load this model"
        lines.append(f"RAM limit: {plan.ram_limit_bytes:,} bytes; {outcome}.")
    parts = " + ".join(f"{printable(name)} {size:,}" for name, size in plan.ram.items() if size) or "nothing"
    doubt = "" if plan.ram_exact else ", not exact"
    return [*lines, f"RAM: {_bytes(plan.ram_bytes)}{doubt}: {parts}."]


def _room(spare: int) -> str:
    return f"it fits, with {spare:,} to spare" if spare >= 0 else f"over by {-spare:,} bytes"


def _bytes(size: int) -> str:
    return f"{size:,} bytes ({format_size(size)})" if size >= 1024 else f"{size:,} bytes"


def _fusion(plan: Plan) -> list[str]:
    """What fusion saves. The orders are compared on the fused steps, so none of it is put down to them."""
    unfused = plan.baselines.get("unfused")
    if unfused is None:
        return []
    saved = unfused.arena_bytes - plan.arena_bytes
    if saved <= 0:
        return ["Fusion saves nothing at the peak."]
    share = _percent(saved, unfused.arena_bytes)
    return [f"Fusion saves {share}: unfused, the arena is {unfused.arena_bytes:,} bytes."]


def packing_report(packing: Packing, name: str) -> str:
    """What `hmsched pack` prints."""
    rows = [[shortened(row["id"]), *(f"{cell:,}" for cell in list(row.values())[1:])] for row in packing.rows()]
    lines = [f"{printable(name)}   {len(rows):,} buffers   alignment {packing.alignment}", ""]
    lines += table([["id", "lower", "upper", "size", "offset"], *rows[:_SHOWN_BUFFERS]], right=(1, 2, 3, 4))
    if len(rows) > _SHOWN_BUFFERS:
        lines.append(f"and {len(rows) - _SHOWN_BUFFERS:,} more; -o FILE.csv or --json gives all")
    lines += ["", *[f"Note: {_NOT_REPEATABLE}"] * packing.timed_out]
    return "\n".join([*lines, *_outcome(packing, "", "No layout needs less.")])


def _outcome(result: Plan | Packing, saving: str, proof: str) -> list[str]:
    lines = []
    if result.budget_bytes is not None:
        outcome = _room(result.budget_bytes - result.arena_bytes)
        lines.append(f"Budget: {result.budget_bytes:,} bytes; {outcome}.")
    if gap := result.arena_bytes - result.arena_lower_bound:
        share = _percent(gap, result.arena_bytes)
        proof = f"The lower bound is {result.arena_lower_bound:,}, a gap of {gap:,} bytes ({share})."
    return [*lines, f"Arena: {_bytes(result.arena_bytes)}{saving}. {proof}"]


def _percent(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if part * 1000 >= whole else "under 0.1%"


def _today(plan: Plan) -> tuple[int, str]:
    """What the user needs without hmsched, and what to call it."""
    for name, owner in target_of(plan).stock_planners.items():
        if name in plan.baselines:
            return plan.baselines[name].arena_bytes, f"{owner}'s own plan"
    return plan.baselines["file"].arena_bytes, "the file's order"


def _saving(plan: Plan) -> str:
    before, what = _today(plan)
    if plan.arena_bytes == before:
        return f"the same as {what}"
    direction = "less" if plan.arena_bytes < before else "more"
    return f"{_percent(abs(before - plan.arena_bytes), before or plan.arena_bytes)} {direction} than {what}"


def _advice(plan: Plan) -> list[str]:
    searches = (plan.scheduler, plan.allocator) == ("hierarchical", "best")
    if not plan.optimal and not searches:
        return ["The default scheduler and allocator may need less."]
    no_gain = plan.optimal and plan.arena_bytes >= _today(plan)[0]
    if not plan.steps or (plan.fits and (plan.budget_bytes is not None or not no_gain)):
        return []
    if not plan.fits and plan.arena_lower_bound <= (plan.budget_bytes or 0) and plan.timed_out:
        return ["A longer --time-limit may find a plan within the budget."]
    opening = "Order cannot help here" if plan.fits else "Order alone does not meet the budget"
    return [f"{opening}. What can: {'; '.join(_remedies(plan))}."]


def _remedies(plan: Plan) -> list[str]:
    remedies = ["--reuse inplace"] if plan.reuse != "inplace" else []
    remedies += ["--io shared"] if plan.io == "kept" else []
    is_float = any(tensor.dtype.startswith("float") for tensor in plan.live_at(plan.peak_step)[:1])
    if plan.graph and plan.graph.source and plan.graph.source.format == "onnx":
        budget = "SIZE" if plan.fits else plan.budget_bytes
        remedies.append(f"`hmsched fit --budget {budget}`, which computes it in pieces")
        can_fuse = target_of(plan).fusions and not plan.fuse
        remedies += ["--fuse, if your runtime fuses kernels"] if can_fuse else []
    return [*remedies, *(["quantising"] if is_float else []), "a smaller input"]


def _caveats(plan: Plan) -> list[str]:
    notes = []
    if bounded := sum(tensor.bounded for tensor in plan.tensors):
        notes.append(f"Sizes that are only upper bounds: {bounded:,}. The plan holds for every run within them.")
    if plan.io == "external":
        notes.append("The inputs and outputs are the caller's, and come on top of the arena.")
    if not plan.repeatable:
        notes.append(_NOT_REPEATABLE)
    return notes


def _heading(plan: Plan) -> str:
    inputs = [tensor for tensor in plan.tensors if tensor.first < 0]
    if len(inputs) == 1:
        given = f"input {format_shape(inputs[0].shape)} {inputs[0].dtype}"
    else:
        given = f"{len(inputs)} inputs, {format_size(sum(tensor.bytes for tensor in inputs))}"
    constants = f"constants {format_size(plan.constant_bytes)}"
    if plan.computed_constant_bytes:
        constants += f" stored, {format_size(plan.computed_constant_bytes)} computed"
    steps = f"{len(plan.steps):,} step{'s' * (len(plan.steps) != 1)}"
    target = [f"target {plan.target}"] if plan.target != "generic" else []
    values = [printable(f"{name}={str(value).lower()}") for name, value in plan.input_values.items()]
    return "   ".join([printable(plan.model), steps, given, *values, constants, *target])


def _orders(plan: Plan) -> list[str]:
    figures = {name: (own.peak_bytes, own.arena_bytes) for name, own in plan.baselines.items() if name in ORDER_NAMES}
    figures[plan.scheduler] = (plan.peak_bytes, plan.tflite_arena_bytes)
    rows = [["order", "peak", "TFLite arena", f"{plan.allocator} arena"]]
    for name, sizes in figures.items():
        own = _kib(plan.arena_bytes, plan) if name == plan.scheduler else ""
        rows.append([ORDER_NAMES.get(name, printable(name)), *(_kib(size, plan) for size in sizes), own])
    lines = table(rows, right=(1, 2, 3))
    for name, owner in target_of(plan).stock_planners.items():
        if stock := plan.baselines.get(name):
            whole = "" if stock.ram_bytes is None else f", and {stock.ram_bytes:,} of RAM in all"
            lines.append(f"{owner}'s own planner needs {stock.arena_bytes:,} bytes for the file as it is{whole}.")
    return lines


def _kib(size: int, plan: Plan) -> str:
    """One unit for the whole table, so that its figures compare at a glance."""
    if plan.arena_bytes < 10 * 2**10:
        return f"{size:,} B"
    return f"{size / 2**10:,.1f} KiB" if plan.arena_bytes < 100 * 2**20 else f"{size / 2**20:,.1f} MiB"


def _peak(plan: Plan) -> list[str]:
    number, live = plan.peak_step, [tensor for tensor in plan.live_at(plan.peak_step) if tensor.bytes]
    if not plan.peak_bytes:
        return []
    step = plan.steps[number] if number >= 0 else None
    where = f"at step {number}, {printable(step.op)} {shortened(step.name, 70)}" if step else "before the first step"
    rows = [["tensor", "shape", "type", "size", "made by", "last read by"]]
    rows += [_row(plan, tensor) for tensor in live[:_SHOWN_TENSORS]]
    if rest := live[_SHOWN_TENSORS:]:
        rows.append([f"and {len(rest):,} more", "", "", format_size(sum(tensor.bytes for tensor in rest)), "", ""])
    if step and step.scratch:
        what = "its bodies" if step.bodies else f"scratch for {step.kernel}" if step.kernel else "scratch"
        rows.append([f"({what})", "", "", format_size(step.scratch.bytes), "", ""])
    return [f"Peak {where}: {plan.peak_bytes:,} bytes", *table(rows, right=(3,), indent="  ")]


def _kernels(plan: Plan) -> list[str]:
    """Each convolution algorithm's share, and then the steps that have scratch."""
    steps = [(number, step) for number, step in enumerate(plan.steps) if step.kernel]
    if not steps or not plan.direct_work or plan.estimated_work is None:
        return []
    counts = ", ".join(f"{count} {name}" for name, count in Counter(step.kernel for _, step in steps).most_common())
    share = plan.estimated_work / plan.direct_work
    lines = [f"Convolutions: {printable(counts)}. Their work is {share:.1%} of all-direct, as estimated from counts."]
    rows = [
        [str(number), shortened(step.name), printable(step.kernel or ""), format_size(step.scratch.bytes)]
        for number, step in steps
        if step.scratch
    ]
    if len(rows) > _SHOWN_KERNELS:
        rows[_SHOWN_KERNELS:] = [["", f"and {len(rows) - _SHOWN_KERNELS:,} more; --json lists all", "", ""]]
    return lines + (table([["step", "name", "kernel", "scratch"], *rows], right=(0, 3), indent="  ") if rows else [])


def _row(plan: Plan, tensor: PlacedTensor) -> list[str]:
    def step(number: int) -> str:
        return f"{number} {shortened(plan.steps[number].op, 24)}"

    shape = "<=" * tensor.bounded + format_shape(tensor.shape)
    maker = "(input)" if tensor.first < 0 else step(tensor.first)
    reader = {len(plan.steps): "(the end)", tensor.first: "(nobody)"}.get(tensor.last) or step(tensor.last)
    return [shortened(tensor.name), shape, tensor.dtype, format_size(tensor.bytes), maker, reader]
