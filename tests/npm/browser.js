// Drives a real Chromium or Firefox. Each line of its input names a step from browser/, with its
// arguments, and each line of its output says how that went. A step also fails on any error of the
// page's, or any request that leaves the page's own origin.
//
//     echo '["open", "URL"]' | node browser.js BROWSER
/* global URL */
import { createInterface } from "node:readline";
import playwright from "playwright-core";
import dashboard from "./browser/dashboard.js";
import { SIZES } from "./browser/looking.js";
import reports from "./browser/reports.js";
import slips from "./browser/slips.js";

const executablePath = process.argv[2];
// Firefox is driven through WebDriver BiDi. With no DNS, it cannot call its makers.
const browser = executablePath.includes("firefox")
  ? await playwright._bidiFirefox.launch({ executablePath, firefoxUserPrefs: { "network.dns.disabled": true } })
  : await playwright.chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });

/** What the steps share. */
const tab = { page: undefined, url: "", errors: [] };

const steps = {
  ...dashboard,
  ...reports,
  ...slips,
  async close() {
    await tab.page?.context().close();
    tab.page = undefined;
  },
  async open(_, url) {
    await steps.close();
    const page = await browser.newPage({ viewport: SIZES.laptop, colorScheme: "light" });
    Object.assign(tab, { page, url, errors: [] });
    page.setDefaultTimeout(40000);
    // A browser logs each refusal and each lost connection, which the page is there to handle.
    const isOfNetwork = (message) => /^Failed to load resource/.test(message.text()) && message.location().url.includes("/v1/");
    page.on("console", (message) => message.type() === "error" && !isOfNetwork(message) && tab.errors.push(message.text()));
    page.on("pageerror", (error) => tab.errors.push(error.stack));
    page.context().on("request", (request) => {
      const { protocol, host } = new URL(request.url());
      if (protocol !== "data:" && host !== new URL(tab.url).host) tab.errors.push(request.url());
    });
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...rest] = JSON.parse(line);
  const value = await steps[name](tab, ...rest).catch(async (error) => {
    tab.errors.push(error.stack, `The page says:\n${await tab.page?.locator("body").innerText().catch(String)}`.slice(0, 4000));
  });
  console.log(JSON.stringify({ value, errors: tab.errors.splice(0) }));
}
await browser.close();
