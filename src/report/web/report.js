// Draws a report's charts from the data that is in it.
/* global element, addThemeButton, Timeline, addSweep */

/** @param {Element} data */
function drawCharts(data) {
  const parent = element("div");
  const parsed = JSON.parse(data.textContent ?? "");
  data.replaceWith(parent);
  if (data.className === "sweep") {
    addSweep(parent, parsed);
    return;
  }
  for (const timeline of /** @type {(TimelineData & {name: string, is_cut?: boolean})[]} */ (parsed)) {
    parent.append(element("h3", "", timeline.name));
    new Timeline(parent, { ...timeline, to: Math.max(timeline.to, 1) });
    if (timeline.is_cut) parent.append(element("p", "muted", "Only the earliest notes, phases, faults and failures are drawn."));
  }
}

addThemeButton((button) => document.querySelector("header")?.append(button));
for (const data of document.querySelectorAll("script.timelines, script.sweep")) {
  const folded = data.closest("details:not([open])");
  if (folded) folded.addEventListener("toggle", () => drawCharts(data), { once: true });
  else drawCharts(data);
}
