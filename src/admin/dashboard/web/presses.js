// Tells a press that was meant from an accident: the second half of a double click, a key that
// repeats, or a click on a button that has just moved under the pointer.
/* exported onPress, holdPresses, holdMovedButtons */

// Longer than the gap in a double click, and than it takes to see a change and stop a finger.
const REACTION_MS = 600;

/** @type {WeakMap<Element, number>} */
const pressedAt = new WeakMap();
/** @type {WeakMap<Element, ReturnType<typeof setTimeout>>} */
const settleTimers = new WeakMap();

/**
 * Calls `action` once for each press that was meant. For a form's button, Enter in a field is one too.
 * @param {HTMLButtonElement} button
 * @param {() => unknown} action The button takes no press until its promise settles.
 */
function onPress(button, action) {
  let isBusy = false;
  button.classList.add("guarded");
  // After an edit, the next press asks for something else.
  button.form?.addEventListener("input", () => {
    pressedAt.delete(button);
    isBusy = false;
  });
  button.addEventListener("click", async (event) => {
    event.preventDefault();
    const isRepeat = event.detail > 1 || event.timeStamp - (pressedAt.get(button) ?? -Infinity) < REACTION_MS;
    pressedAt.set(button, event.timeStamp);
    if (isBusy || isRepeat || button.ariaDisabled === "true" || button.form?.reportValidity() === false) return;
    isBusy = true;
    try {
      await action();
    } finally {
      isBusy = false;
    }
  });
}

/**
 * Greys a button for a moment, in which the pointer cannot press it.
 * @param {Element} button
 */
function settle(button) {
  clearTimeout(settleTimers.get(button));
  button.classList.add("settling");
  settleTimers.set(button, setTimeout(() => button.classList.remove("settling"), REACTION_MS));
}

/**
 * The same, for the keyboard too. It is for a button whose meaning has just changed.
 * @param {Element} button
 */
function holdPresses(button) {
  pressedAt.set(button, performance.now());
  settle(button);
}

/**
 * Nobody can have aimed at a button that `change` adds or moves.
 * @param {() => void} change
 */
function holdMovedButtons(change) {
  const places = () => new Map([...document.querySelectorAll(".guarded")].map((button) => [button, button.getBoundingClientRect()]));
  const before = places();
  change();
  for (const [button, { top, height }] of places()) {
    if (height && Math.abs(top - (before.get(button)?.top ?? Infinity)) > height / 4) settle(button);
  }
}

document.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
