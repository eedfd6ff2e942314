// The four tables: what is live, the next peaks, the modules and all tensors.
const MOST_LINKS = 4;

function stepLink(step, text = `${step} ${steps[step].op}`) {
  const click = () => follow(() => {
    choose(step);
    byId("live-title").focus({ preventScroll: true });
    byId("live-title").scrollIntoView({ block: "center" });
  });
  return plainButton({ class: "plain link", title: steps[step]?.name, click }, text);
}

const makerCell = (step) => (step < 0 ? "(input)" : stepLink(step));
const exactSize = (bytes) => element("span", { title: `${count(bytes)} bytes` }, size(bytes));
const sizeColumn = (title, bytes, whole) => (
  { title, kind: "number", cell: (row) => exactSize(bytes(row)), share: whole && ((row) => Math.max(0, bytes(row)) / whole()) }
);

function readerCell({ reader, last, isOutput, bytes }) {
  if (bytes < 0) return "";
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

// A row is chosen by a click anywhere on it. Its name is a button, so that the keyboard can do that too.
function nameCell({ name, item, remark }) {
  const words = item ? element("button", { type: "button", class: "plain" }, ...breakable(name)) : name;
  return [words, remark ? element("div", { class: "faint" }, remark) : ""];
}

const tensorColumns = (whole) => [
  { title: "Tensor", kind: "name", key: (row) => row.name, cell: nameCell },
  { title: "Shape", key: (row) => row.shape, cell: (row) => row.shape },
  { title: "Type", key: (row) => row.dtype, cell: (row) => row.dtype },
  { ...sizeColumn("Size", (row) => row.bytes, whole), key: (row) => row.bytes, besideName: true },
  {
    title: "Offset", kind: "number", key: (row) => row.offset ?? -1,
    cell: (row) => (row.bytes < 0 ? "" : row.offset === null ? "(external)" : count(row.offset)),
  },
  { title: "Made by", key: (row) => row.first, cell: (row) => (row.bytes < 0 ? "" : makerCell(row.first)) },
  { title: "Last read by", key: (row) => row.last, cell: readerCell },
];

const liveTable = new Table("live", tensorColumns(() => liveBytes(view.chosen)), 12, "Size");

// One row for each buffer, so that the sizes add up to the step's live bytes.
function liveRow(buffer, step) {
  const tensor = buffer.tensors.includes(view.marked) ? view.marked : tensorAt(buffer, step);
  if (!tensor) return { ...buffer, item: buffer, name: bufferName(buffer, step), shape: "", dtype: "", reader: step };
  const others = buffer.tensors.filter((other) => other !== tensor && isLive(other, step));
  const names = others.slice(0, MOST_LINKS).map((other) => other.name).join(", ") + (others[MOST_LINKS] ? ", …" : "");
  return { ...tensor, item: tensor, bytes: buffer.bytes, remark: names && `in the same bytes as ${names}` };
}

function showChosen() {
  const isBeingEdited = document.activeElement === byId("step");
  if (!isBeingEdited) byId("step").value = view.chosen;
  showLive(view.chosen);
  showMarked(view.marked);
  tensorTable.refresh();
}

function showMarked(marked) {
  if (!marked) return byId("marked").replaceChildren("Choose a box, or a row of a table, to mark one tensor.");
  const place = marked.offset === null ? "outside the arena" : `at offset ${count(marked.offset)}`;
  byId("marked").replaceChildren(
    element("i", { class: "marked" }),
    element("strong", {}, marked.name ?? bufferName(marked, marked.first)),
    `: ${size(marked.bytes)} ${place}, ${lifetime(marked)}`,
  );
}

function showLive(step) {
  const rows = buffers.filter((buffer) => isLive(buffer, step)).map((buffer) => liveRow(buffer, step));
  const { kernel, fused } = steps[step] ?? {};
  const bytes = liveBytes(step);
  byId("step-summary").replaceChildren(
    element("strong", {}, stepTitle(step)),
    kernel ? ` (${kernel})` : "",
    `: ${count(bytes)} bytes (${size(bytes)}) in ${counted(rows.length, "buffer")}`,
    bytes === planned.bytes ? ". This is the peak." : `, ${size(planned.bytes - bytes)} below the peak.`,
    fused?.length ? `\nComputed inside it, outside the arena: ${fused.join(", ")}` : "",
  );
  const twice = rows.reduce((sum, row) => sum + row.bytes, 0) - bytes;
  const overlapRow = { name: "(where they overlap)", shape: "", dtype: "", bytes: -twice, rank: 1, isAlwaysShown: true };
  liveTable.show(twice > 0 ? [...rows, overlapRow] : rows);
  showBodies(data.bodies[step] ?? []);
}

const bodyTable = new Table("bodies", [
  { title: "Body", kind: "name wide", cell: (row) => row.body },
  ...tensorColumns().slice(0, 5).map((column) => ({ ...column, key: null })),
], 12);

function showBodies(bodies) {
  byId("inside").hidden = !bodies.length;
  bodyTable.show(bodies.flatMap(({ title, live }) => live.map(
    ([name, shape, dtype, bytes, offset], index) => ({ body: index ? "" : title, name, shape, dtype, bytes, offset }),
  )));
}

function showPeaks() {
  const fall = ({ next }) => `−${size(planned.bytes - next)} (${(100 * (1 - next / planned.bytes)).toFixed(1)}%)`;
  const place = ({ steps: [first, ...others] }) => [
    stepLink(first, first < 0 ? "inputs" : undefined),
    others.length ? ` and ${count(others.length)} more` : "",
    element("div", { class: "faint" }, ...breakable(steps[first]?.module || (steps[first]?.name ?? ""))),
  ];
  const largest = (peak) => {
    const buffer = toBuffer(peak.largest);
    return [size(buffer.bytes), element("div", { class: "faint" }, ...breakable(bufferName(buffer, peak.steps[0])))];
  };
  const outcome = (peak) => (peak.next === null ? "no other peak" : [
    exactSize(peak.next),
    element("div", { class: "faint" }, fall(peak), budget?.bytes >= peak.next ? ", under the budget" : ""),
  ]);
  new Table("peaks", [
    { ...sizeColumn("Peak", (peak) => peak.bytes, () => planned.bytes), besideName: true },
    { title: "At step", kind: "name", cell: place },
    { title: "Largest there", kind: "name wide", cell: largest },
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
    { ...sizeColumn("Holds at the peak", (module) => module.held, () => planned.bytes), besideName: true },
    sizeColumn("Most live while it runs", (module) => module.peak, () => planned.bytes),
    { title: "At step", cell: (module) => (module.steps ? stepLink(module.peakStep) : "") },
    sizeColumn("Makes in all", (module) => module.made),
  ], 15);
  table.show(rows(modules, 0));
}

const tensorTable = new Table("tensors", tensorColumns(), 50, "Size");
const searchTexts = allTensors.map(({ name, shape, dtype, first, body }) => {
  const { op, name: maker, module, kernel } = steps[first] ?? {};
  return [name, shape, dtype, body, op, maker, module, kernel].join(" ").toLowerCase();
});

// The exact name comes first, then names that hold the words, then tensors that match in another way.
function search() {
  const wanted = byId("search").value.trim();
  const words = wanted.toLowerCase().split(/\s+/);
  const matches = (text) => words.every((word) => text.includes(word));
  const rank = (name) => [name === wanted, name.toLowerCase() === wanted.toLowerCase(), matches(name.toLowerCase()), true]
    .indexOf(true);
  const found = allTensors.filter((_, index) => matches(searchTexts[index]));
  byId("found").textContent = `${count(found.length)} of ${count(allTensors.length)}`;
  tensorTable.show(found.map((tensor) => (
    { ...tensor, item: tensor, rank: rank(tensor.name), remark: tensor.body && `inside ${tensor.body}` }
  )));
}
