// One dependency on one time axis: lanes for phases, faults, the breaker and what failed, above three plots.
/* global element, colour, rem, redrawOnTheme, durationText, numberText, legend */
/* exported Timeline */

/**
 * @typedef {"started"|"ok"|"failed"|"rejected"|"fallbacks"|"retries"|"timeouts"|"p50"|"p95"|"p99"|"connections"|"bytes_in"|"bytes_out"} Figure
 * @typedef {{bucket_ms: number, first?: number} & Partial<Record<Figure, (number|null)[]>>} Series
 *   `first` is the number of its first bucket, if that is not 0.
 * @typedef {{start_ms: number, end_ms: number|null}} Stretch One that has not ended has no end.
 * @typedef {Stretch & {spec: string, burst?: {on_ms: number, off_ms: number}}} FaultStretch
 * @typedef {{at_ms: number, event: string, text: string}} Entry
 * @typedef {{start_ms: number, end_ms: number, line: number, label: string, expected: string, got: string}} Failure
 *   An expectation, and the time that it measured.
 *
 * @typedef {object} TimelineData
 * @property {number} from
 * @property {number} to
 * @property {number} [now] Where the data ends, if that is before `to`.
 * @property {number} [epoch] With it, the axis shows the time of day.
 * @property {Series} series
 * @property {FaultStretch[]} faults
 * @property {(Stretch & {state: string})[]} [breaker] When it was not closed, if there is one.
 * @property {(Stretch & {name: string})[]} phases
 * @property {Entry[]} marks
 * @property {Failure[]} [failures]
 * @property {Stretch[]} [outages] When it was in trouble that no fault caused.
 *
 * @typedef {{start: number, end: number, kind: string, text: string}} Band
 * @typedef {{label: Figure, colour: string, isArea?: boolean, text?: string}} Line
 * @typedef {{title: string, isRate: boolean, lines: Line[], valueText?: (value: number) => string}} Plot
 */

/** @type {Plot[]} */
const PLOTS = [
  {
    title: "Requests a second",
    isRate: true,
    lines: [
      { label: "ok", colour: "ok", isArea: true },
      { label: "fallbacks", colour: "fallbacks", isArea: true },
      { label: "rejected", colour: "rejected", isArea: true },
      { label: "failed", colour: "failed", isArea: true },
      { label: "started", colour: "text" },
    ],
  },
  {
    title: "Latency",
    isRate: false,
    lines: [
      { label: "p50", colour: "p50" },
      { label: "p95", colour: "p95" },
      { label: "p99", colour: "p99" },
    ],
  },
  {
    title: "Retries and timeouts a second",
    isRate: true,
    lines: [
      { label: "retries", colour: "retries" },
      { label: "timeouts", colour: "timeouts" },
    ],
  },
];

const FAULT_LANE_LIMIT = 4;
const BURST_LIMIT = 200;
const NARROW_SHARE = 0.04;
const STRIDES = [2, 5, 10, 20, 50];
const FEWEST_STEPS = 10;
const TICK_STEPS_S = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600];

/**
 * How many buckets a rate is taken over. Taken over 100 ms, two calls a second would be drawn as
 * spikes of ten. A live chart keeps its buckets, so that its past does not change shape.
 * @param {TimelineData} data
 */
function strideOf({ series, to }) {
  if (series.first !== undefined) return 1;
  const busy = (series.started ?? []).flatMap((count, bucket) => (count ? [bucket] : []));
  const gaps = busy.slice(1).map((bucket, i) => bucket - busy[i]).sort((a, b) => a - b);
  const usualGap = gaps[Math.floor(gaps.length / 2)] ?? 1;
  const strides = STRIDES.filter((stride) => stride * series.bucket_ms * FEWEST_STEPS <= to);
  return usualGap === 1 ? 1 : (strides.find((stride) => stride >= 2 * usualGap) ?? strides.at(-1) ?? 1);
}

/**
 * Each bucket, or each stride of them, is a level stretch, so it has a point at both ends.
 * @param {TimelineData} data
 * @param {Figure} figure
 * @param {boolean} isRate
 */
function pointsOf(data, figure, isRate) {
  const { series, from, to, now = to } = data;
  const width = series.bucket_ms;
  const first = series.first ?? 0;
  const stride = isRate ? strideOf(data) : 1;
  const points = [];
  for (let bucket = Math.max(Math.floor(from / width), first), count; bucket * width < now; bucket += count) {
    // The last stride takes in the remainder.
    count = stride > 1 && (bucket + 2 * stride) * width > now ? 2 * stride : stride;
    const values = series[figure]?.slice(bucket - first, bucket - first + count) ?? [];
    const value = values.length > 1 ? values.map(Number).reduce((sum, each) => sum + each) : values[0];
    const start = bucket * width;
    const end = Math.min(start + count * width, now);
    // A live bucket that has not come yet is unknown, and a rate over a sliver is noise.
    const isUnknown = value === undefined && series.first !== undefined;
    if (isUnknown || (isRate && bucket > 0 && end - start < width / 2)) break;
    const y = isRate ? ((value ?? 0) * 1000) / (end - start) : (value ?? NaN);
    points.push({ x: Math.max(start, from), y }, { x: end - width / 1000, y });
  }
  return points;
}

/**
 * @param {FaultStretch} fault
 * @param {TimelineData} data
 * @returns {Band[]} The times at which it was on.
 */
function bandsOfFault({ start_ms, end_ms, burst, spec }, { from, to, now = to }) {
  const end = Math.min(end_ms ?? now, now);
  const period = burst ? burst.on_ms + burst.off_ms : 0;
  if (!burst || (end - Math.max(start_ms, from)) / period > BURST_LIMIT) {
    return end >= start_ms ? [{ start: start_ms, end, kind: "fault", text: spec }] : [];
  }
  const bands = [];
  const skipped = Math.max(Math.floor((from - start_ms) / period), 0);
  for (let start = start_ms + skipped * period; start < end; start += period) {
    bands.push({ start, end: Math.min(start + burst.on_ms, end), kind: "fault", text: spec });
  }
  return bands;
}

/** @param {TimelineData} data @returns {Band[][]} Faults that overlap are in lanes of their own. */
function faultLanes(data) {
  /** @type {Band[][]} */
  const lanes = [[]];
  for (const fault of [...data.faults].sort((a, b) => a.start_ms - b.start_ms)) {
    let lane = lanes.find((bands) => (bands.at(-1)?.end ?? 0) <= fault.start_ms);
    if (!lane && lanes.length < FAULT_LANE_LIMIT) lanes.push((lane = []));
    (lane ?? lanes[lanes.length - 1]).push(...bandsOfFault(fault, data));
  }
  return lanes;
}

/** @param {TimelineData} data @returns {Band[]} */
function breakerBands({ breaker = [], from, to, now = to }) {
  const bands = [];
  let closed = from;
  for (const { start_ms, end_ms, state } of breaker) {
    bands.push({ start: closed, end: start_ms, kind: "closed", text: "closed" });
    closed = end_ms ?? now;
    bands.push({ start: start_ms, end: closed, kind: state, text: state.replace("_", "-") });
  }
  bands.push({ start: closed, end: now, kind: "closed", text: "closed" });
  return bands.filter((band) => band.kind !== "closed" || band.end > band.start);
}

/** @param {TimelineData} data @returns {Band[]} Each mark's text runs as far as the next. */
function markBands({ marks, from, to }) {
  const shown = marks.filter((mark) => mark.event !== "next" && mark.at_ms >= from);
  return shown.map((mark, i) => ({
    start: mark.at_ms,
    end: shown[i + 1]?.at_ms ?? to,
    kind: "mark",
    text: mark.event === "note" ? mark.text : `${mark.event}: ${mark.text}`,
  }));
}

/** @param {TimelineData} data @param {number} at_ms */
function timeText({ epoch }, at_ms) {
  return epoch ? new Date(epoch + at_ms).toLocaleTimeString("en-GB") : durationText(at_ms);
}

/** @param {TimelineData} data @param {number} room How many labels fit. */
function ticksOf({ from, to, epoch = 0 }, room) {
  const least = (to - from) / Math.max(room, 2);
  const step = 1000 * (TICK_STEPS_S.find((s) => s * 1000 >= least) ?? Math.ceil(least / 864e5) * 86400);
  const ticks = [];
  for (let at = Math.ceil((from + epoch) / step) * step - epoch; at <= to; at += step) ticks.push({ value: at });
  return ticks;
}

/**
 * @param {TimelineData} data
 * @param {string} title
 * @param {Band[]} bands
 */
function lane(data, title, bands) {
  const { from, to } = data;
  const track = element("div", "track");
  for (const { start, end, kind, text } of bands.filter((band) => band.end >= from && band.start <= to)) {
    const band = element("div", `band ${kind}`, text);
    const left = Math.max(start, from);
    band.title = `${text} (${timeText(data, start)}${kind === "mark" ? "" : `, for ${durationText(end - start)}`})`;
    band.style.left = `min(${(100 * (left - from)) / (to - from)}%, 100% - 4px)`;
    band.style.width = `${(100 * (end - left)) / (to - from)}%`;
    band.classList.toggle("narrow", (end - left) / (to - from) < NARROW_SHARE);
    track.append(band);
  }
  return element("div", "lane", element("span", "lane-title", title), track);
}

/**
 * Its text is under its band, since the band may be a single moment.
 * @param {TimelineData} data
 * @param {Failure} failure
 */
function failureLane(data, { start_ms, end_ms, line, label, expected, got }) {
  const row = lane(data, "✗ failed", [{ start: start_ms, end: end_ms, kind: "failure", text: line ? `line ${line}` : "" }]);
  return element("div", "failure", row, element("p", "", element("b", "", label), `: expected ${expected}, got ${got}`));
}

class Timeline {
  /**
   * @param {HTMLElement} parent
   * @param {TimelineData} data
   * @param {Plot[]} [plots]
   */
  constructor(parent, data, plots = PLOTS) {
    this.data = data;
    this.plots = plots;
    this.lanes = element("div");
    /** @type {Band[]} */
    this.shaded = [];
    const root = parent.appendChild(element("div", "timeline", this.lanes));
    this.charts = plots.map((plot) => this.addPlot(root, plot));
    this.show(data);
    redrawOnTheme(() => this.show(this.data));
  }

  /**
   * @param {HTMLElement} root
   * @param {Plot} plot
   */
  addPlot(root, plot) {
    const canvas = element("canvas");
    const valueText = plot.valueText ?? (plot.isRate ? numberText : durationText);
    const lines = plot.lines.map((line) => ({ ...line, label: line.text ?? line.label }));
    /** @param {string} side A gutter of style.css, in rem. */
    const gutter = (side) => rem(parseFloat(getComputedStyle(root).getPropertyValue(`--${side}`)) || 0);
    canvas.setAttribute("role", "img");
    canvas.setAttribute("aria-label", `${plot.title}, over time`);
    root.append(legend(plot.title, lines), element("div", "plot", canvas));
    const ink = () => colour("muted");
    const grid = { color: () => colour("line"), drawBorder: false, drawTicks: false };
    return new Chart(canvas, {
      type: "line",
      data: {
        datasets: lines.map((line, i) => ({
          label: line.label,
          data: /** @type {{x: number, y: number}[]} */ ([]),
          stack: line.isArea ? "outcomes" : line.label,
          fill: line.isArea ? (i ? "-1" : "origin") : false,
          order: line.isArea ? 1 : 0,
          borderWidth: line.isArea ? 0 : plot.lines[0].isArea ? 1 : 2,
        })),
      },
      options: {
        animation: false,
        maintainAspectRatio: false,
        layout: { autoPadding: false, padding: () => ({ right: gutter("right"), top: rem(0.5), bottom: rem(0.4) }) },
        elements: { point: { radius: 0, hoverRadius: 0 }, line: { borderJoinStyle: "round" } },
        interaction: { mode: "index", intersect: false },
        plugins: {
          legend: { display: false },
          tooltip: {
            filter: (item) => Number.isFinite(item.parsed.y),
            callbacks: {
              title: (items) => (items.length ? timeText(this.data, items[0].parsed.x) : ""),
              label: (item) => `${item.dataset.label}: ${valueText(item.parsed.y)}`,
            },
          },
        },
        scales: {
          x: {
            type: "linear",
            grid,
            afterBuildTicks: (axis) => (axis.ticks = ticksOf(this.data, axis.chart.width / rem(7))),
            afterFit: (axis) => (axis.paddingLeft = axis.paddingRight = 0),
            ticks: {
              display: plot === this.plots.at(-1),
              autoSkip: false,
              maxRotation: 0,
              padding: 6,
              color: ink,
              callback: (at) => timeText(this.data, Number(at)),
            },
          },
          y: {
            min: 0,
            suggestedMax: 1,
            stacked: plot.lines[0].isArea,
            grid,
            afterFit: (axis) => (axis.width = gutter("left")),
            ticks: { maxTicksLimit: 4, padding: 8, color: ink, callback: (value) => valueText(Number(value)) },
          },
        },
      },
      plugins: [{ id: "faults", beforeDatasetsDraw: (chart) => this.shade(chart) }],
    });
  }

  /** @param {import("chart.js").Chart} chart */
  shade({ ctx, chartArea, scales }) {
    ctx.beginPath();
    for (const { start, end } of this.shaded.filter((band) => band.end > this.data.from)) {
      const left = scales.x.getPixelForValue(Math.max(start, this.data.from));
      ctx.rect(left, chartArea.top, scales.x.getPixelForValue(end) - left, chartArea.height);
    }
    ctx.fillStyle = colour("shade");
    ctx.fill();
  }

  /** @param {TimelineData} data */
  show(data) {
    const faults = faultLanes(data);
    const end = data.now ?? data.to;
    const phases = data.phases.map((p) => ({ start: p.start_ms, end: p.end_ms ?? end, kind: "phase", text: p.name }));
    const marks = markBands(data);
    const outages = (data.outages ?? []).map((o) => ({ start: o.start_ms, end: o.end_ms ?? end, kind: "outage", text: "real trouble" }));
    this.data = data;
    this.shaded = faults.flat();
    this.lanes.replaceChildren(
      ...(marks.length ? [lane(data, "notes", marks)] : []),
      ...(phases.length ? [lane(data, "phases", phases)] : []),
      ...(this.shaded.length || data.epoch ? faults.map((bands, i) => lane(data, i ? "" : "faults", bands)) : []),
      ...(outages.length ? [lane(data, "outages", outages)] : []),
      ...(data.breaker ? [lane(data, "breaker", breakerBands(data))] : []),
      ...(data.failures ?? []).map((failure) => failureLane(data, failure)),
    );
    this.charts.forEach((chart, i) => {
      this.plots[i].lines.forEach((line, j) => {
        const dataset = chart.data.datasets[j];
        dataset.data = pointsOf(data, line.label, this.plots[i].isRate);
        dataset.borderColor = dataset.backgroundColor = colour(line.colour);
      });
      Object.assign(chart.options.scales?.x ?? {}, { min: data.from, max: data.to });
      chart.update();
    });
  }
}
