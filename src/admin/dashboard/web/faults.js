// The faults that are on, each with a button that ends it.
/* global element, durationText, byId, show, fill, icon, countText, isLive, onPress, act, warnOfVerdict */
/* exported showFaults, faultsPath, liveFaults */

// A new fault has had no time to hit anything.
const HITS_EXPECTED_AFTER_MS = 2000;

/** @type {Map<string, HTMLElement>} */
const faultRows = new Map();

/** @param {string} name */
const faultsPath = (name) => `/v1/dependencies/${encodeURIComponent(name)}/faults`;

/** @param {Frame} frame */
const liveFaults = (frame) => frame.dependencies.flatMap((dependency) => dependency.faults).filter(isLive);

/** @param {Fault} fault */
const targetOf = ({ hosts, dependency }) => (hosts === "*" ? "every host" : (hosts ?? dependency));

/** @param {Fault} fault */
async function endFault({ id, dependency, spec, by_hand }) {
  const warning = `${spec} is the drill's own fault. If you end it, the drill can no longer pass: it gets no verdict.`;
  if (!by_hand && !(await warnOfVerdict(warning, "End it anyway"))) return;
  await act({
    what: "end the fault",
    slot: "problem",
    request: ["DELETE", `${faultsPath(dependency)}/${id}`],
    isDone: (frame) => !liveFaults(frame).some((fault) => fault.id === id && fault.dependency === dependency),
  });
}

/** @param {Fault} fault */
function newFaultRow(fault) {
  const end = element("button", "", "End");
  end.ariaLabel = `End ${fault.spec} on ${targetOf(fault)}`;
  onPress(end, () => endFault(fault));
  return byId("faults").appendChild(element("li", "", icon("fault"), element("div"), end));
}

/** @param {Fault} fault @param {Frame} frame */
function describeFault(fault, { now_ms }) {
  const { spec, hits, why_no_hits, start_ms, expires_in_ms } = fault;
  const left = expires_in_ms === null ? "no end" : `${durationText(1000 * Math.ceil(expires_in_ms / 1000))} left`;
  const facts = [`on ${targetOf(fault)}`, ...(hits ? [countText(hits, "hit")] : []), left];
  const isOverdue = why_no_hits && (now_ms < start_ms || now_ms - start_ms >= HITS_EXPECTED_AFTER_MS);
  return [
    element("b", "", spec.replaceAll(",", ", ")),
    element("div", "muted", facts.join(", ")),
    ...(isOverdue ? [element("div", "no-hits", `No hits: ${why_no_hits}.`)] : []),
  ];
}

/**
 * A row lasts as long as its fault, so that its button keeps the focus.
 * @param {Frame} frame
 */
function showFaults(frame) {
  const live = new Map(liveFaults(frame).map((fault) => [`${frame.epoch_ms} ${fault.id} ${fault.dependency}`, fault]));
  for (const [key, row] of faultRows) {
    if (live.has(key)) continue;
    // A key that was meant for this row must not reach a control that does something else.
    if (row.contains(document.activeElement)) byId("faults").focus({ preventScroll: true });
    faultRows.delete(key);
    row.remove();
  }
  for (const [key, fault] of live) {
    const row = faultRows.get(key) ?? newFaultRow(fault);
    faultRows.set(key, row);
    fill(row.children[1], describeFault(fault, frame));
  }
  const toxics = frame.toxics ? `Toxiproxy's proxies have ${frame.toxics} more, which Stop ends too.` : "";
  show(byId("no-faults"), toxics || (live.size ? "" : "No fault is on."));
}
