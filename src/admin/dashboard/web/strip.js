// A tile for each dependency, always in view, with the worst first.
/* global element, byId, fill, icon, numberText, subjectsOf, labelOf, faultsFor, isLive, lookOf, rankOf */
/* exported showStrip */

// With more than this, the tiles are small.
const ROOMY_LIMIT = 12;

/** @type {Map<string, HTMLButtonElement>} */
const tiles = new Map();

/**
 * @param {Dependency} dependency
 * @param {Frame} frame
 * @returns {HTMLElement[]} Its faults and its breaker; or with neither, its traffic.
 */
function factsOf(dependency, frame) {
  const { breaker, health, kind } = dependency;
  const count = faultsFor(dependency, frame).filter(isLive).length;
  const facts = count ? [element("span", "is-news", icon("fault"), String(count), element("span", "optional", count > 1 ? " faults " : " fault "))] : [];
  if (breaker) {
    const words = [element("span", count ? "unseen" : "optional", " breaker"), ` ${breaker.replace("_", "-")}`];
    facts.push(element("span", breaker === "closed" ? "" : "is-news", icon(breaker), ...words));
  }
  return facts.length || kind === "tcp" || !health.rate ? facts : [element("span", "", `${numberText(health.rate)}/s`)];
}

/**
 * @param {Frame} frame
 * @param {{shown: string | undefined, isStale: boolean}} view
 */
function showStrip(frame, { shown, isStale }) {
  const strip = byId("strip");
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  const subjects = subjectsOf(frame).sort((a, b) => rankOf(a.health) - rankOf(b.health));
  subjects.forEach((dependency, place) => {
    const tile = tiles.get(dependency.name) ?? element("button");
    const { shape, tone, text } = isStale ? { shape: "unknown", tone: "tone-unknown", text: "Unknown" } : lookOf(dependency.health);
    tiles.set(dependency.name, tile);
    Object.assign(tile, { className: `tile ${tone}`, value: dependency.name, title: labelOf(dependency), ariaCurrent: String(dependency.name === shown) });
    fill(tile, [
      icon(shape),
      element("b", "name", labelOf(dependency)),
      element("span", "state", text),
      element("span", "facts", ...(isStale ? [] : factsOf(dependency, frame))),
    ]);
    if (strip.children[place] !== tile) strip.insertBefore(tile, strip.children[place] ?? null);
  });
  for (const gone of /** @type {HTMLButtonElement[]} */ ([...strip.children].slice(subjects.length))) {
    tiles.delete(gone.value);
    gone.remove();
  }
  // A node that moves loses the focus.
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  strip.hidden = !subjects.length;
  strip.classList.toggle("is-dense", subjects.length > ROOMY_LIMIT);
}
