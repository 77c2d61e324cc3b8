// The steps that read an HTML report.
import { basename } from "node:path";
import { assertAccessible, assertInert, button, peaks, picture } from "./looking.js";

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
    for (const menu of await page.locator("select").all()) await menu.selectOption({ index: 0 });
    await button(page, "Dark theme").click();
    return { ...first, text: await page.locator("body").innerText() };
  },
};
