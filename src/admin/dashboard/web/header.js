// What is always in view above the strip: the headlines, the drill's step, and the state of the line.
/* global element, byId, field, show, fill, icon, showMessage, clockText, countText, Refusal, eventLog */
/* global subjectsOf, headlines, isLive, holdPresses */
/* exported showHeader, showLoss */

/** @type {Record<string, Look>} */
const VERDICTS = {
  passed: { text: "PASS", shape: "healthy", tone: "tone-healthy" },
  failed: { text: "FAIL", shape: "failing", tone: "tone-real" },
  error: { text: "ERROR", shape: "failing", tone: "tone-real" },
  no_verdict: { text: "NO VERDICT", shape: "unknown", tone: "" },
  interrupted: { text: "INTERRUPTED", shape: "unknown", tone: "" },
};

/** @type {number | undefined} */
let shownPause;

/** @param {Look[]} looks */
function showHeadlines(looks) {
  fill(byId("status"), looks.map(({ shape, tone, text }) => element("span", tone, icon(shape), element("span", "", text))));
  document.title = `${looks[0].text} - Squall`;
}

/** @param {Frame} frame @returns {string} */
function stepText({ drill, phases }) {
  const told = eventLog.filter((entry) => entry.event === "verdict").at(-1);
  if (drill?.verdict) return `The drill is over: ${told?.text ?? VERDICTS[drill.verdict].text}`;
  const phase = phases.filter((each) => each.end_ms === null).at(-1);
  return drill?.pause?.text ?? `The drill is running${phase ? `: ${phase.name}` : "."}`;
}

/**
 * Next step stays between pauses, so that it keeps the focus, which then passes to the report.
 * @param {Frame} frame
 */
function showDrill(frame) {
  const { drill, report } = frame;
  const [next, link] = [byId("next"), /** @type {HTMLAnchorElement} */ (byId("report"))];
  if (drill?.pause && drill.pause.number !== shownPause) holdPresses(next);
  shownPause = drill?.pause?.number;
  byId("drill").hidden = !drill;
  byId("drill").classList.toggle("is-paused", Boolean(drill?.pause));
  show(byId("drill-text"), stepText(frame));
  next.ariaDisabled = String(!drill?.pause);
  link.hidden = !report;
  if (report) link.href = report;
  if (report && document.activeElement === next) link.focus();
  next.hidden = Boolean(report);
}

/** @param {Frame} frame */
function showHeader(frame) {
  const { drill, dependencies, toxics } = frame;
  const count = dependencies.flatMap((each) => each.faults).filter(isLive).length + toxics;
  const looks = headlines(subjectsOf(frame));
  if (count) looks.push({ shape: "fault", tone: "tone-injected", text: `${countText(count, "fault")} on` });
  if (drill?.dry_run) looks.push({ shape: "idle", tone: "", text: "Dry run: no harm is done" });
  if (drill?.verdict) looks.push(VERDICTS[drill.verdict]);
  showHeadlines(looks);
  show(byId("title"), drill?.scenario ?? "Squall");
  show(byId("lost"), "");
  showDrill(frame);
}

/** @param {Refusal} refusal */
function askForToken(refusal) {
  const token = sessionStorage.getItem("token");
  const hint = /^["'“”‘’]|["'“”‘’]$/.test(token ?? "") ? " It was pasted with quotes; leave them out." : "";
  // Off loopback, a server with no token of its own takes none.
  const isUseless = !refusal.message.includes("Bearer");
  sessionStorage.removeItem("token");
  byId("sign-in").hidden = false;
  showMessage("token-message", isUseless ? `Squall refused: ${refusal.message}.` : token ? `Wrong token.${hint}` : "");
  field("token").focus();
  field("token").select();
}

/**
 * @param {unknown} error
 * @param {number | undefined} heard_ms When the last frame came, by the wall clock.
 * @param {boolean} [hasExited] That frame said so.
 */
function showLoss(error, heard_ms, hasExited) {
  const refusal = error instanceof Refusal ? error : undefined;
  if (hasExited && heard_ms && !refusal) {
    showHeadlines([{ shape: "unknown", tone: "tone-unknown", text: "Squall has exited" }]);
    show(byId("lost"), `Squall exited at ${clockText(heard_ms)}. Its faults have ended, and its proxies take no more calls.`);
    return;
  }
  const needsToken = refusal?.status === 401;
  const age = heard_ms ? ` What is shown is from ${clockText(heard_ms)}, and faults may still be on.` : "";
  const text = refusal ? `Squall refused: ${refusal.message}.` : "Squall cannot be reached. Trying again.";
  showHeadlines([{ shape: "unknown", tone: "tone-unknown", text: needsToken ? "Not connected" : "No contact" }]);
  show(byId("lost"), needsToken ? age.trim() : text + age);
  if (refusal && needsToken) askForToken(refusal);
}
