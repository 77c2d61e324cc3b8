// Finds the page's nodes, and changes them no more than it must: a node that is replaced loses the
// focus and the selection, and a screen reader repeats it.
/* global element */
/* exported byId, field, buttonIn, show, fill, icon, showMessage, keepDraft, clockText, countText */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const field = (id) => /** @type {HTMLInputElement} */ (byId(id));
/** @param {string} id Of a form or a banner. */
const buttonIn = (id) => /** @type {HTMLButtonElement} */ (byId(id).querySelector("button"));

/** @param {string} shape One of icons.css. */
const icon = (shape) => element("span", `icon ${shape}`);

/** @param {number} wall_ms */
const clockText = (wall_ms) => new Date(wall_ms).toLocaleTimeString("en-GB");

/** @param {number} count @param {string} noun */
const countText = (count, noun, plural = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

/** @param {HTMLElement} node @param {string} text Empty hides it. */
function show(node, text) {
  if (node.textContent !== text) node.textContent = text;
  node.hidden = !text;
}

/** @param {Element} node @param {Node[]} children */
function fill(node, children) {
  const old = [...node.childNodes];
  old.slice(children.length).forEach((child) => child.remove());
  children.forEach((child, i) => {
    if (!old[i]) node.append(child);
    else if (!old[i].isEqualNode(child)) old[i].replaceWith(child);
  });
}

/**
 * @param {string} id Of a `.message`.
 * @param {string} text Empty hides it.
 * @param {"bad"|"unsure"|"good"} [tone]
 */
function showMessage(id, text, tone = "bad") {
  const [box, words] = [byId(id), /** @type {HTMLElement} */ (byId(id).firstElementChild)];
  const isNew = words.textContent !== text;
  box.className = `message ${tone}`;
  box.hidden = !text;
  show(words, text);
  if (text && isNew) box.scrollIntoView({ block: "nearest" });
}

/** @param {string} id Of a field whose value is to outlast a reload. */
function keepDraft(id) {
  field(id).value = sessionStorage.getItem(id) ?? field(id).value;
  addEventListener("pagehide", () => sessionStorage.setItem(id, field(id).value));
}
