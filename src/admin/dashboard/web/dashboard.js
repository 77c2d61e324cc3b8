// Shows each frame from the server, and joins the page's controls to it.
/* global addThemeButton, byId, field, buttonIn, showMessage, keepDraft, follow, onPress, holdMovedButtons */
/* global logEvents, act, settleDoubts, dropWarning, subjectsOf, rankOf, showHeader, showLoss, showStrip */
/* global keepSamples, showDetail, showFaults, liveFaults, showTargets, aimAt */

/** @type {Frame | undefined} */
let latest;
/** @type {number | undefined} */
let heardAt;
let isStale = false;
/** @type {string | undefined} The dependency that is shown at length. */
let shown;
/** Until someone picks one, the page turns to whichever is worst. */
let picked = sessionStorage.getItem("picked");

function showDependencies() {
  if (!latest) return;
  const subjects = subjectsOf(latest);
  const rank = (/** @type {Dependency} */ { name, health }) => (name === picked ? -1 : rankOf(health) - (name === shown ? 0.5 : 0));
  const [dependency] = subjects.sort((a, b) => rank(a) - rank(b));
  shown = dependency?.name;
  document.body.classList.toggle("is-stale", isStale);
  showStrip(latest, { shown, isStale });
  showDetail(dependency, latest, isStale);
}

/** @param {Frame} frame @param {boolean} isFirst */
function onFrame(frame, isFirst) {
  // Another version of Squall has taken the port, and these scripts are not its own.
  if (latest && latest.version !== frame.version) return location.reload();
  [latest, heardAt, isStale] = [frame, Date.now(), false];
  byId("sign-in").hidden = true;
  /** @type {HTMLElement} */ (document.querySelector("main")).hidden = false;
  if (!frame.drill || frame.drill.verdict) dropWarning();
  logEvents(frame, isFirst);
  keepSamples(frame, isFirst);
  showHeader(frame);
  showDependencies();
  showFaults(frame);
  showTargets(frame);
  settleDoubts(frame);
}

/** @param {unknown} error */
function onLoss(error) {
  isStale = true;
  showLoss(error, heardAt, latest?.is_last);
  if (latest?.is_last) showFaults({ ...latest, dependencies: [], toxics: 0 });
  showDependencies();
}

function connect() {
  return follow(
    (frame, isFirst) => holdMovedButtons(() => onFrame(frame, isFirst)),
    (error) => holdMovedButtons(() => onLoss(error)),
  );
}

/** @param {Event} event */
function pick({ target }) {
  const tile = /** @type {Element} */ (target).closest("button");
  if (!tile) return;
  sessionStorage.setItem("picked", (picked = tile.value));
  aimAt(picked);
  dropWarning();
  showDependencies();
  document.querySelector("main")?.scrollTo(0, 0);
}

function addNote() {
  const text = field("note-text").value;
  return act({
    what: "add the note",
    slot: "note-message",
    request: ["POST", "/v1/notes", { text }],
    isDone: (_, entries) => entries.some((entry) => entry.event === "note" && entry.text === text),
    onDone: () => field("note-text").value === text && (field("note-text").value = ""),
  });
}

function goOn() {
  const pause = latest?.drill?.pause?.number;
  return act({
    what: "go on to the next step",
    slot: "problem",
    request: ["POST", "/v1/next", { pause }],
    isDone: ({ drill }) => drill?.pause?.number !== pause,
  });
}

function stopFaults() {
  return act({
    what: "stop the faults",
    slot: "problem",
    request: ["POST", "/v1/stop"],
    isDone: (frame) => !liveFaults(frame).length && !frame.toxics && frame.drill?.verdict !== null,
  });
}

onPress(buttonIn("note"), addNote);
onPress(/** @type {HTMLButtonElement} */ (byId("next")), goOn);
onPress(buttonIn("sign-in"), () => {
  sessionStorage.setItem("token", field("token").value.trim());
  showMessage("token-message", "");
  byId("sign-in").hidden = true;
  connect();
});
// Nothing holds this one back, since a second stop does no harm.
byId("stop").addEventListener("click", stopFaults);
byId("strip").addEventListener("click", pick);
byId("span").addEventListener("change", showDependencies);
// Firefox leaves a control half under the header, if any of it shows.
byId("controls").addEventListener("keyup", (event) => event.key === "Tab" && document.activeElement?.scrollIntoView({ block: "nearest" }));
keepDraft("note-text");
keepDraft("span");
addThemeButton((button) => byId("view").append(button), localStorage);
connect();
