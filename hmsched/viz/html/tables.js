// The four tables: what is live, the next peaks, the modules and all tensors.
const MOST_LINKS = 4;

function stepLink(step, text = `${step} ${steps[step].op}`) {
  const click = () => {
    choose(step);
    byId("step").focus({ preventScroll: true });
    byId("live-title").scrollIntoView({ block: "center" });
  };
  return plainButton({ class: "plain link", title: steps[step]?.name, click }, text);
}

const makerCell = (step) => (step < 0 ? "(input)" : stepLink(step));
const exactSize = (bytes) => element("span", { title: `${count(bytes)} bytes` }, size(bytes));
const sizeColumn = (title, bytes, whole) => (
  { title, kind: "number", cell: (row) => exactSize(bytes(row)), share: whole && ((row) => bytes(row) / whole()) }
);

function readerCell({ reader, last, isOutput }) {
  if (isOutput) return "(output)";
  if (reader === null) return "(nobody)";
  return [stepLink(reader), last > lastStep ? ", then kept" : ""];
}

function runLinks(runs) {
  const links = runs.slice(0, MOST_LINKS).map(([first, last]) => (
    stepLink(first, first < 0 ? "inputs" : first === last ? first : `${first}–${last}`)
  ));
  const rest = runs.length > MOST_LINKS ? ` and ${count(runs.length - MOST_LINKS)} more` : "";
  return [...links.flatMap((link) => [", ", link]).slice(1), rest];
}

const tensorColumns = (whole) => [
  { title: "Tensor", kind: "name", key: (t) => t.name, cell: (t) => [...breakable(t.name), t.remark ?? ""] },
  { title: "Shape", key: (t) => t.shape, cell: (t) => t.shape },
  { title: "Type", key: (t) => t.dtype, cell: (t) => t.dtype },
  { ...sizeColumn("Size", (t) => t.bytes, whole), key: (t) => t.bytes },
  {
    title: "Offset", kind: "number", key: (t) => t.offset ?? -1,
    cell: (t) => (t.offset === null ? "(external)" : count(t.offset)),
  },
  { title: "Made by", key: (t) => t.first, cell: (t) => makerCell(t.first) },
  { title: "Last read by", key: (t) => t.last, cell: readerCell },
];

const liveTable = new Table("live", tensorColumns(() => liveBytes(view.chosen)), 12, "Size");

// One row for each buffer, so that the sizes add up to the step's live bytes.
function liveRow(block, step) {
  const tensor = tensorAt(block, step);
  if (!tensor) return { ...block, name: blockName(block, step), shape: "", dtype: "", reader: step };
  const others = block.tensors.filter((other) => other !== tensor && isLive(other, step));
  const names = others.slice(0, MOST_LINKS).map((other) => other.name).join(", ") + (others[MOST_LINKS] ? ", …" : "");
  const remark = others.length ? element("div", { class: "faint" }, `in the same bytes as ${names}`) : null;
  return { ...tensor, bytes: block.bytes, remark };
}

function showLive(step) {
  const rows = blocks.filter((block) => isLive(block, step)).map((block) => liveRow(block, step));
  const { kernel, fused } = steps[step] ?? {};
  const bytes = liveBytes(step);
  byId("step").value = step;
  byId("step-summary").replaceChildren(
    element("strong", {}, stepTitle(step)),
    kernel ? ` (${kernel})` : "",
    `: ${count(bytes)} bytes (${size(bytes)}) in ${counted(rows.length, "buffer")}`,
    bytes === planned.bytes ? ". This is the peak." : `, ${size(planned.bytes - bytes)} below the peak.`,
    fused?.length ? `\nComputed inside it, outside the arena: ${fused.join(", ")}` : "",
  );
  liveTable.show(rows);
  showBodies(data.bodies[step] ?? []);
}

const bodyTable = new Table("bodies", [
  { title: "Body", kind: "name", cell: (row) => row.body },
  ...tensorColumns().slice(0, 5).map((column) => ({ ...column, key: null })),
], 12);

function showBodies(bodies) {
  byId("inside").hidden = !bodies.length;
  bodyTable.show(bodies.flatMap(({ title, live }) => live.toSorted((a, b) => b[3] - a[3]).map(
    ([name, shape, dtype, bytes, offset], index) => ({ body: index ? "" : title, name, shape, dtype, bytes, offset }),
  )));
}

function showPeaks() {
  const fall = ({ next }) => `−${size(planned.bytes - next)} (${(100 * (1 - next / planned.bytes)).toFixed(1)}%)`;
  const place = ({ steps: [first, ...others] }) => [
    stepLink(first, first < 0 ? "inputs" : undefined),
    others.length ? ` and ${count(others.length)} more` : "",
    element("div", { class: "faint" }, ...breakable(steps[first]?.name ?? "")),
  ];
  const largest = (peak) => {
    const block = toBlock(peak.largest);
    return [size(block.bytes), element("div", { class: "faint" }, ...breakable(blockName(block, peak.steps[0])))];
  };
  const outcome = (peak) => (peak.next === null ? "no other peak" : [
    exactSize(peak.next),
    element("div", { class: "faint" }, fall(peak), budget?.bytes >= peak.next ? ", under the budget" : ""),
  ]);
  new Table("peaks", [
    sizeColumn("Peak", (peak) => peak.bytes, () => planned.bytes),
    { title: "At step", kind: "name", cell: place },
    { title: "Largest there", kind: "name", cell: largest },
    { title: "Shrink steps", cell: (peak) => runLinks(peak.runs) },
    { title: "and the peak falls to", kind: "number", cell: outcome },
  ], Infinity).show(data.peaks);
  if (data.overBudget.length) {
    const over = data.overBudget.reduce((sum, [first, last]) => sum + last - first + 1, 0);
    byId("over-budget").append(`More than the budget is live at ${counted(over, "step")}: `, ...runLinks(data.overBudget), ".");
  } else if (budget?.bytes < data.arenaBytes && planned.bytes <= budget.bytes) {
    const gaps = size(data.arenaBytes - planned.bytes);
    byId("over-budget").append(`The peak is within the budget, but alignment and gaps add ${gaps} to the arena.`);
  }
}

function showModules() {
  const open = new Set();
  // A module that wraps most of the model says little, so it starts open.
  const wrapper = (siblings) => siblings.find((module) => module.steps > steps.length / 2);
  for (let module = wrapper(modules); module; module = wrapper(module.inside)) open.add(module);
  const rows = (siblings, depth) => siblings.flatMap((module) => [
    Object.assign(module, { depth }), ...(open.has(module) ? rows(module.inside, depth + 1) : []),
  ]);
  const toggle = (module) => {
    if (!open.delete(module)) open.add(module);
    table.show(rows(modules, 0), Math.max(table.limit, table.rows.indexOf(module) + table.page));
    module.button.focus();
  };
  const name = (module) => {
    module.button = plainButton({ "aria-expanded": open.has(module), click: () => toggle(module) }, module.name);
    const style = `padding-left: ${1.1 * (module.depth + 1)}em`;
    return element("div", { style }, module.inside.length ? module.button : module.name);
  };
  const table = new Table("modules", [
    { title: "Module", kind: "name", cell: name },
    { title: "Steps", kind: "number", cell: (module) => count(module.steps) },
    sizeColumn("Holds at the peak", (module) => module.held, () => planned.bytes),
    sizeColumn("Most live while it runs", (module) => module.peak, () => planned.bytes),
    { title: "At step", cell: (module) => (module.steps ? stepLink(module.peakStep) : "") },
    sizeColumn("Makes in all", (module) => module.made),
  ], 15);
  table.show(rows(modules, 0));
}

function showTensors() {
  const table = new Table("tensors", tensorColumns(), 50, "Size");
  const texts = tensors.map(({ name, shape, dtype, first }) => (
    [name, shape, dtype, steps[first]?.op, steps[first]?.name, steps[first]?.kernel].join(" ").toLowerCase()
  ));
  const search = () => {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    const found = tensors.filter((_, index) => words.every((word) => texts[index].includes(word)));
    byId("found").textContent = `${count(found.length)} of ${count(tensors.length)}`;
    table.show(found);
  };
  byId("search").addEventListener("input", search);
  search();
}
