// What the pointer and the keyboard do to the charts.
const FEWEST_STEPS = 6;
const DRAG_PIXELS = 5;

function showSteps(first, length) {
  length = clamp(Math.round(length), Math.min(FEWEST_STEPS, steps.length + 1), steps.length + 1);
  view.first = clamp(Math.round(first), -1, lastStep + 1 - length);
  view.last = view.first + length - 1;
  view.hovered = view.block = null;
  paint();
}

const shownSteps = () => view.last - view.first + 1;
const showAll = () => showSteps(-1, Infinity);

// Keeps `anchor` where it is on the screen.
function zoom(factor, anchor = isLive(view, view.chosen) ? view.chosen : (view.first + view.last) / 2) {
  const length = Math.max(FEWEST_STEPS, (factor < 1 ? Math.floor : Math.ceil)(shownSteps() * factor));
  showSteps(anchor - (anchor - view.first) * (length - 1) / Math.max(shownSteps() - 1, 1), length);
}

function choose(step) {
  view.chosen = clamp(step, -1, lastStep);
  showLive(view.chosen);
  showSteps(isLive(view, view.chosen) ? view.first : view.chosen - shownSteps() / 2, shownSteps());
  for (const { canvas } of [timeline, arena]) {
    canvas.ariaValueNow = view.chosen;
    canvas.ariaValueText = `${stepTitle(view.chosen)}: ${size(liveBytes(view.chosen))} live`;
  }
}

function hover(plot, event) {
  const step = plot.stepAt(event.offsetX);
  const at = plot.bytesAt(event.offsetY);
  const isUnder = (block) => isLive(block, step) && block.offset <= at && at < block.offset + block.bytes;
  view.hovered = step;
  view.block = plot === arena ? blocks.find(isUnder) : null;
  paintCursors();
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...(view.block ? aboutBlock(view.block, step) : []), ...aboutStep(step, plot === timeline));
  tooltip.hidden = false;
  const beside = (pointer, length, room) => (
    `${Math.max(0, pointer + 14 + length < room ? pointer + 14 : pointer - 14 - length)}px`
  );
  tooltip.style.left = beside(event.clientX, tooltip.offsetWidth, document.documentElement.clientWidth);
  tooltip.style.top = beside(event.clientY, tooltip.offsetHeight, innerHeight);
}

function endHover() {
  view.hovered = view.block = null;
  byId("tooltip").hidden = true;
  paintCursors();
}

const tipLine = (text, tag = "div") => element(tag, { class: "name" }, text);

function aboutStep(step, withOrders) {
  const others = withOrders ? data.curves.slice(1).filter((curve) => curve.live.length) : [];
  return [
    tipLine(stepTitle(step), "strong"),
    tipLine(steps[step]?.kernel ?? ""),
    tipLine(`${size(liveBytes(step))} live`),
    ...others.map((curve) => tipLine(`${curve.name}, equally far on: ${size(curve.live[step + 1])}`)),
  ];
}

function aboutBlock(block, step) {
  const tensor = tensorAt(block, step);
  const until = block.last > lastStep ? "the end" : `step ${block.last}`;
  return [
    tipLine(blockName(block, step), "strong"),
    tipLine(`${tensor ? `${tensor.shape} ${tensor.dtype}, ` : ""}${size(block.bytes)} at offset ${count(block.offset)}`),
    tipLine(`Held from ${block.first < 0 ? "the start" : `step ${block.first}`} to ${until}`),
    tipLine(block.tensors.length > 1 ? `Shared by ${block.tensors.length} tensors` : ""),
    element("hr"),
  ];
}

const KEYS = {
  ArrowLeft: (event) => choose(view.chosen - (event.shiftKey ? 10 : 1)),
  ArrowRight: (event) => choose(view.chosen + (event.shiftKey ? 10 : 1)),
  PageUp: () => choose(view.chosen - Math.ceil(shownSteps() / 10)),
  PageDown: () => choose(view.chosen + Math.ceil(shownSteps() / 10)),
  Home: () => choose(0),
  End: () => choose(lastStep),
  Escape: endHover,
  "+": () => zoom(0.5),
  "=": () => zoom(0.5),
  "-": () => zoom(2),
  0: showAll,
  p: () => choose(data.peakStep),
  P: () => choose(data.peakStep),
};

function listen(plot) {
  const { canvas } = plot;
  let press = null;
  const hasMoved = (event) => Math.abs(event.offsetX - press.x) > DRAG_PIXELS;
  Object.assign(canvas, { ariaValueMin: -1, ariaValueMax: lastStep });
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    press = { x: event.offsetX, step: plot.stepAt(event.offsetX), first: view.first, pans: event.shiftKey };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (press?.pans) showSteps(press.first + (press.x - event.offsetX) / plot.width * shownSteps(), shownSteps());
    else if (press) view.drag = hasMoved(event) ? [press.step, plot.stepAt(event.offsetX)] : null;
    hover(plot, event);
  });
  canvas.addEventListener("pointerup", (event) => {
    const { drag } = view;
    view.drag = null;
    if (drag) showSteps(Math.min(...drag), Math.abs(drag[0] - drag[1]) + 1);
    else if (press && !hasMoved(event)) choose(press.step);
  });
  canvas.addEventListener("lostpointercapture", () => { press = view.drag = null; });
  canvas.addEventListener("pointerleave", endHover);
  canvas.addEventListener("dblclick", showAll);
  // The bare wheel is left to scroll the page.
  canvas.addEventListener("wheel", (event) => {
    if (!(event.ctrlKey || event.metaKey) || !event.deltaY) return;
    event.preventDefault();
    zoom(2 ** clamp(event.deltaY / 200, -1, 1), plot.stepAt(event.offsetX));
  }, { passive: false });
  canvas.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key](event);
  });
}

function legendEntry(curve) {
  const swatch = element("i", { class: `line ${curve.kind}`, style: `color: var(--${curve.kind})` });
  const figure = `${["plan", "file", "rpo"].includes(curve.kind) ? "peak " : ""}${size(curve.bytes)}`;
  const text = `${curve.name}, ${figure}${curve.remark && ` (${curve.remark})`}`;
  if (curve === planned || !curve.live.length) return element("li", {}, swatch, text);
  const change = (event) => {
    hiddenCurves[event.target.checked ? "delete" : "add"](curve);
    paint();
  };
  const box = element("input", { type: "checkbox", checked: "", change });
  return element("li", {}, element("label", {}, box, swatch, text));
}
