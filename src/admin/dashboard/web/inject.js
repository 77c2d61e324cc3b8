// The form that injects a fault. It offers the faults that suit the chosen dependency.
/* global byId, field, buttonIn, fill, keepDraft, onPress, act, tell, warnOfVerdict, dropWarning, faultsPath */
/* exported showTargets, aimAt */

/** @type {[text: string, spec: string, kinds?: Kind[]][]} With no kinds, it suits all. */
const PRESETS = [
  ["gRPC UNAVAILABLE", "grpc=UNAVAILABLE", ["grpc"]],
  ["503 answers", "status=503", ["http", "grpc"]],
  ["429 answers", "status=429,retry_after=1s", ["http", "grpc"]],
  ["PostgreSQL serialization failures", "sql=serialization_failure,chance=10%", ["postgres"]],
  ["PostgreSQL shutdown", "sql=admin_shutdown", ["postgres"]],
  ["Redis READONLY", "redis=READONLY", ["redis"]],
  ["Redis LOADING", "redis=LOADING", ["redis"]],
  ["Latency", "latency=500ms"],
  ["Latency spikes", "latency=2s,chance=5%"],
  ["Resets", "reset"],
  ["Hangs", "hang"],
  ["Refused connections", "refuse"],
  ["DNS failures", "dns=servfail"],
  ["HTTP/2 refused streams", "reset_stream=REFUSED_STREAM", ["http", "grpc"]],
  ["HTTP/2 GOAWAY", "goaway,chance=5%", ["http", "grpc"]],
  ["HTTP/2 stream limit", "max_streams=1", ["http", "grpc"]],
];

/** @type {Map<string, Kind>} By name. */
let targetKinds = new Map();
/** @type {Kind | undefined} */
let offeredKind;

/** A spec that was typed is kept. One that was picked makes way, if it does not suit. */
function offerPresets() {
  const kind = targetKinds.get(field("target").value);
  if (!kind || kind === offeredKind) return;
  offeredKind = kind;
  const [spec, suitsAll] = [field("spec"), kind === "shared" || kind === "unreached"];
  const suited = PRESETS.filter(([, , kinds]) => suitsAll || (kinds?.includes(kind) ?? true));
  const isTyped = spec.value && !PRESETS.some(([, preset]) => preset === spec.value);
  if (!isTyped && !suited.some(([, preset]) => preset === spec.value)) spec.value = suited[suitsAll ? 1 : 0][1];
  byId("preset").replaceChildren(...suited.map(([text, preset]) => new Option(text, preset)), new Option("Custom", ""));
  matchPreset();
}

function matchPreset() {
  field("preset").value = field("spec").value;
  field("preset").value ||= "";
}

/** @param {Frame} frame */
function showTargets({ dependencies, unreached }) {
  const chosen = field("target").value;
  const targets = [...dependencies, ...unreached].filter(({ kind }) => kind !== "app");
  targetKinds = new Map(targets.map(({ name, kind }) => [name, kind]));
  fill(byId("target"), targets.map(({ name, kind }) => new Option(kind === "shared" ? "every host" : name, name)));
  // If the chosen one has gone, no other may take its place unnoticed.
  if (chosen) field("target").value = chosen;
  byId("inject").hidden = !targets.length;
  offerPresets();
}

/** @param {string} name */
function aimAt(name) {
  if (!targetKinds.has(name)) return;
  field("target").value = name;
  offerPresets();
}

/**
 * Duration becomes part of the spec, where the server would take these mistakes for others.
 * @param {string} duration
 * @param {string | undefined} own The spec's.
 */
function durationMistake(duration, own) {
  if (/^\d+,\d+[a-z]*$/.test(duration)) return `Duration takes a point, not a comma; write ${duration.replace(",", ".")}.`;
  if (/[,\\]/.test(duration)) return "Duration is one length of time, such as 90s or 1m30s.";
  if (/^[0.]+[a-z]*$/.test(duration)) return "Duration must be above zero. Left empty, it is 10m.";
  if (/^[\d.]+$/.test(duration)) return `Duration needs a unit; write ${duration}s or ${duration}m.`;
  return own && duration && own !== duration ? `the spec has duration=${own}, and Duration is ${duration}; clear one.` : "";
}

async function inject() {
  const [target, spec, duration] = [field("target").value, field("spec").value, field("duration").value.trim()];
  // A comma with a backslash before it is part of a value.
  const own = spec.split(/(?<!\\),/).map((piece) => /^\s*duration\s*=(.*)/.exec(piece)?.[1].trim()).find(Boolean);
  const mistake = durationMistake(duration, own);
  tell("inject-message", mistake && `Could not inject the fault: ${mistake}`);
  const warning = `A drill is running. Once ${spec} hits a call, the drill can no longer pass: it gets no verdict.`;
  if (mistake || !(await warnOfVerdict(warning, "Inject anyway"))) return;
  /** @param {LogEntry} entry */
  const isThisFault = ({ event, by_hand, dependency = "", spec: summary = "" }) =>
    event === "fault" && Boolean(by_hand) && [target, "*"].includes(dependency) && spec.includes(summary.split(/[=,]/)[0]);
  await act({
    what: "inject the fault",
    slot: "inject-message",
    request: ["POST", faultsPath(target), { spec: own || !duration ? spec : `duration=${duration},${spec}` }],
    isDone: (_, entries) => entries.some(isThisFault),
  });
}

keepDraft("spec");
keepDraft("duration");
onPress(buttonIn("inject"), inject);
byId("inject").addEventListener("input", dropWarning);
byId("target").addEventListener("change", offerPresets);
byId("spec").addEventListener("input", matchPreset);
byId("preset").addEventListener("change", () => (field("spec").value = field("preset").value));
