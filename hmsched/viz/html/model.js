// The plan, and the words for its parts. Step -1 is the moment before the first step, when only the inputs are live.
const data = JSON.parse(document.getElementById("data").textContent);
const outputs = new Set(data.outputs);
const steps = data.steps.map(([name, op, module, kernel, fused]) => ({ name, op, module, kernel, fused }));
const tensors = data.tensors.map(([name, shape, dtype, bytes, offset, first, last, reader], index) => (
  { name, shape, dtype, bytes, offset, first, last, reader, isOutput: outputs.has(index) }
));
// A tensor inside the body of an If or Loop lives during that one step.
const innerTensors = data.innerTensors.map(([name, shape, dtype, bytes, offset, step, body]) => (
  { name, shape, dtype, bytes, offset, first: step, last: step, reader: step, body }
));
const allTensors = [...tensors, ...innerTensors];
const toBuffer = ([offset, bytes, first, last, members]) => (
  { offset, bytes, first, last, tensors: members.map((index) => tensors[index]) }
);
const toModule = ([name, steps, held, peak, peakStep, made, inside]) => (
  { name, steps, held, peak, peakStep, made, inside: inside.map(toModule) }
);
const buffers = data.buffers.map(toBuffer);
// Where an output takes over from an input, their boxes draw back to the middle of that step, and overlap only there.
data.outlines.forEach(([first, last], index) => { buffers[index].outline = { ...buffers[index], first, last }; });
const overlaps = data.overlaps.map(([offset, bytes, first, last]) => ({ offset, bytes, first, last }));
const markable = [...allTensors, ...buffers.filter((buffer) => !buffer.tensors.length)];
const modules = data.modules.map(toModule);
const [planned] = data.curves;
const budget = data.curves.find((curve) => curve.kind === "budget");
const lastStep = steps.length - 1;

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const liveBytes = (step) => planned.live[step + 1];
const isLive = (thing, step) => thing.first <= step && step <= thing.last;
const tensorAt = (buffer, step) => buffer.tensors.findLast((tensor) => isLive(tensor, step)) ?? buffer.tensors[0];
const bufferName = (buffer, step) => tensorAt(buffer, step)?.name ?? `(${steps[buffer.first].kernel})`;
const kernelName = (scratch) => steps[scratch.first].kernel.split(",")[0];

const UNITS = ["bytes", "KiB", "MiB", "GiB", "TiB"];
const DECIMALS = [1, 2].map((digits) => new Intl.NumberFormat( // rounded as the text report rounds
  "en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" },
));
const count = new Intl.NumberFormat("en-US").format;
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const powerOf = (bytes) => clamp(Math.floor(Math.log2(bytes || 1) / 10), 0, UNITS.length - 1);

function size(bytes) {
  if (bytes < 0) return `-${size(-bytes)}`;
  const power = powerOf(bytes);
  return power ? `${DECIMALS[+(power > 1)].format(bytes / 1024 ** power)} ${UNITS[power]}` : `${bytes} B`;
}

function stepTitle(step) {
  if (step < 0) return "Before the first step";
  const { op, name, module } = steps[step];
  return `Step ${step}, ${op} ${name}${module && !name.includes("/") ? ` in ${module}` : ""}`;
}

function lifetime({ first, last }) {
  if (first === last) return first < 0 ? "never read" : `step ${first}`;
  if (first >= 0 && last <= lastStep) return `steps ${first} to ${last}`;
  return `${first < 0 ? "the start" : `step ${first}`} to ${last > lastStep ? "the end" : `step ${last}`}`;
}
