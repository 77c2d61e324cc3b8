// One dependency at length: what is wrong with it, its figures, its charts and its routes.
/* global element, durationText, numberText, Timeline, byId, field, show, fill, icon, clockText, countText */
/* global eventLog, labelOf, faultsFor, diagnose */
/* exported keepSamples, showDetail */

const HISTORY_S = 900;
const MARKS = ["note", "pause", "abort", "unsteady", "stop"];
// A percentile is of the latest second that had a call, within this many.
const RECENT_S = 5;

/** @param {number} bytes */
function bytesText(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 3);
  return `${numberText(bytes / 1000 ** power)}${["B", "kB", "MB", "GB"][power]}`;
}

/** @type {Plot[]} A raw connection has no requests to count or time. */
const TCP_PLOTS = [
  {
    title: "Bytes a second",
    isRate: true,
    valueText: bytesText,
    lines: [
      { label: "bytes_in", text: "sent", colour: "p95" },
      { label: "bytes_out", text: "received", colour: "ok" },
    ],
  },
  { title: "Connections", isRate: false, valueText: numberText, lines: [{ label: "connections", text: "open", colour: "text" }] },
  {
    title: "Connections a second",
    isRate: true,
    lines: [
      { label: "started", text: "opened", colour: "text" },
      { label: "failed", colour: "failed" },
    ],
  },
];

/** @type {Map<string, Series & {first: number}>} */
const histories = new Map();
/** @type {Map<boolean, {root: HTMLElement, timeline: Timeline}>} By whether it is for raw connections. */
const timelines = new Map();

/** @param {Frame} frame @param {boolean} isFirst Of its connection, and so it has the whole history. */
function keepSamples({ dependencies }, isFirst) {
  if (isFirst) histories.clear();
  for (const { name, samples } of dependencies) {
    if (!samples) continue;
    const series = histories.get(name) ?? { bucket_ms: samples.bucket_ms, first: 0 };
    const held = series.started?.length ?? 0;
    const follows = samples.first === series.first + held;
    const dropped = follows ? Math.max(held - HISTORY_S, 0) : held;
    for (const figure of /** @type {Figure[]} */ (Object.keys({ ...series, ...samples }))) {
      if (Array.isArray(samples[figure] ?? series[figure])) series[figure] = [...(series[figure] ?? []).slice(dropped), ...(samples[figure] ?? [])];
    }
    series.first = follows ? series.first + dropped : samples.first;
    histories.set(name, series);
  }
}

/** @param {Dependency} dependency @param {Series | undefined} series */
function figuresOf({ kind, health }, series) {
  /** @param {Figure} figure */
  const recent = (figure) => (series?.[figure] ?? []).slice(-RECENT_S).filter((value) => value !== null);
  /** @param {Figure} figure */
  const byteRate = (figure) => `${bytesText(recent(figure).reduce((sum, bytes, _, all) => sum + bytes / all.length, 0))}/s`;
  const [open, p99] = [recent("connections").at(-1) ?? 0, recent("p99").at(-1)];
  const errors = health.error_rate === null ? [] : [[`${numberText(100 * health.error_rate)}%`, health.hung ? "failed or hanging" : "errors"]];
  const hung = health.hung ? [[numberText(health.hung), "hanging"]] : [];
  const figures =
    kind === "tcp"
      ? [[numberText(open), open === 1 ? "connection" : "connections"], [byteRate("bytes_in"), "sent"], [byteRate("bytes_out"), "received"], ...hung]
      : [[numberText(health.rate), "a second"], ...errors, ...hung, ...(p99 ? [[durationText(p99), "p99"]] : [])];
  return figures.map(([value, label]) => element("span", "", element("b", "", value), ` ${label}`));
}

/** @param {Dependency} dependency @returns {Stretch[]} */
function outagesOf({ name, health }) {
  const past = eventLog.filter((entry) => entry.event === "recovery" && entry.cause === "real" && entry.dependency === name);
  return [.../** @type {Stretch[]} */ (past), ...(health.real ? [{ start_ms: health.real.since_ms, end_ms: null }] : [])];
}

/** @param {Dependency} dependency @param {Series | undefined} series @param {Frame} frame */
function showCharts(dependency, series, frame) {
  const isRaw = dependency.kind === "tcp";
  for (const [isForRaw, { root }] of timelines) root.hidden = !series || isForRaw !== isRaw;
  if (!series) return;
  const span = Number(field("span").value);
  const from = Math.max(frame.now_ms - span, 0);
  /** @type {TimelineData} */
  const data = {
    from,
    to: from + span,
    now: frame.now_ms,
    epoch: frame.epoch_ms,
    series,
    phases: frame.phases,
    marks: eventLog.filter((entry) => MARKS.includes(entry.event)),
    faults: faultsFor(dependency, frame),
    breaker: dependency.spells,
    outages: outagesOf(dependency).filter((outage) => (outage.end_ms ?? Infinity) > from),
  };
  if (timelines.has(isRaw)) return timelines.get(isRaw)?.timeline.show(data);
  const root = byId("charts").appendChild(element("div"));
  timelines.set(isRaw, { root, timeline: new Timeline(root, data, isRaw ? TCP_PLOTS : undefined) });
}

/** @param {Dependency} dependency @param {Frame} frame */
function showRoutes({ routes }, { epoch_ms }) {
  const table = /** @type {HTMLTableElement} */ (byId("routes"));
  table.hidden = !routes?.count;
  if (!routes?.count || !table.caption) return;
  const part = routes.count > routes.busiest.length ? `${routes.busiest.length} of ` : "";
  show(table.caption, `${part}${countText(routes.count, "route")}, since ${clockText(epoch_ms + routes.since_ms)}`);
  fill(table.tBodies[0], routes.busiest.map(({ name, calls, failed, injected }) =>
    element("tr", "", element("td", "", name), ...[calls, failed, injected].map((count) => element("td", "number", numberText(count))))));
}

/** @param {Dependency} dependency */
function addressOf({ kind, name, url = "", upstream }) {
  if (kind === "unreached") return "No connection to it has got through.";
  if (kind === "shared") return "";
  return kind === "app" || url === upstream ? url.replace(`://${name}`, "") : `${url.endsWith(`://${name}`) ? "" : url} → ${upstream}`;
}

/**
 * @param {Dependency | undefined} dependency
 * @param {Frame} frame
 * @param {boolean} isStale
 */
function showDetail(dependency, frame, isStale) {
  const isIntercepting = frame.dependencies.some((each) => each.kind === "shared");
  show(byId("nothing"), dependency ? "" : isIntercepting ? "Nothing has been called yet. Each host appears here with its first call." : "This server has no dependencies.");
  byId("detail").hidden = !dependency;
  if (!dependency) return;
  const series = dependency.kind === "shared" ? undefined : histories.get(dependency.name);
  const lines = isStale ? [{ shape: "unknown", tone: "tone-unknown", text: "Unknown.", detail: "These figures are out of date." }] : diagnose(dependency, frame);
  show(byId("name"), labelOf(dependency));
  show(byId("address"), addressOf(dependency));
  fill(byId("figures"), figuresOf(dependency, series));
  fill(byId("diagnosis"), lines.map(({ shape, tone, text, detail }) => element("p", tone, icon(shape), element("span", "", element("b", "", text), ` ${detail}`))));
  showCharts(dependency, series, frame);
  showRoutes(dependency, frame);
}
