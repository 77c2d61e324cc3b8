// The event log: its list on the page, and the entries that the rest of the page looks back at.
/* global element, byId, clockText */
/* exported eventLog, logEvents */

const LOG_LIMIT = 500;
// The rest are sentences, which need no label.
const LABELLED = ["note", "pause", "abort", "unsteady", "stop", "phase", "steady", "failure", "verdict"];

/** @type {LogEntry[]} The oldest first. */
const eventLog = [];

/**
 * @param {Frame} frame
 * @param {boolean} isFirst Of its connection, and so it has every entry that the server remembers.
 */
function logEvents({ events, epoch_ms }, isFirst) {
  const list = /** @type {HTMLElement} */ (byId("log").firstElementChild);
  if (isFirst) list.replaceChildren();
  for (const { at_ms, event, cause = "", text } of events) {
    const words = element("span", `${event} ${cause}`, LABELLED.includes(event) ? `${event}: ${text}` : text);
    list.prepend(element("li", "", element("time", "", clockText(epoch_ms + at_ms)), words));
  }
  while (list.childElementCount > LOG_LIMIT) list.lastElementChild?.remove();
  eventLog.push(...events);
  eventLog.splice(0, eventLog.length - list.childElementCount);
}
