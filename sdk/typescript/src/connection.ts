// One request: how its reply is read, and when to try again.
import { setTimeout as sleep } from "node:timers/promises";
import { APIError, type Problem, SecondkeyError, Stopped, Unavailable, warn } from "./errors.js";
import { isPlain, parse, stringify } from "./json.js";

const LONG_POLL_SECONDS = 30;
const REQUEST_SECONDS = 30;

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

/** While the fake has set `fetch`, it answers every request in place of a server. */
export const standIn: { fetch?: Fetch } = {};

export interface Settings {
  /** By default SECONDKEY_URL. */
  url?: string;
  /** By default SECONDKEY_KEY. */
  key?: string;
  /** The longest wait for a decision. By default SECONDKEY_WAIT, or no limit. */
  waitSeconds?: number;
  /** How long a request keeps trying while the server is away. By default 120. */
  retrySeconds?: number;
  fetch?: Fetch;
}

export interface Request<T> {
  path: string;
  read: (data: unknown) => T;
  /** With one it is a POST. */
  body?: unknown;
  after?: number;
  /** Makes it a long poll, which also retries until then. */
  until?: number;
  retrySeconds?: number;
  timeoutSeconds?: number;
  signal?: AbortSignal;
}

class Retry extends Error {
  constructor(
    message: string,
    readonly after = 0,
  ) {
    super(message);
  }
}

export const now = (): number => performance.now() / 1000;

export class Connection {
  readonly url: string;
  readonly waitSeconds: number;
  readonly retrySeconds: number;
  readonly #key: string;
  readonly #fetch?: Fetch;

  constructor(settings: Settings) {
    const url = (settings.url || process.env.SECONDKEY_URL || "http://127.0.0.1:8000").trim();
    this.url = url.replace(/\/+$/, "").replace(/\/api\/v1$/, "");
    if (!(/^https?:\/\//.test(url) && URL.canParse(url))) {
      throw new SecondkeyError(`SECONDKEY_URL must start with http:// or https://, unlike "${url}".`);
    }
    this.#key = (settings.key || process.env.SECONDKEY_KEY || "").trim() || (standIn.fetch ? "no key" : "");
    if (!/^[ -~]+$/.test(this.#key)) {
      throw new SecondkeyError('Set SECONDKEY_KEY to a key from "secondkey key --agent NAME".');
    }
    const wait = settings.waitSeconds ?? (process.env.SECONDKEY_WAIT?.trim() || Infinity);
    this.waitSeconds = seconds(wait, "waitSeconds" in settings ? "waitSeconds" : "SECONDKEY_WAIT");
    this.retrySeconds = seconds(settings.retrySeconds ?? 120, "retrySeconds");
    this.#fetch = settings.fetch;
  }

  /** Every request that is sent here is safe to repeat. */
  async send<T>(request: Request<T>): Promise<T> {
    const until = request.until ?? now() + (request.retrySeconds ?? this.retrySeconds);
    const body = request.body === undefined ? undefined : stringify(request.body);
    for (let failures = 1; ; failures++) {
      try {
        return await this.#attempt(request, body);
      } catch (error) {
        if (!(error instanceof Retry)) throw error;
        const left = until - now();
        if (left <= 0) throw new Unavailable(`Secondkey at ${this.url} gave no answer: ${error.message}`);
        if (failures === 1)
          warn(`Secondkey at ${this.url} is not answering (${error.message}). Trying again.`);
        const backoff = Math.min(0.1 * 2 ** failures, 3) * (0.5 + Math.random() / 2);
        await sleep(Math.min(Math.max(backoff, error.after), left) * 1000, null, { signal: request.signal });
      }
    }
  }

  async #attempt<T>(request: Request<T>, body?: string): Promise<T> {
    request.signal?.throwIfAborted();
    const url = new URL(`${this.url}/api/v1${request.path}`);
    let limit = request.timeoutSeconds ?? REQUEST_SECONDS;
    if (request.after !== undefined) url.searchParams.set("after", String(request.after));
    if (request.until !== undefined) {
      const wait = Math.min(Math.max(request.until - now(), 0), LONG_POLL_SECONDS);
      url.searchParams.set("wait", wait.toFixed(3));
      limit = wait + 5;
    }
    // Not AbortSignal.timeout: inside AbortSignal.any, Node.js 20 may collect it before it fires.
    const timeout = new AbortController();
    const timer = setTimeout(() => timeout.abort(new Error("The request timed out.")), limit * 1000);
    let reply: Response;
    let text: string;
    try {
      reply = await (standIn.fetch ?? this.#fetch ?? fetch)(url.href, {
        method: body === undefined ? "GET" : "POST",
        headers: { Authorization: `Bearer ${this.#key}`, "Content-Type": "application/json" },
        body,
        redirect: "manual",
        signal: request.signal ? AbortSignal.any([timeout.signal, request.signal]) : timeout.signal,
      });
      text = await reply.text();
    } catch (error) {
      request.signal?.throwIfAborted();
      if (error instanceof SecondkeyError) throw error;
      throw new Retry(String((error as Error).cause ?? error));
    } finally {
      clearTimeout(timer);
    }
    return read(request, reply, text);
  }
}

/** Anything but a well-formed success throws, so that no reply is ever taken for a yes. */
function read<T>(request: Request<T>, reply: Response, text: string): T {
  let problem: Problem = { detail: "The reply was not from Secondkey. Check SECONDKEY_URL." };
  try {
    const data = parse(text);
    if (reply.ok) return request.read(data);
    if (isPlain(data)) problem = { detail: reply.statusText, ...data };
  } catch {
    // The problem above says so.
  }
  if (reply.ok || reply.status >= 500 || reply.status === 408 || reply.status === 429) {
    throw new Retry(`${reply.status}: ${problem.detail}`, Number(reply.headers.get("Retry-After")) || 0);
  }
  throw new (problem.code === "stopped" ? Stopped : APIError)(reply.status, problem);
}

function seconds(given: number | string, name: string): number {
  if (Number(given) >= 0) return Number(given);
  throw new SecondkeyError(`${name} must be a number of seconds, not "${given}".`);
}
