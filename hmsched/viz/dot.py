"""The graph and the hierarchy as DOT text."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from hmsched.plans import Plan
from hmsched.units import format_size
from hmsched.viz import style
from hmsched.viz.diagram import Diagram
from hmsched.viz.dot_text import block, label, statement, styled
from hmsched.viz.focus import Around, step_at, whole_cells, window
from hmsched.viz.style import as_typed, counted, peak_caption

_FONT = "Arial,Helvetica,sans-serif"
_WEIGHT = 80  # of an edge; Graphviz bends lighter ones to make the clusters narrow
_GRAPH_STEPS, _HIERARCHY_STEPS, _LARGEST_OPEN_CELL = 13, 24, 60
_LABELLED_STEPS = 24  # a larger hierarchy has no room for the tensors
_MOST_ROWS = 100  # beyond this, a row for each step takes Graphviz too long


def graph_dot(plan: Plan, *, around: Around = None, steps: int | None = None) -> str:
    """The dataflow in planned order: every step, or only `steps` of them `around` one, with the rest folded."""
    diagram = Diagram(
        plan, window(plan, around, steps, _GRAPH_STEPS), near=2, may_group=(around, steps) != (None, None)
    )
    lines = diagram.loose_nodes()
    for number, sequences in diagram.open_cells().items():
        members = sorted(step for sequence in sequences for step in sequence if step in diagram.shown)
        nodes = [*map(diagram.step_node, members), *diagram.folds_in(number)]
        lines += _cell(diagram, number, nodes) if plan.hierarchy else nodes
    lines += _in_rows(diagram)
    return _digraph(plan, "Steps run in the order of their numbers.", lines, ranksep=0.16)


def hierarchy_dot(plan: Plan, *, around: Around = None, steps: int | None = None) -> str:
    """Steps in sequences in cells, each with its peak; `around` and `steps` choose a part as in `graph_dot`."""
    shown = window(plan, around, steps, _HIERARCHY_STEPS)
    if steps is None and len(shown) < len(plan.steps):
        shown = whole_cells(plan, step_at(plan, around), _HIERARCHY_STEPS, _LARGEST_OPEN_CELL)
        shown = shown or window(plan, around, _GRAPH_STEPS, _GRAPH_STEPS)  # a slice of one cell is more tangled
    diagram = Diagram(plan, shown, near=3, may_group=(around, steps) != (None, None), name_length=32)
    lines = diagram.loose_nodes()
    cluster_of: dict[str, str] = {}
    for number, sequences in diagram.open_cells().items():
        nodes = diagram.folds_in(number)
        for sequence in sequences:
            if members := [step for step in sequence if step in shown]:
                nodes += _sequence(plan, sequence, (diagram.step_node(step, brief=True) for step in members))
                cluster_of |= dict.fromkeys(map(diagram.node_of, members), _sequence_name(sequence))
        lines += _cell(diagram, number, nodes)
    is_labelled = len(plan.steps) <= _LABELLED_STEPS
    for ends in diagram.flows:
        source, target = map(cluster_of.get, ends)
        # An edge stops at a sequence's border, since going on would strike through its heading.
        look = {} if source == target else {"ltail": source, "lhead": target, "minlen": 1 if is_labelled else 2}
        weight = _WEIGHT * (1 if look else 4) if len(diagram.rows) <= _MOST_ROWS else None
        lines.append(diagram.edge(ends, is_labelled, weight=weight, **look))
    return _digraph(plan, "Each peak is the most that is live at one step.", lines, ranksep=0.2)


def _in_rows(diagram: Diagram) -> list[str]:
    """The edges, each as long as puts one step in each row. What is live at a step then crosses its row."""
    if len(diagram.rows) > _MOST_ROWS:
        return [diagram.edge(ends, True) for ends in diagram.flows]
    row_of = {node: row for row, node in enumerate(diagram.rows)}
    lines = []
    for source, target in diagram.flows:
        start = row_of.get(source, -1)
        length = row_of.get(target, start + 1 if target.startswith("unread") else len(row_of)) - start
        lines.append(diagram.edge((source, target), True, minlen=length, weight=_WEIGHT))
    fed = {target for _, target in diagram.flows}
    unfed = (ends for ends in pairwise(diagram.rows) if ends[1] not in fed)
    return lines + [statement(" -> ".join(ends), style="invis") for ends in unfed]


def _cell(diagram: Diagram, number: int, nodes: list[str]) -> list[str]:
    """The heading is a node, because Graphviz steers edges round nodes but straight through a cluster's label."""
    cell, name = diagram.cells[number], f"cell{number}"
    text = f"cell {number} · peak {format_size(cell.peak_bytes)}"
    heading = label(styled(text, style.VERMILION if diagram.plan.peak_step in cell.steps else None, bold=True))
    look = {"style": "rounded,filled", "color": style.SILVER, "fillcolor": style.MIST}
    head = [statement("graph", label="", tooltip=text, **look), statement(name, label=heading, shape="plain", style="")]
    beside = statement(f"{name} -> {diagram.first_in(number)}", style="invis", minlen=0)
    return block(f"subgraph cluster_{name}", [*head, *nodes, beside])


def _sequence_name(sequence: Sequence[int]) -> str:
    return f"cluster_sequence{sequence[0]}"


def _sequence(plan: Plan, sequence: Sequence[int], nodes: Iterable[str]) -> list[str]:
    peak = format_size(max(plan.steps[step].live_bytes for step in sequence))
    ink, fill = (style.VERMILION, style.PALE_ORANGE) if plan.peak_step in sequence else (style.BLUE, style.PALE_BLUE)
    heading = label(styled(f"sequence, peak {peak}", ink))
    look = statement("graph", label=heading, fontsize=9, color=ink, fillcolor=fill, margin=5)
    return block(f"subgraph {_sequence_name(sequence)}", [look, *nodes])


def _digraph(plan: Plan, key: str, lines: list[str], ranksep: float) -> str:
    title = label(
        styled(f"{as_typed(plan.model, 70)}, {counted(len(plan.steps), 'step')}", size=13, bold=True),
        styled(peak_caption(plan), style.VERMILION, 10),
        styled(f"{key} Thick orange edges are live at the peak.\n", style.GREY, 9),
    )
    text = {"fontname": _FONT, "fontcolor": style.INK}
    spacing = {"ranksep": ranksep, "nodesep": 0.2, "pad": 0.15, "newrank": "true"}
    box = {"shape": "box", "style": "rounded,filled", "height": 0.2, "margin": "0.08,0.035"}
    defaults = [
        statement("graph", label=title, labelloc="t", compound="true", tooltip=" ", **spacing, **text),
        statement("node", fontsize=10, color=style.GREY, fillcolor="white", penwidth=0.8, **box, **text),
        statement("edge", fontsize=8, color=style.GREY, penwidth=0.8, arrowsize=0.55, **text),
    ]
    return "\n".join(block("digraph plan", [*defaults, *lines])) + "\n"
