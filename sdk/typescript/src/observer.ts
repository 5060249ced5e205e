// Reporting calls that ran without asking. A timer sends them, so that no call waits for the server.
import { randomUUID } from "node:crypto";
import { Connection, type Settings, standIn } from "./connection.js";
import { APIError, type Problem, Unavailable, warn } from "./errors.js";
import { describe } from "./failures.js";
import { stringify, toJson } from "./json.js";
import type { Options } from "./review.js";

const MAX_WAITING = 10_000;
const MAX_WAITING_BYTES = 32 * 2 ** 20;
const MAX_BATCH = 200;
const MAX_BATCH_BYTES = 2 ** 19;
const GATHER_MS = 200;
const RETRY_MS = 2000;
const REQUEST_SECONDS = 5; // A request keeps the process alive.

export class Observer {
  /** The calls whose reports this process gave up on. */
  dropped = 0;
  /** Those that the server has said it runs itself. */
  readonly serverTools = new Set<string>();
  readonly #settings: Settings;
  readonly #waiting: { call: unknown; bytes: number }[] = [];
  #bytes = 0;
  #timer?: NodeJS.Timeout;
  #sending?: Promise<boolean>;

  static readonly #busy = new Set<Observer>();
  static #hearsExit = false;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** It neither waits nor throws. */
  record(tool: string, args: unknown, options: Options): void {
    try {
      const { context, reasoning, on_behalf_of, run_id, node_id } = options;
      const report = { tool, arguments: args, context, reasoning, on_behalf_of, run_id, node_id };
      // With a key, a batch that is sent again counts once.
      const call = toJson({ ...report, idempotency_key: randomUUID(), called_at: new Date() }, "call", true);
      const bytes = Buffer.byteLength(stringify(call));
      if (this.#waiting.length >= MAX_WAITING || this.#bytes + bytes > MAX_WAITING_BYTES) {
        this.#drop(1, "Too many reports wait for the server.");
        return;
      }
      this.#waiting.push({ call, bytes });
      this.#bytes += bytes;
      this.#watchExit();
      if (standIn.fetch)
        void this.flush(); // A timer could outlive the fake.
      else this.#timer ??= setTimeout(() => this.flush(), GATHER_MS);
    } catch (error) {
      this.#drop(1, describe(error));
    }
  }

  /** Sends until no report is left, or an attempt fails. Says whether none is left. It never throws. */
  flush(): Promise<boolean> {
    this.#sending ??= this.#sendAll().then(() => {
      clearTimeout(this.#timer);
      const isDone = !this.#waiting.length;
      this.#sending = undefined;
      this.#timer = isDone ? undefined : setTimeout(() => this.flush(), RETRY_MS).unref();
      if (isDone) Observer.#busy.delete(this);
      return isDone;
    });
    return this.#sending;
  }

  async #sendAll(): Promise<void> {
    let most = MAX_BATCH;
    while (this.#waiting.length) {
      const calls = this.#nextBatch(most);
      try {
        const { refused, serverTools } = await new Connection(this.#settings).send({
          path: "/observations",
          body: { calls },
          read: readReceipt,
          retrySeconds: 0,
          timeoutSeconds: REQUEST_SECONDS,
        });
        if (refused.length) this.#drop(refused.length, refused[0]);
        for (const tool of serverTools) this.serverTools.add(tool);
      } catch (error) {
        if (error instanceof Unavailable) return;
        if (error instanceof APIError && error.status === 413 && calls.length > 1) {
          most = Math.floor(calls.length / 2);
          continue;
        }
        this.#drop(calls.length, describe(error));
      }
      for (const { bytes } of this.#waiting.splice(0, calls.length)) this.#bytes -= bytes;
    }
  }

  #nextBatch(most: number): unknown[] {
    const calls = [];
    let size = 0;
    for (const { call, bytes } of this.#waiting.slice(0, most)) {
      size += bytes;
      if (size > MAX_BATCH_BYTES && calls.length) break;
      calls.push(call);
    }
    return calls;
  }

  #drop(count: number, why: string): void {
    const before = this.dropped;
    this.dropped += count;
    // Less and less often.
    if (Math.clz32(before) > Math.clz32(this.dropped))
      warn(`Observed calls that were dropped: ${this.dropped}. ${why}`);
  }

  #watchExit(): void {
    Observer.#busy.add(this);
    if (Observer.#hearsExit) return;
    Observer.#hearsExit = true;
    process.once("beforeExit", () => {
      for (const observer of Observer.#busy) void observer.flush();
    });
    process.once("exit", () => {
      for (const observer of Observer.#busy) {
        observer.dropped += observer.#waiting.length;
        // A warning would need another turn of the event loop.
        console.error(`Observed calls that were dropped: ${observer.dropped}. The process ended.`);
      }
    });
  }
}

function readReceipt(data: unknown): { refused: string[]; serverTools: string[] } {
  const receipt = data as { refused: { problem: Problem }[]; server_tools: string[] };
  return {
    refused: receipt.refused.map((each) => each.problem.detail),
    serverTools: [...receipt.server_tools],
  };
}
