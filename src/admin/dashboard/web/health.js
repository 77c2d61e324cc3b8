// Puts the server's judgement of each dependency into words, shapes and colours. It judges nothing.
/* global durationText, countText */
/* exported subjectsOf, labelOf, faultsFor, isLive, lookOf, diagnose, headlines, rankOf */

/**
 * @typedef {object} Look
 * @property {string} shape One of icons.css.
 * @property {string} tone Classes of dashboard.css.
 * @property {string} text
 */

// A headline counts the dependencies whose names would take more letters than this.
const NAMES_LIMIT = 20;

/** @param {Fault} fault */
const isLive = (fault) => fault.end_ms === null;

/** @param {Dependency} dependency "*" has no calls of its own, only the lookups that its faults hit. */
const labelOf = ({ kind, name }) => (kind === "shared" ? "DNS lookups" : name);

/** @param {Frame} frame @returns {Dependency[]} All that has a health to show. */
const subjectsOf = (frame) => [...frame.dependencies.filter((each) => each.kind !== "shared" || each.health.injected), ...frame.unreached];

/** @param {Dependency} dependency @param {Frame} frame */
function faultsFor({ faults, shared_faults }, frame) {
  const shared = shared_faults.length ? frame.dependencies.find((each) => each.kind === "shared") : undefined;
  return [...faults, ...(shared?.faults.filter((fault) => shared_faults.includes(fault.id)) ?? [])];
}

/** @param {Health} health @returns {number} Lower is worse. All that are well rank alike, so that they keep their places. */
function rankOf({ state, real, injected }) {
  if (state === "failing") return real?.state === "failing" ? 0 : 1;
  return real ? 2 : injected || state === "degraded" ? 3 : 4;
}

/** @param {"real"|"injected"} cause @param {string} state */
const toneOf = (cause, state) => `tone-${cause}${state === "failing" ? " is-loud" : ""}`;

/** @param {Health} health @returns {Look} */
function lookOf({ state, real, injected, client_error }) {
  const word = state[0].toUpperCase() + state.slice(1);
  if (real || injected) {
    const cause = real && (!injected || real.state === state) ? "real" : "injected";
    return { shape: state, tone: toneOf(cause, state), text: `${word}: ${real && injected ? "real + injected" : cause}` };
  }
  return client_error ? { shape: state, tone: "tone-real", text: `${word}: ${client_error}s` } : { shape: state, tone: `tone-${state}`, text: word };
}

/** @param {Dependency} dependency @param {Frame} frame @returns {(Look & {detail: string})[]} A line for each trouble. */
function diagnose({ health, kind }, { now_ms }) {
  /** @param {number} at_ms */
  const since = (at_ms) => durationText(1000 * Math.max(Math.round((now_ms - at_ms) / 1000), 1));
  const quiet = health.active_ms !== null && now_ms - health.active_ms > 5000 ? ` Its last call was ${since(health.active_ms)} ago.` : "";
  const troubles = /** @type {const} */ (["real", "injected"]).flatMap((cause) => {
    const trouble = health[cause];
    if (!trouble) return [];
    const text = cause === "real" ? "We did not cause this." : "We caused this.";
    const detail = `${trouble.state === "failing" ? "Failing" : "Degraded"}: ${trouble.reason}. It began ${since(trouble.since_ms)} ago.${quiet}`;
    return [{ shape: trouble.state, tone: `tone-${cause}`, text, detail }];
  });
  const details = {
    idle: quiet.trim() || "It has had no calls.",
    healthy: kind === "tcp" ? "No caller is left waiting." : "It answers its calls.",
    waiting: "It has yet to answer its latest calls.",
    degraded: `It answers nearly every call with ${health.client_error}.`,
    failing: "",
  };
  return troubles.length ? troubles : [{ ...lookOf(health), text: `${lookOf(health).text}.`, detail: details[health.state] }];
}

/** @param {Dependency[]} subjects @param {"real"|"injected"} cause @returns {Look[]} */
function troubleHeadline(subjects, cause) {
  const troubled = subjects.filter(({ health }) => health[cause] || (cause === "real" && health.client_error));
  const failing = troubled.filter(({ health }) => health[cause]?.state === "failing");
  const [named, state] = failing.length ? [failing, "failing"] : [troubled, "degraded"];
  if (!named.length) return [];
  const names = named.map(labelOf).join(", ");
  const who = named.length === 1 || names.length <= NAMES_LIMIT ? names : countText(named.length, "dependency", "dependencies");
  const opening = cause === "real" ? (failing.length ? "Real outage" : "Real trouble") : failing.length ? "Injected outage" : "Injected trouble";
  return [{ shape: state, tone: toneOf(cause, state), text: `${opening}: ${who}` }];
}

/** @param {Dependency[]} subjects @returns {Look[]} What is broken, and whether we caused it. */
function headlines(subjects) {
  const troubles = [...troubleHeadline(subjects, "real"), ...troubleHeadline(subjects, "injected")];
  if (troubles.length) return troubles;
  /** @param {string} state */
  const has = (state) => subjects.some(({ health }) => health.state === state);
  if (has("waiting")) return [{ shape: "waiting", tone: "tone-waiting", text: "Waiting for answers" }];
  return [has("healthy") ? { shape: "healthy", tone: "tone-healthy", text: "Nothing is broken" } : { shape: "idle", tone: "tone-idle", text: "No traffic" }];
}
