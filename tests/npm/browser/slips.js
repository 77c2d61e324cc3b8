// The steps in which the dashboard must do nothing: a slip of the hand, and a page of another origin.
/* global document, window, fetch, URL */
import assert from "node:assert/strict";
import { button, see } from "./looking.js";

export default {
  /** The faults that it leaves are checked by its caller, which has begun five on "second". */
  async accidents({ page, url }) {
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
    await see(page, "#inject-message", "the spec has duration=1h, and Duration is 10s");
    await assertSent();
    await page.getByLabel("Spec").fill("status=503,status=500");
    await page.keyboard.press("Enter");
    await see(page, "#inject-message", "status is given twice");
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
    await see(page, "#no-faults");
  },

  /** Its drill has four pauses, one straight after another. It leaves the drill at the last. */
  async pauses({ page, url }) {
    const next = button(page, "Next step");
    await page.goto(url);
    await see(page, "#drill", "pause 1");
    await page.waitForTimeout(700);
    await next.focus();
    await page.keyboard.down("Enter");
    await see(page, "#drill", "pause 2");
    await page.waitForTimeout(700);
    await next.focus();
    await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");

    // Someone else goes on, and the press lands in the instant that the next pause is shown.
    const pressed = page.waitForFunction(() => {
      if (document.getElementById("drill-text").textContent !== "pause 3") return false;
      document.getElementById("next").click();
      return true;
    });
    assert.ok((await page.request.post(new URL("/v1/next", url).href, { data: { pause: 2 } })).ok());
    await pressed;
    await page.waitForTimeout(700);
    assert.equal(await page.locator("#drill-text").innerText(), "pause 3");

    // A slow double click, as the system's settings may allow.
    await next.click();
    await see(page, "#drill", "pause 4");
    await page.waitForTimeout(700);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await page.evaluate(() => fetch("/v1/dependencies"));
  },

  async stranger({ page, url, errors }, target) {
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
};
