// The dashboard's line to the server: calls to /v1, and its stream of events.
/* exported call, follow, Refusal */

/**
 * @typedef {object} FaultFacts
 * @property {number} id
 * @property {string} dependency
 * @property {string} [hosts] Those that a fault of "*" is for.
 * @property {boolean} by_hand
 * @property {number|null} hits Null if they cannot be counted.
 * @property {string} [why_no_hits]
 * @property {number|null} expires_in_ms
 * @typedef {FaultStretch & FaultFacts} Fault
 *
 * @typedef {{state: "degraded"|"failing", since_ms: number, reason: string}} Trouble
 * @typedef {object} Health
 * @property {"idle"|"healthy"|"waiting"|"degraded"|"failing"} state
 * @property {Trouble} [real]
 * @property {Trouble} [injected]
 * @property {number} client_error The status that nearly every call gets, or 0.
 * @property {number|null} active_ms When it last had a call.
 * @property {number} rate
 * @property {number|null} error_rate
 * @property {number} hung
 *
 * @typedef {"http"|"grpc"|"postgres"|"redis"|"tcp"|"app"|"shared"|"unreached"} Kind
 * @typedef {object} Dependency A destination that was never reached has only the required parts.
 * @property {string} name
 * @property {Kind} kind
 * @property {Health} health
 * @property {Fault[]} faults Its own, those in the history too.
 * @property {number[]} shared_faults The ids of the faults of "*" that are for it.
 * @property {string} [url]
 * @property {string} [upstream]
 * @property {string|null} [breaker]
 * @property {(Stretch & {state: string})[]} [spells]
 * @property {{since_ms: number, count: number, busiest: {name: string, calls: number, failed: number, injected: number}[]}} [routes]
 * @property {Series & {first: number}} [samples] Those that are new.
 *
 * @typedef {Entry & Partial<Stretch & {dependency: string, cause: string, spec: string, by_hand: boolean}>} LogEntry
 *
 * @typedef {object} Frame
 * @property {string} version
 * @property {number} now_ms
 * @property {number} epoch_ms
 * @property {{scenario: string, dry_run: boolean, verdict: string|null, pause: {number: number, text: string}|null}|null} drill
 * @property {string} [report] A link.
 * @property {boolean} [is_last] Squall is about to exit.
 * @property {Dependency[]} dependencies
 * @property {Dependency[]} unreached
 * @property {number} toxics
 * @property {(Stretch & {name: string})[]} phases
 * @property {LogEntry[]} events Those that are new.
 */

const SILENCE_LIMIT_MS = 5000;
const RECONNECT_MS = 1000;

/** Squall itself said no. After any other error, nobody knows what it did. */
class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * A header is bytes, and `fetch` throws on a character that is not one.
 * @returns {Record<string, string>}
 */
function credentials() {
  const token = new TextEncoder().encode(sessionStorage.getItem("token") ?? "");
  const bytes = Array.from(token, (byte) => (byte < 0x20 || byte === 0x7f ? "?" : String.fromCharCode(byte)));
  return token.length ? { Authorization: `Bearer ${bytes.join("")}` } : {};
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function send(path, options) {
  const answer = await fetch(path, { ...options, headers: credentials() });
  if (answer.ok) return answer;
  // Whatever stands between the page and Squall has errors of its own.
  if (answer.headers.get("Content-Type") !== "application/problem+json") throw new Error(answer.statusText);
  throw new Refusal(answer.status, (await answer.json()).detail);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
async function call(method, path, body) {
  return send(path, { method, body: body && JSON.stringify(body), signal: AbortSignal.timeout(SILENCE_LIMIT_MS) });
}

/**
 * EventSource cannot send a token, so this reads the stream itself.
 * @param {AbortController} controller
 * @param {(frame: Frame, isFirst: boolean) => void} onFrame
 */
async function readEvents(controller, onFrame) {
  let watchdog = setTimeout(() => controller.abort(), SILENCE_LIMIT_MS);
  const { body } = await send("/v1/events", { signal: controller.signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, isFirst] = ["", true];
  for (let piece; (piece = await reader?.read()) && !piece.done; ) {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => controller.abort(), SILENCE_LIMIT_MS);
    const events = (rest + piece.value).split("\n\n");
    rest = events.pop() ?? "";
    for (const event of events) {
      const frame = JSON.parse(event.slice("data: ".length));
      try {
        onFrame(frame, isFirst);
      } catch (error) {
        // The page's own mistake is no loss of the server.
        reportError(error);
      }
      isFirst = false;
    }
  }
}

/**
 * Follows the server until it asks for a token. A browser has six connections to a host, and the
 * button that stops the faults must get one, so a hidden tab gives up its own.
 * @param {(frame: Frame, isFirst: boolean) => void} onFrame
 * @param {(error: unknown) => void} onLoss
 */
async function follow(onFrame, onLoss) {
  for (;;) {
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    const controller = new AbortController();
    document.addEventListener("visibilitychange", () => controller.abort(), { signal: controller.signal });
    const error = await readEvents(controller, onFrame).catch((reason) => reason);
    controller.abort();
    if (document.hidden) continue;
    onLoss(error);
    if (error instanceof Refusal && error.status === 401) return;
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}
