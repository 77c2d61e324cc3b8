// Drives the real Chromium through one of the checks below, which fails on any console error or any
// request that leaves the page's own origin. With SCREENSHOTS set, it saves pictures in that folder.
//
//     node browser.js CHROMIUM CHECK URL [ARGUMENT...]
/* global document, window, fetch, Chart, URL */
import assert from "node:assert/strict";
import { basename, join } from "node:path";
import { chromium } from "playwright-core";

const [executablePath, check, url, ...rest] = process.argv.slice(2);

async function picture(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
}

const see = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const button = (page, name) => page.getByRole("button", { name, exact: true });

/** The highest point of each line in the page's charts. */
function peaks(page) {
  return page.evaluate(() => {
    const highest = {};
    for (const { label = "points", data } of Object.values(Chart.instances).flatMap((chart) => chart.data.datasets)) {
      highest[label] = Math.max(highest[label] ?? 0, ...data.map((point) => point.y || 0));
    }
    return highest;
  });
}

async function assertInert(page, text) {
  assert.ok((await page.locator("body").innerText()).includes(text), `the page does not show ${text}`);
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.evaluate(() => window.harmed), undefined);
}

const checks = {
  async outage(page) {
    await page.goto(url);
    await see(page, ".heading .badge", "breaker closed");
    await see(page, ".figures", /\D0% errors/);
    await page.getByLabel("Spec").fill("status=503");
    await page.keyboard.press("Enter");
    await see(page, "#faults li", "status=503, duration=1m");
    await see(page, ".heading .badge", "breaker open");
    await see(page, ".band.open");
    await see(page, ".band.fault", "status=503");
    await see(page, ".figures", "100% errors");
    await picture(page, "outage");

    await page.reload();
    await see(page, "#status", "1 fault on");
    await page.keyboard.press("Tab");
    assert.equal(await page.evaluate(() => document.activeElement.textContent), "Stop all faults");
    await page.keyboard.press("Enter");
    await see(page, "#status", "no faults");
    await see(page, ".heading .badge", "breaker closed");
    await see(page, ".figures", /\D0% errors/);
    await see(page, "#log", "the operator stopped all faults");
    const { ok, failed, rejected, retries, p99 } = await peaks(page);
    assert.ok(ok && failed && rejected && retries && p99);

    const background = () => page.evaluate(() => window.getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await button(page, "Dark theme").click();
    assert.notEqual(await background(), light);
    await picture(page, "recovery-dark");
  },

  async drill(page, errors, token, text) {
    await page.goto(url);
    await page.getByLabel("SQUALL_TOKEN").fill(token);
    assert.match(errors.pop(), /401/);
    await button(page, "Connect").click();
    await see(page, "#pause", text);
    await page.getByLabel("Note").fill(`seen ${text}`);
    await button(page, "Add note").click();
    await see(page, "#log", `note: seen ${text}`);

    await page.getByLabel("Spec").fill("latncy=1s");
    await button(page, "Inject").click();
    await see(page, "#problem", 'did you mean "latency"');
    assert.match(errors.pop(), /400/);
    await page.getByLabel("Spec").fill("latency=1ms,match.path=/unused");
    await button(page, "Inject").click();
    await page.locator("#faults button").click();
    await see(page, "#no-faults");
    await picture(page, "pause");

    await button(page, "Next step").dblclick({ delay: 100 });
    await see(page, "#pause", "the second pause");
    await page.waitForTimeout(1000);
    await button(page, "Next step").click();
    await see(page, "#status", "PASS");
    await assertInert(page, text);
  },

  /** The faults that it leaves are checked by its caller, which has begun five on "second". */
  async accidents(page, errors) {
    const posts = [];
    page.on("request", (request) => request.method() !== "GET" && posts.push(`${request.method()} ${new URL(request.url()).pathname}`));
    const faults = (name) => `/v1/dependencies/${name}/faults`;
    const end = (status) => page.getByRole("button", { name: `End status=${status}` });
    const endElsewhere = (id) => page.request.delete(new URL(`${faults("second")}/${id}`, url).href);
    const centre = async (locator) => {
      await locator.hover();
      const { x, y, width, height } = await locator.boundingBox();
      return [x + width / 2, y + height / 2];
    };
    /** What was sent since the last call. A press is sent at once, so a later request finds it in. */
    const assertSent = async (...expected) => {
      await page.evaluate(() => fetch("/v1/dependencies"));
      assert.deepEqual(posts.splice(0), expected);
    };
    await page.goto(url);

    // Enter twice on End, and Enter just after the fault has gone by itself.
    await end(501).press("Enter");
    await end(501).waitFor({ state: "detached" });
    await page.keyboard.press("Enter");
    await assertSent(`DELETE ${faults("second")}/1`);
    await end(502).focus();
    await endElsewhere(2);
    await end(502).waitFor({ state: "detached" });
    await page.keyboard.press("Enter");
    await assertSent();

    // A double click on End, whose second half finds the next row in that place.
    await page.mouse.move(...(await centre(end(503))));
    await page.mouse.down();
    await page.mouse.up();
    await end(503).waitFor({ state: "detached" });
    await end(504).hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await assertSent(`DELETE ${faults("second")}/3`);

    // A click on End as its fault goes, and the next row takes its place. The page's timers stand
    // still, so that a busy machine cannot make the click late.
    const place = await centre(end(504));
    await page.evaluate(() => void (window.setTimeout = () => 0));
    await endElsewhere(4);
    await end(504).waitFor({ state: "detached" });
    await page.mouse.click(...place);
    await assertSent();
    await page.reload();
    await see(page, "#faults li", "status=505");

    await button(page, "Inject").dblclick({ delay: 50 });
    await assertSent(`POST ${faults("first")}`);
    await page.getByLabel("Spec").fill("hang");
    await page.keyboard.down("Enter");
    await see(page, "#faults li", "hang");
    await page.waitForTimeout(700);
    await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");
    await assertSent(`POST ${faults("first")}`);
    await page.getByLabel("Note").fill("once");
    await Promise.all([page.keyboard.press("Enter"), page.keyboard.press("Enter")]);
    await assertSent("POST /v1/notes");

    await page.locator("#duration").fill("10s");
    await page.getByLabel("Spec").fill("status=503,duration=1h");
    await page.keyboard.press("Enter");
    await see(page, "#problem", "the spec has duration=1h, and Duration is 10s");
    await assertSent();
    await page.getByLabel("Spec").fill("status=503,status=500");
    await page.keyboard.press("Enter");
    await see(page, "#problem", "status is given twice");
    assert.match(errors.pop(), /400/);
    for (const [spec, duration, shown] of [
      ["status=506,body=a\\,duration=1h", "10m", "status=506, duration=10m"],
      ["status=507,duration=1h", "", "status=507, duration=1h"],
      ["status=508,duration=1h", "1h", "status=508, duration=1h"],
    ]) {
      await page.locator("#duration").fill(duration);
      await page.getByLabel("Spec").fill(spec);
      await page.keyboard.press("Enter");
      await see(page, "#faults li", shown);
    }
    await button(page, "Stop all faults").dblclick({ delay: 50 });
    await see(page, "#status", "no faults");
  },

  /** Its drill has four pauses, one straight after another. It leaves the drill at the last. */
  async pauses(page) {
    const next = button(page, "Next step");
    await page.goto(url);
    await see(page, "#pause", "pause 1");
    await page.waitForTimeout(700);
    await next.focus();
    await page.keyboard.down("Enter");
    await see(page, "#pause", "pause 2");
    await page.waitForTimeout(700);
    await next.focus();
    await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");

    // Someone else goes on, and the press lands in the instant that the next pause is shown.
    const pressed = page.waitForFunction(() => {
      if (document.getElementById("pause-text").textContent !== "pause 3") return false;
      document.getElementById("next").click();
      return true;
    });
    assert.ok((await page.request.post(new URL("/v1/next", url).href, { data: { pause: 2 } })).ok());
    await pressed;
    await page.waitForTimeout(700);
    assert.equal(await page.locator("#pause-text").innerText(), "pause 3");

    // A slow double click, as the system's settings may allow.
    await next.click();
    await see(page, "#pause", "pause 4");
    await page.waitForTimeout(700);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await page.evaluate(() => fetch("/v1/dependencies"));
  },

  async stranger(page, errors, target) {
    await page.goto(url);
    const read = await page.evaluate(async (base) => {
      const post = (path, body) => fetch(base + path, { method: "POST", mode: "no-cors", body: JSON.stringify(body) });
      await post("/v1/dependencies/api/faults", { spec: "status=503" }).catch(() => {});
      await post("/proxies", { name: "x", listen: "127.0.0.1:0", upstream: "127.0.0.1:1" }).catch(() => {});
      await post("/v1/exit").catch(() => {});
      const frame = Object.assign(document.createElement("iframe"), { src: `${base}/dashboard` });
      await new Promise((resolve) => (document.body.appendChild(frame).onload = resolve));
      const paths = ["/v1/events", "/v1/dependencies", "/metrics", "/dashboard"];
      return Promise.all(paths.map((path) => fetch(base + path).then(() => path, () => null)));
    }, target);
    assert.deepEqual(read.filter(Boolean), []);
    assert.equal(await page.frames()[1].locator("#stop").count(), 0);
    errors.length = 0;
  },

  /** Prints the peaks of each report's charts. */
  async charts(page, errors, ...others) {
    const all = [];
    for (const report of [url, ...others]) {
      await page.goto(report);
      all.push(await peaks(page));
    }
    console.log(JSON.stringify(all));
  },

  /** Prints what a report shows. */
  async report(page, errors, text) {
    await page.goto(url);
    if (text) await assertInert(page, text);
    await picture(page, basename(url, ".html"));
    const texts = (selector) => page.locator(selector).allInnerTexts();
    const failures = await page.locator(".failure p").evaluateAll((captions) => captions.map((caption) => {
      const [track, band] = [".track", ".band"].map((part) => caption.parentElement.querySelector(part).getBoundingClientRect());
      return { text: caption.innerText, left: (100 * (band.left - track.left)) / track.width, width: (100 * band.width) / track.width };
    }));
    const first = { failures, peaks: await peaks(page), bands: await texts(".band"), heat: await texts(".heat td") };
    for (const menu of await page.locator("select").all()) await menu.selectOption({ index: 0 });
    await button(page, "Dark theme").click();
    console.log(JSON.stringify({ ...first, text: await page.locator("body").innerText() }));
  },
};

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
try {
  const page = await browser.newPage({ viewport: { width: 1440, height: 810 }, colorScheme: "light" });
  const errors = [];
  page.setDefaultTimeout(40000);
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(error.stack));
  page.on("request", (request) => new URL(request.url()).host !== new URL(url).host && errors.push(request.url()));
  await checks[check](page, errors, ...rest).catch((error) => errors.push(error.stack));
  assert.deepEqual(errors, []);
} finally {
  await browser.close();
}
