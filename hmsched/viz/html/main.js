// Starts the page.
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  byId("theme").textContent = isDark ? "Light theme" : "Dark theme";
  choose(view.chosen);
}

const onClick = (id, action) => byId(id).addEventListener("click", action);
onClick("theme", () => setTheme(document.documentElement.dataset.theme !== "dark"));
onClick("zoom-in", () => zoom(0.5));
onClick("zoom-out", () => zoom(2));
onClick("zoom-all", showAll);
onClick("to-peak", () => choose(data.peakStep));
byId("step").max = lastStep;
byId("step").addEventListener("input", ({ target }) => target.value && choose(Math.round(target.valueAsNumber)));
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
addEventListener("resize", paint);
[timeline, arena].forEach(listen);

byId("timeline-legend").append(...data.curves.map(legendEntry));
showPeaks();
showModules();
showTensors();
setTheme(prefersDark.matches);
