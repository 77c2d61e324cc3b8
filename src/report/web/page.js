// What every page shares: elements, the theme, and numbers as text.
/* exported element, colour, rem, redrawOnTheme, addThemeButton, durationText, numberText, legend */

/**
 * Text only ever enters a page through here, as text.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, className = "", ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** @param {string} name A colour of style.css. */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** @param {number} size @returns {number} That many rem, in pixels. */
function rem(size) {
  return size * parseFloat(getComputedStyle(document.documentElement).fontSize);
}

/** @param {() => void} draw */
function redrawOnTheme(draw) {
  document.addEventListener("theme", draw);
}

/**
 * The theme is the system's, until the button is pressed.
 * @param {(button: HTMLButtonElement) => void} place
 * @param {Storage} [storage] Remembers the choice.
 */
function addThemeButton(place, storage) {
  const button = element("button", "theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  /** @param {boolean} isDark */
  const set = (isDark) => {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    button.textContent = isDark ? "Light theme" : "Dark theme";
    Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
    Chart.defaults.font.size = rem(0.8);
    document.dispatchEvent(new Event("theme"));
  };
  const follow = () => set(storage?.getItem("theme") ? storage.getItem("theme") === "dark" : system.matches);
  button.addEventListener("click", () => {
    set(document.documentElement.dataset.theme !== "dark");
    storage?.setItem("theme", document.documentElement.dataset.theme ?? "");
  });
  system.addEventListener("change", follow);
  follow();
  place(button);
}

/** @param {number} value @returns {string} To about three figures. */
function numberText(value) {
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en", digits);
}

/** @param {number} ms @returns {string} As a scenario would write it. */
function durationText(ms) {
  if (ms < 1000) return ms ? `${Number(ms.toPrecision(3))}ms` : "0";
  if (ms < 60000) return `${Number((ms / 1000).toPrecision(3))}s`;
  const seconds = Math.round(ms / 1000);
  const parts = { h: Math.floor(seconds / 3600), m: Math.floor(seconds / 60) % 60, s: seconds % 60 };
  return Object.entries(parts).map(([unit, count]) => (count ? count + unit : "")).join("");
}

/**
 * @param {string} title
 * @param {{label: string, colour: string}[]} entries
 */
function legend(title, entries) {
  const items = entries.map((entry) => {
    const swatch = element("span", "swatch");
    swatch.style.background = `var(--${entry.colour})`;
    return element("span", "", swatch, entry.label);
  });
  return element("div", "legend", element("b", "", title), ...items);
}
