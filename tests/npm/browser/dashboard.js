// The steps that use the dashboard as an operator does.
/* global document, window, fetch, URL */
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { assertAccessible, assertInert, atEachSize, button, peaks, picture, see, SIZES } from "./looking.js";

const tile = (page, name) => page.locator(`.tile[value=${JSON.stringify(name)}]`);
const focused = (page) => page.evaluate(() => document.activeElement.textContent);
const scrollDown = (page) => page.locator("main").evaluate((main) => main.scrollTo(0, main.scrollHeight));

/** Whether all of it is on the screen, with nothing over it. */
function isInView(node) {
  const { left, right, top, bottom } = node.getBoundingClientRect();
  const [x, y] = [(left + right) / 2, (top + bottom) / 2];
  return [[x, top + 2], [x, bottom - 2], [left + 2, y], [right - 2, y]].every((point) => node.contains(document.elementFromPoint(...point)));
}

/** Whether a copy of the tile can hold the longest state beside the longest fact. */
function holdsLongestWords(tile) {
  const copy = tile.parentElement.appendChild(tile.cloneNode(true));
  copy.querySelector(".state").textContent = "Failing: real + injected";
  copy.querySelector(".facts").textContent = "half-open";
  const fits = [copy, copy.querySelector(".facts")].every((node) => node.scrollWidth <= node.clientWidth);
  copy.remove();
  return fits;
}

async function assertInView(page, ...selectors) {
  for (const selector of selectors) {
    assert.ok(await page.locator(selector).first().evaluate(isInView), `${selector} is out of view at ${page.viewportSize().width} px`);
  }
}

/** Waits out the moment in which a button that has moved, or was just pressed, takes no press. */
async function press(locator) {
  await locator.click({ trial: true });
  await locator.page().waitForTimeout(650);
  await locator.click();
}

async function submitFault(page, spec, duration = "1m") {
  await page.locator("#duration").fill(duration);
  await page.getByLabel("Spec").fill(spec);
  await page.keyboard.press("Enter");
}

async function assertNoContact(page) {
  await see(page, "#status", "No contact");
  await see(page, "#lost", "Squall cannot be reached");
  assert.equal(await page.locator(".tone-healthy").count(), 0);
  assert.doesNotMatch(await page.locator("body").innerText(), /fetch|abort|timed out|signal|network ?error|JSON|undefined|No fault is on/i);
}

/** Carries the page's connections, and can spoil them. */
async function startRelay(url) {
  const relay = { cutsStream: false, cutsPost: "", sockets: new Set() };
  relay.server = createServer((client) => {
    const server = connect(new URL(url).port, "127.0.0.1");
    let request = "";
    for (const [socket, other] of [[client, server], [server, client]]) {
      relay.sockets.add(socket);
      socket.on("error", () => {}).on("close", () => other.destroy());
    }
    client.on("data", (bytes) => {
      request = /^[A-Z]+ \S+/.exec(bytes)?.[0] ?? request;
      if (request.startsWith("POST") && relay.cutsPost === "request") client.resetAndDestroy();
      else server.write(bytes);
    });
    server.on("data", (bytes) => {
      if (request.startsWith("POST") && relay.cutsPost === "response") client.end("HTTP/1.1 2");
      else if (request === "GET /v1/events" && relay.cutsStream) client.write(bytes.subarray(0, bytes.length / 2), () => client.resetAndDestroy());
      else client.write(bytes);
    });
  });
  await once(relay.server.listen(0, "127.0.0.1"), "listening");
  return relay;
}

export default {
  async load({ page, url }) {
    await page.goto(url);
    await see(page, "main");
  },

  /** `pattern` is a regular expression. */
  see: ({ page }, selector, pattern) => see(page, selector, new RegExp(pattern)),
  texts: ({ page }, selector) => page.locator(selector).allTextContents(),
  peaks: ({ page }) => peaks(page),
  picture: ({ page }, name) => picture(page, name),
  accessible: ({ page }) => assertAccessible(page),
  click: ({ page }, name) => button(page, name).click(),
  submitFault: ({ page }, ...fields) => submitFault(page, ...fields),

  /** Waits for each tile to say that, and returns their shapes. */
  async tiles({ page }, patterns) {
    const shapes = {};
    for (const [name, pattern] of Object.entries(patterns)) {
      await tile(page, name).filter({ hasText: new RegExp(pattern) }).waitFor();
      shapes[name] = await tile(page, name).evaluate((node) => window.getComputedStyle(node.firstElementChild).maskImage);
    }
    return shapes;
  },

  async pick({ page }, name) {
    await scrollDown(page);
    await tile(page, name).click();
    await see(page, "#name", name);
    await assertInView(page, "#name");
  },

  /** Returns the faults that were on offer. */
  async injectPreset({ page }, target, preset) {
    await page.locator("#target").selectOption({ label: target });
    await page.locator("#preset").selectOption({ label: preset });
    await page.getByLabel("Spec").press("Enter");
    return page.locator("#preset option").allTextContents();
  },

  /** `worst` is the dependency that must be seen first. Only a phone may hide other tiles. */
  async layout({ page }, worst) {
    await atEachSize(page, async (size) => {
      await page.locator("#strip").evaluate((strip) => strip.scrollTo(0, 0));
      await scrollDown(page);
      await assertInView(page, "#stop", "#status", `.tile[value="${worst}"]`);
      const { hidden, overflows, share, smallest } = await page.evaluate(`({
        hidden: [...document.querySelectorAll(".tile")].filter((tile) => !(${isInView})(tile)).map((tile) => tile.value),
        overflows: [document.documentElement, ...document.querySelectorAll("main, .tile, .facts")].some((node) => node.scrollWidth > node.clientWidth),
        share: document.querySelector("header").offsetHeight / innerHeight,
        smallest: parseFloat(getComputedStyle(document.querySelector(".tile .state")).fontSize),
      })`);
      assert.deepEqual(size === "phone" ? [] : hidden, [], size);
      assert.ok(!overflows, `something is too wide for a ${size}`);
      assert.ok(await tile(page, worst).evaluate(holdsLongestWords), `a tile cuts its words short on a ${size}`);
      assert.ok(share < 0.5, `the header takes ${share} of a ${size}`);
      assert.ok(smallest >= (size === "projector" ? 15 : 12), `a state is ${smallest} px on a ${size}`);
      await page.locator("main").evaluate((main) => main.scrollTo(0, 0));
    });
  },

  /**
   * On a phone, from the end of the page back to its start. It looks as each press ends, since the
   * next event from the server can make the log grow.
   */
  async focusIsNeverHidden({ page }) {
    await page.setViewportSize(SIZES.phone);
    const looks = await page.evaluateHandle((check) => {
      const seen = [];
      document.querySelector("main").addEventListener("keyup", ({ key, target }) => {
        if (key === "Tab") seen.push({ name: target.id || target.textContent, isInView: check.isInView(target) });
      });
      return seen;
    }, await page.evaluateHandle(`({ isInView: ${isInView} })`));
    await page.locator(".theme").focus();
    for (let presses = 0; (await focused(page)) !== "Stop all faults"; presses++) {
      assert.ok(presses < 40);
      await page.keyboard.press("Shift+Tab");
    }
    const seen = await looks.jsonValue();
    assert.ok(seen.length >= 10, `the focus made only ${seen.length} stops`);
    assert.deepEqual(seen.filter((look) => !look.isInView), []);
    await page.setViewportSize(SIZES.laptop);
  },

  async stopByKeyboard({ page }) {
    await page.reload();
    await see(page, "#status", "1 fault on");
    await page.keyboard.press("Tab");
    assert.equal(await focused(page), "Stop all faults");
    await page.keyboard.press("Enter");
    await see(page, "#no-faults");
  },

  /** On a phone. Returns what the form said of each spec and duration. */
  async mistakes({ page }, cases) {
    await page.setViewportSize(SIZES.phone);
    const said = [];
    for (const fields of cases) {
      await submitFault(page, ...fields);
      await page.locator("#inject-message", { hasNotText: said.at(-1) ?? "nothing yet" }).waitFor();
      said.push(await page.locator("#inject-message").innerText());
      await assertInView(page, "#inject-message", "#duration", "#stop");
    }
    await picture(page, "mistake");
    return said;
  },

  /** On a phone, with the server frozen. */
  async injectIntoSilence({ page }) {
    await page.setViewportSize(SIZES.phone);
    await submitFault(page, "latency=1ms");
    await see(page, "#inject-message", "The outcome is unknown");
    await assertNoContact(page);
    await picture(page, "frozen");
  },

  /** On a phone, with the server gone. */
  async stopADeadServer({ page }) {
    await page.setViewportSize(SIZES.phone);
    await assertNoContact(page);
    await scrollDown(page);
    await button(page, "Stop all faults").click();
    await see(page, "#problem", "The outcome is unknown");
    await assertNoContact(page);
    await assertInView(page, "#stop", "#problem", "#lost", "#status");
    await picture(page, "dead");
    await assertAccessible(page);
  },

  async typeAndChooseTheme({ page }) {
    await button(page, "Dark theme").click();
    await page.getByLabel("Note").fill("half a thou");
  },

  /** As `typeAndChooseTheme` left them, now and after a reload. */
  async draftAndThemeAreKept({ page }) {
    for (const act of [async () => {}, () => page.reload()]) {
      await act();
      await see(page, "main");
      assert.equal(await page.getByLabel("Note").inputValue(), "half a thou");
      assert.equal(await page.evaluate(() => window.getComputedStyle(document.body).backgroundColor), "rgb(14, 17, 23)");
    }
  },

  async cutConnections(tab) {
    const { page } = tab;
    const relay = await startRelay(tab.url);
    try {
      await page.goto((tab.url = `http://127.0.0.1:${relay.server.address().port}/`));
      await page.getByLabel("Note").fill("before the cut");
      await page.keyboard.press("Enter");
      await see(page, "#log", "before the cut");

      relay.cutsStream = true;
      await assertNoContact(page);
      relay.cutsPost = "response";
      await page.getByLabel("Note").fill("during the cut");
      await page.keyboard.press("Enter");
      await see(page, "#note-message", "The outcome is unknown");
      relay.cutsPost = "request";
      await submitFault(page, "status=500");
      await see(page, "#inject-message", "The outcome is unknown");

      relay.cutsStream = false;
      await see(page, "#note-message", "did add the note");
      await see(page, "#inject-message", "did not inject the fault");
      assert.equal(await page.getByLabel("Note").inputValue(), "");
      assert.ok(await page.locator("#lost").isHidden());
      assert.deepEqual(await page.locator("#log .note").allTextContents(), ["note: during the cut", "note: before the cut"]);
      // The chart has each second once, those of the cut included.
      const starts = await page.evaluate(() => Object.values(window.Chart.instances)[0].data.datasets[0].data.map(({ x }) => x));
      const seconds = starts.filter((x) => x % 1000 === 0);
      assert.ok(seconds.length > 2);
      assert.deepEqual(seconds, seconds.map((_, i) => seconds[0] + 1000 * i));
      await picture(page, "after-a-cut");
    } finally {
      await page.goto("about:blank");
      relay.server.close();
      relay.sockets.forEach((socket) => socket.destroy());
    }
  },

  async signIn({ page, url }, token) {
    const field = page.getByLabel("SQUALL_TOKEN");
    await page.goto(url);
    await field.fill(`“${token}”`);
    await field.press("Enter");
    await see(page, "#token-message", "Wrong token. It was pasted with quotes");
    await picture(page, "wrong-token");
    await assertAccessible(page);
    await page.reload();
    await field.fill(token);
    await field.press("Enter");
    await see(page, "main");
  },

  /** Its drill has a fault on, and pauses: at `text`, and again once `gate` has been called. */
  async leadDrill({ page }, text, gate) {
    const next = button(page, "Next step");
    await see(page, "#drill", text);
    await page.getByLabel("Note").fill(`seen ${text}`);
    await page.keyboard.press("Enter");
    await see(page, "#log", `note: seen ${text}`);

    await submitFault(page, "hang");
    await see(page, "#warning", "gets no verdict");
    await picture(page, "warning");
    await assertAccessible(page);
    await page.keyboard.press("Enter");
    assert.ok(await page.locator("#warning").isHidden());
    await press(page.locator("#faults button"));
    await see(page, "#warning", "the drill's own fault");
    await page.keyboard.press("Escape");
    assert.equal(await focused(page), "End");

    await next.press("Enter");
    await see(page, "#drill", "The drill is running: between");
    assert.equal(await focused(page), "Next step");
    await fetch(gate);
    await see(page, "#drill", "the second pause");
    await page.waitForTimeout(700);
    await page.keyboard.press("Enter");
    await see(page, "#status", "PASS");
    await assertInert(page, text);
    await picture(page, "verdict");

    assert.equal(await focused(page), "Open the report");
    const [report] = await Promise.all([page.context().waitForEvent("page"), page.keyboard.press("Enter")]);
    await see(report, "header .badge", "PASS");
    await see(report, "canvas");
    await assertInert(report, `seen ${text}`);
    return report.url();
  },

  async spoilDrill({ page }) {
    await submitFault(page, "latency=1ms");
    await press(button(page, "Inject anyway"));
    await see(page, "#faults li", /latency=1ms.* hit/);
    // The operator's own fault is theirs to end.
    await page.getByRole("button", { name: "End latency" }).click();
    await see(page, "#status", "1 fault on");
    await press(page.getByRole("button", { name: "End status" }));
    await press(button(page, "End it anyway"));
    await see(page, "#no-faults");
    await button(page, "Next step").click();
    await see(page, "#status", "NO VERDICT");
  },
};
