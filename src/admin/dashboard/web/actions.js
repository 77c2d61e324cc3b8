// Asks the server to do something, and says what came of it. A request that gets no answer may still
// have been carried out, so its message waits for the frames that follow to settle it.
/* global byId, buttonIn, show, showMessage, call, Refusal, eventLog, onPress, holdPresses, holdMovedButtons */
/* exported act, settleDoubts, tell, warnOfVerdict, dropWarning */

/**
 * @typedef {object} Action
 * @property {string} what As in "Could not ...".
 * @property {string} slot The id of the message that is about it.
 * @property {Parameters<typeof call>} request
 * @property {(frame: Frame, entries: LogEntry[]) => boolean} isDone Is given the log since the request.
 * @property {() => void} [onDone]
 */

// The first frame after a silence may have been made before the request was read.
const SETTLING_FRAMES = 3;

/** @type {Map<string, {action: Action, before: Frame | undefined, frames: number}>} By slot. */
const doubts = new Map();
/** @type {Frame | undefined} */
let newestFrame;
/** @type {Set<string>} The slots that have had a message. */
const usedSlots = new Set();

/** @type {typeof showMessage} Replaces what that slot said, in doubt or not. */
const tell = (slot, text, tone) => {
  doubts.delete(slot);
  usedSlots.add(slot);
  holdMovedButtons(() => showMessage(slot, text, tone));
};

/** @param {Action} action */
async function act(action) {
  const { what, slot } = action;
  const before = newestFrame;
  try {
    await call(...action.request);
  } catch (error) {
    if (error instanceof Refusal) return tell(slot, `Could not ${what}: ${error.message}`);
    tell(slot, `The outcome is unknown: Squall did not answer the request to ${what}. This will update when it is back.`, "unsure");
    doubts.set(slot, { action, before, frames: 0 });
    return;
  }
  tell(slot, "");
  action.onDone?.();
}

/** @param {Frame} frame */
function settleDoubts(frame) {
  // What was said of the last server is not true of this one.
  if (newestFrame && newestFrame.epoch_ms !== frame.epoch_ms) usedSlots.forEach((slot) => doubts.has(slot) || tell(slot, ""));
  newestFrame = frame;
  for (const [slot, doubt] of doubts) {
    const { action, before } = doubt;
    const entries = eventLog.filter((entry) => entry.at_ms > (before?.now_ms ?? 0));
    if (before && before.epoch_ms !== frame.epoch_ms) {
      tell(slot, `Squall has restarted since the request to ${action.what}, so nothing is left of it.`, "unsure");
    } else if (action.isDone(frame, entries)) {
      tell(slot, `Squall did ${action.what}.`, "good");
      action.onDone?.();
    } else if (++doubt.frames === SETTLING_FRAMES) {
      // It stays in doubt, since the request may yet arrive.
      showMessage(slot, `Squall did not ${action.what}.`);
    }
  }
}

/** @type {((goesOn: boolean) => void) | undefined} */
let answerWarning;

const dropWarning = () => answerWarning?.(false);

/**
 * Asks first, if a drill is under way. It is no modal dialog, which would put Stop out of reach.
 * @param {string} warning
 * @param {string} label Of the button that goes on.
 * @returns {Promise<boolean>} Whether to go on.
 */
async function warnOfVerdict(warning, label) {
  const drill = newestFrame?.drill;
  if (!drill || drill.verdict || drill.dry_run) return true;
  dropWarning();
  const asker = /** @type {HTMLElement | null} */ (document.activeElement);
  show(byId("warning-text"), warning);
  show(byId("go-on"), label);
  byId("warning").hidden = false;
  holdPresses(byId("go-on"));
  byId("cancel").focus();
  return new Promise((resolve) => {
    answerWarning = (goesOn) => {
      answerWarning = undefined;
      if (byId("warning").contains(document.activeElement)) (asker?.isConnected ? asker : byId("faults")).focus();
      byId("warning").hidden = true;
      resolve(goesOn);
    };
  });
}

onPress(/** @type {HTMLButtonElement} */ (byId("go-on")), () => answerWarning?.(true));
byId("cancel").addEventListener("click", dropWarning);
byId("warning").addEventListener("keydown", (event) => event.key === "Escape" && dropWarning());
buttonIn("problem").addEventListener("click", () => tell("problem", ""));
