// Ways to look at a page, which the steps share.
/* global document, window, Chart */
import assert from "node:assert/strict";
import { join } from "node:path";
import axe from "axe-core";

export const SIZES = {
  phone: { width: 390, height: 720 },
  laptop: { width: 1440, height: 810 },
  projector: { width: 1920, height: 1080 },
};

export const see = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
export const button = (page, name) => page.getByRole("button", { name, exact: true });

/** It leaves the focus and the scrolling as they are. */
function setTheme(page, theme) {
  return page.evaluate((wanted) => document.documentElement.dataset.theme === wanted || document.querySelector(".theme").click(), theme);
}

/** Calls `look` at each size, and leaves the page at a laptop's. */
export async function atEachSize(page, look) {
  for (const size of ["phone", "projector", "laptop"]) {
    await page.setViewportSize(SIZES[size]);
    await page.evaluate(() => new Promise((resolve) => window.requestAnimationFrame(() => window.requestAnimationFrame(resolve))));
    await look(size);
  }
}

/** With SCREENSHOTS set, it saves pictures in that folder: at each size, and in both themes. */
export async function picture(page, name) {
  if (!process.env.SCREENSHOTS) return;
  await atEachSize(page, async (size) => {
    for (const theme of ["dark", "light"]) {
      await setTheme(page, theme);
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${size}-${theme}.png`), fullPage: true });
    }
  });
}

/** axe-core must find nothing serious. Only the colours differ in the dark theme. */
export async function assertAccessible(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  for (const [theme, only] of [["dark", { runOnly: ["color-contrast"] }], ["light", {}]]) {
    await setTheme(page, theme);
    const violations = await page.evaluate(async (options) => (await window.axe.run(options)).violations, { ...only, resultTypes: ["violations"] });
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(serious.flatMap(({ id, nodes }) => nodes.map((node) => `${theme}, ${id}: ${node.html}: ${node.failureSummary}`)), []);
  }
}

/** The highest point of each line in the page's charts. */
export function peaks(page) {
  return page.evaluate(() => {
    const highest = {};
    for (const { label = "points", data } of Object.values(Chart.instances).flatMap((chart) => chart.data.datasets)) {
      highest[label] = Math.max(highest[label] ?? 0, ...data.map((point) => point.y || 0));
    }
    return highest;
  });
}

export async function assertInert(page, text) {
  assert.ok((await page.locator("body").innerText()).includes(text), `the page does not show ${text}`);
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.evaluate(() => window.harmed), undefined);
}
