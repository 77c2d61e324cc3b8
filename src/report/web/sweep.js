// The settings of a sweep: what they trade against what, and a heat map over two params.
/* global element, colour, redrawOnTheme, numberText, legend */
/* exported addSweep */

/**
 * @typedef {object} Setting
 * @property {Record<string, unknown>} params
 * @property {Record<string, number>} means Of the records that every seed gave.
 * @property {"failed" | "outranked"} [dropped] Why it was not run in full.
 * @property {number} pass_rate
 * @property {boolean} holds
 * @property {boolean} on_front
 * @property {boolean} is_best
 * @property {boolean} is_today
 *
 * @typedef {{settings: Setting[], times: Record<string, true>, minimize: string[], count: number}} Sweep Its settings are in order of merit.
 */

const PASSED = "seeds passed (%)";

/** @type {{label: string, colour: string, radius: number, has: (setting: Setting) => boolean}[]} */
const GROUPS = [
  { label: "best", colour: "text", radius: 9, has: (setting) => setting.is_best },
  { label: "today", colour: "fallbacks", radius: 9, has: (setting) => setting.is_today },
  { label: "on the trade-off front", colour: "p95", radius: 6, has: (setting) => setting.holds && setting.on_front },
  { label: "holds", colour: "ok", radius: 5, has: (setting) => setting.holds },
  { label: "fails", colour: "failed", radius: 4, has: () => true },
];

/** @param {Setting} setting @param {string} measure @returns {number | undefined} */
function measureOf(setting, measure) {
  if (setting.dropped) return undefined;
  if (measure !== PASSED) return setting.means[measure];
  // One failure in thousands of seeds must not round to 100.
  return setting.pass_rate < 1 ? Math.min(100 * setting.pass_rate, 99.9) : 100;
}

/** @param {unknown} value */
function paramText(value) {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "-");
}

/** @param {Setting} setting */
function paramLines(setting) {
  return Object.entries(setting.params).map(([name, value]) => `${name} = ${paramText(value)}`);
}

/**
 * Adds a menu for each title, and calls `draw` with their choices now and after each change.
 * @param {HTMLElement} parent
 * @param {[title: string, choices: string[], first: number][]} menus
 * @param {(choices: string[]) => void} draw
 */
function addMenus(parent, menus, draw) {
  const selects = menus.map(([title, choices, first]) => {
    const select = element("select", "", ...choices.map((choice) => new Option(choice, choice)));
    select.selectedIndex = Math.min(first, choices.length - 1);
    parent.append(element("label", "", title, select));
    return select;
  });
  const redraw = () => draw(selects.map((select) => select.value));
  parent.addEventListener("change", redraw);
  redrawOnTheme(redraw);
  redraw();
}

/**
 * @param {HTMLElement} parent
 * @param {Setting[]} all
 * @param {string[]} measures
 */
function addTradeOff(parent, all, measures) {
  const settings = all.filter((setting) => !setting.dropped);
  const groupOf = (/** @type {Setting} */ setting) => GROUPS.find((group) => group.has(setting));
  const groups = GROUPS.filter((group) => settings.some((setting) => groupOf(setting) === group));
  const [controls, canvas, missing] = [element("div", "controls"), element("canvas"), element("p", "muted")];
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", "Each setting, placed by two of its measures");
  parent.append(element("h3", "", "The trade-off"), controls, legend("Settings", groups));
  parent.append(element("div", "plot trade-off", canvas), missing);

  /** @param {string} text */
  const axis = (text) => ({
    title: { display: true, text, color: colour("text") },
    suggestedMin: 0,
    suggestedMax: 1,
    ticks: { color: colour("muted") },
    grid: { color: colour("line") },
  });
  addMenus(controls, [["Across", measures, 0], ["Up", measures, 1]], ([across, up]) => {
    const points = settings
      .map((setting) => ({ x: measureOf(setting, across) ?? NaN, y: measureOf(setting, up) ?? NaN, setting }))
      .filter((point) => !Number.isNaN(point.x + point.y));
    const left = settings.length - points.length;
    const dropped = all.length - settings.length;
    const reasons = [dropped && `${dropped} dropped early`, left && `${left} for which some seed gave no value`];
    missing.textContent = dropped || left ? `Not shown: ${reasons.filter(Boolean).join(", and ")}.` : "";
    Chart.getChart(canvas)?.destroy();
    new Chart(canvas, {
      type: "scatter",
      data: {
        datasets: groups.map((group) => ({
          data: points.filter((point) => groupOf(point.setting) === group),
          backgroundColor: colour(group.colour),
          borderColor: colour("card"),
          pointRadius: group.radius,
          pointHoverRadius: group.radius + 2,
          clip: 12,
        })),
      },
      options: {
        animation: false,
        maintainAspectRatio: false,
        scales: { x: axis(across), y: axis(up) },
        plugins: {
          legend: { display: false },
          tooltip: {
            filter: (_, index) => index < 3,
            callbacks: { label: (item) => paramLines(/** @type {{setting: Setting}} */ (item.raw).setting) },
          },
        },
      },
    });
  });
}

/**
 * @param {Setting | undefined} setting
 * @param {string} measure
 * @param {number[]} values Of all the cells.
 */
function heatCell(setting, measure, values) {
  const value = setting && measureOf(setting, measure);
  const cell = element("td", setting?.is_best ? "best" : "");
  const hasFailed = setting && !setting.holds && setting.dropped !== "outranked";
  const blank = setting?.dropped ? "dropped" : "-";
  cell.append(value === undefined ? blank : numberText(value), hasFailed ? " ✗" : "");
  if (setting?.dropped) cell.className = "muted";
  cell.title = setting ? paramLines(setting).join("\n") : "not tried";
  if (value !== undefined) {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const badness = measure === PASSED ? 1 - value / 100 : (value - low) / (high - low || 1);
    cell.style.background = `color-mix(in srgb, var(--failed) ${Math.round(60 * badness)}%, var(--page))`;
  }
  return cell;
}

/**
 * @param {HTMLElement} parent
 * @param {Setting[]} settings
 * @param {string[]} measures
 * @param {Record<string, string[]>} valuesOf
 */
function addHeatMap(parent, settings, measures, valuesOf) {
  const [controls, table] = [element("div", "controls"), element("table", "heat")];
  const key = "Redder is worse, ✗ marks a setting that failed a seed, fresh ones included, and the best is outlined.";
  const params = Object.keys(valuesOf);
  const folded = params.length > 2 ? " A cell shows the best of the settings that share its two values." : "";
  parent.append(element("h3", "", "Heat map"), controls, element("div", "scroll", table));
  parent.append(element("p", "muted", key + folded));

  /** @type {[string, string[], number][]} */
  const menus = [["Show", measures, measures.indexOf(PASSED)], ["Columns", params, 0], ["Rows", params, 1]];
  const ranked = [...settings.filter((setting) => setting.holds), ...settings.filter((setting) => !setting.holds)];
  addMenus(controls, menus, ([measure, across, down]) => {
    const rows = (across === down ? [""] : valuesOf[down]).map((row) => ({
      row,
      cells: valuesOf[across].map((column) =>
        ranked.find(({ params }) => paramText(params[across]) === column && (!row || paramText(params[down]) === row)),
      ),
    }));
    const values = rows.flatMap(({ cells }) => cells.flatMap((setting) => (setting && measureOf(setting, measure)) ?? []));
    const corner = element("th", "", across === down ? across : `${down} ↓  ${across} →`);
    table.replaceChildren(
      element("tr", "", corner, ...valuesOf[across].map((column) => element("th", "", column))),
      ...rows.map(({ row, cells }) =>
        element("tr", "", element("th", "", row), ...cells.map((setting) => heatCell(setting, measure, values))),
      ),
    );
  });
}

/**
 * @param {string} text A param's value, such as "1m30s" or "10%".
 * @returns {number} What to sort it by.
 */
function magnitude(text) {
  /** @type {Record<string, number>} */
  const units = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5, "%": 0.01 };
  const parts = [...text.matchAll(/(-?[\d.]+)(ms|[smhd%])?/g)];
  return parts.reduce((sum, [, count, unit]) => sum + Number(count) * (units[unit] ?? 1), 0);
}

/**
 * @param {HTMLElement} parent
 * @param {Sweep} sweep
 */
function addSweep(parent, sweep) {
  const { count } = sweep;
  if (!sweep.settings.length) return;
  const withUnit = (/** @type {string} */ name) => (Object.hasOwn(sweep.times, name) ? `${name} (ms)` : name);
  const minimize = sweep.minimize.map(withUnit);
  const settings = sweep.settings.map((setting) => ({
    ...setting,
    means: Object.fromEntries(Object.entries(setting.means).map(([name, mean]) => [withUnit(name), mean])),
  }));
  const recorded = new Set(settings.flatMap((setting) => Object.keys(setting.means)));
  const measures = [...new Set([...minimize.filter((name) => recorded.has(name)), ...recorded, PASSED])];
  const params = new Set(settings.flatMap((setting) => Object.keys(setting.params)));
  const valuesOf = [...params].map((name) => {
    const texts = new Set(settings.map((setting) => paramText(setting.params[name])));
    return [name, [...texts].sort((a, b) => magnitude(a) - magnitude(b) || a.localeCompare(b))];
  });
  if (count > settings.length) parent.append(element("p", "muted", `These are the best ${settings.length} of ${count}.`));
  if (measures.length > 1) addTradeOff(parent, settings, measures);
  if (params.size) addHeatMap(parent, settings, measures, Object.fromEntries(valuesOf));
}
