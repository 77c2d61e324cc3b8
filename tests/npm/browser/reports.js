// The steps that read an HTML report.
/* global window */
import assert from "node:assert/strict";
import { basename } from "node:path";
import { assertAccessible, assertInert, button, peaks, picture, SIZES } from "./looking.js";

// axe-core takes minutes over a larger report, which only has more of the same parts.
const AXE_NODE_LIMIT = 1500;

export default {
  /** Returns the peaks of each report's charts. */
  async charts({ page, url }, ...others) {
    const all = [];
    for (const report of [url, ...others]) {
      await page.goto(report);
      all.push(await peaks(page));
    }
    return all;
  },

  /** Returns what a report shows. */
  async report({ page, url }, text) {
    await page.goto(url);
    if (text) await assertInert(page, text);
    await picture(page, basename(url, ".html"));
    if ((await page.locator("*").count()) < AXE_NODE_LIMIT) await assertAccessible(page);
    const texts = (selector) => page.locator(selector).allInnerTexts();
    const failures = await page.locator(".failure p").evaluateAll((captions) => captions.map((caption) => {
      const [track, band] = [".track", ".band"].map((part) => caption.parentElement.querySelector(part).getBoundingClientRect());
      return { text: caption.innerText, left: (100 * (band.left - track.left)) / track.width, width: (100 * band.width) / track.width };
    }));
    const first = { failures, peaks: await peaks(page), bands: await texts(".band"), heat: await texts(".heat td") };
    first.faultColours = await page.locator(".band.fault").evaluateAll((bands) => bands.map((band) => window.getComputedStyle(band).backgroundColor));
    for (const menu of await page.locator("select").all()) await menu.selectOption({ index: 0 });
    await button(page, "Dark theme").click();
    return { ...first, text: await page.locator("body").innerText() };
  },

  /** Returns the height of the open report's tallest row on a phone, where no cell may spill over. */
  async tallestRow({ page }) {
    await page.setViewportSize(SIZES.phone);
    assert.ok(await page.locator("td").evaluateAll((cells) => cells.every((cell) => cell.scrollWidth <= cell.clientWidth)));
    return page.locator("tr").evaluateAll((rows) => Math.max(...rows.map((row) => row.offsetHeight)));
  },
};
