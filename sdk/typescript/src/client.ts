import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Connection, now, type Request, type Settings } from "./connection.js";
import { AlreadyClaimed, APIError, StillPending, ToolFailed, throwUnlessApproved, warn } from "./errors.js";
import { describe, hidesOutcome } from "./failures.js";
import { stringify, toJson } from "./json.js";
import { type Options, type Review, readReview, type Status } from "./review.js";
import { type RunSignal, readSignal, type SignalOptions } from "./signal.js";

const MAX_RESULT_CHARS = 1_000_000;
const SPENT = ["not_approved", "approval_void", "already_claimed"];

export interface Waiting {
  /** In place of the client's `waitSeconds`. */
  seconds?: number;
  signal?: AbortSignal;
}

/** An agent's side of the API. */
export class Client {
  readonly #connection: Connection;

  constructor(settings: Settings = {}) {
    this.#connection = new Connection(settings);
  }

  propose(tool: string, args: object, options: Options = {}): Promise<Review> {
    return this.#create({ ...options, tool, arguments: args });
  }

  /** Waits for a person's answer. Throws NotApproved if there is none. */
  async ask(question: string, responseSchema?: object, options: Options = {}): Promise<unknown> {
    const asked = { ...options, kind: "question", instructions: question, response_schema: responseSchema };
    return throwUnlessApproved(await this.wait(await this.#create(asked), { signal: options.signal })).answer;
  }

  get(review: Review | string): Promise<Review> {
    return this.#send(review, "");
  }

  /** Until it is decided, or with `after` until it has a later revision. It may return still pending. */
  async wait(review: Review | string, waiting: Waiting & { after?: number } = {}): Promise<Review> {
    const { after, signal } = waiting;
    const until = this.#deadline(waiting);
    for (;;) {
      const current = await this.#send(review, "", { until, after, signal });
      const unchanged = after === undefined ? current.state === "pending" : current.revision <= after;
      if (!unchanged || now() >= until) return current;
      await sleep(100);
    }
  }

  cancel(review: Review | string, reason?: string): Promise<Review> {
    return this.#send(review, "/cancel", { body: { reason } });
  }

  /** One try at cancelling, for a caller on its way out. It never throws. */
  async withdraw(review: Review, reason: string): Promise<void> {
    const body = { reason: [...reason].slice(0, 1000).join("") };
    await this.#send(review, "/cancel", { body, retrySeconds: 0 }).catch(() => {});
  }

  /** Claims the approval, calls `action` with the claimed review, and reports how that went. */
  async execute<T>(
    review: Review | string,
    action: (claimed: Review) => T,
    waiting?: Waiting,
  ): Promise<Awaited<T>> {
    const current = typeof review === "string" ? await this.get(review) : review;
    if (current.execution.by === "server") return (await this.result(current, waiting)) as Awaited<T>;
    const claimId = randomUUID();
    const claimed = await this.claim(current, claimId, waiting);
    // Throwing here would tell the caller that the action failed, and invite a second one.
    const report = (status: Status, result: unknown) =>
      this.report(claimed, claimId, status, result).catch((error) =>
        warn(`The outcome of ${claimed.tool} (${status}) is not on record at ${claimed.url}: ${error}`),
      );
    if (waiting?.signal?.aborted) {
      await report("failed", { error: "The agent stopped before it ran the call." });
      throw waiting.signal.reason;
    }
    let result: Awaited<T>;
    try {
      result = await action(claimed);
    } catch (error) {
      const isOpen = hidesOutcome(error) || waiting?.signal?.aborted;
      await report(isOpen ? "unknown" : "failed", { error: describe(error) });
      throw error;
    }
    await report("succeeded", result);
    return result;
  }

  /** Returns only if the claim is yours. `claimId` must be random, and must never be stored. */
  async claim(review: Review | string, claimId: string, waiting: Waiting = {}): Promise<Review> {
    const until = this.#deadline(waiting);
    let current: Review | undefined;
    while (!current) {
      waiting.signal?.throwIfAborted();
      try {
        // With no signal: hanging up could leave a claim that nobody reports on.
        current = await this.#send(review, "/claim", { body: { claim_id: claimId } });
        if (current.state === "approved" && current.execution.claimed_by_you === true) return current;
      } catch (error) {
        if (!(error instanceof APIError)) throw error;
        if (SPENT.includes(error.code)) current = await this.get(review);
        else if (error.code === "run_held" && now() < until) await sleep(1000);
        else throw error;
      }
    }
    // Still unclaimed means that the approval arrived just after the claim was refused.
    const isUnclaimed = throwUnlessApproved(current).execution.state === "unclaimed";
    throw isUnclaimed ? new StillPending(current) : new AlreadyClaimed(current);
  }

  /** No result is odd or large enough to keep the outcome off the record. */
  async report(review: Review | string, claimId: string, status: Status, result?: unknown): Promise<Review> {
    const send = (result: unknown) =>
      this.#send(review, "/outcome", { body: { claim_id: claimId, status, result } });
    try {
      return await send(recordable(result));
    } catch (error) {
      if (!(error instanceof APIError && [400, 413].includes(error.status))) throw error;
      return send(`Not recorded: ${error.message}`);
    }
  }

  /** Waits for the result of an approved call that the server makes itself. */
  async result(review: Review, waiting: Waiting = {}): Promise<unknown> {
    const until = this.#deadline(waiting);
    let current = review;
    while (["unclaimed", "claimed"].includes(throwUnlessApproved(current).execution.state) && now() < until) {
      current = await this.wait(current, { ...waiting, seconds: until - now(), after: current.revision });
    }
    if (current.execution.state !== "succeeded") throw new ToolFailed(current);
    return current.execution.result;
  }

  /** For a run's `wait` step. An early one is kept, and one that comes too late throws APIError. */
  async sendSignal(
    runId: string,
    name: string,
    data?: unknown,
    options: SignalOptions = {},
  ): Promise<RunSignal> {
    // With a key, a request that is sent again is the same signal.
    const body = toJson({ data, idempotency_key: options.idempotency_key || randomUUID() }, "signal");
    const path = `/runs/${encodeURIComponent(runId)}/signals/${encodeURIComponent(name)}`;
    return this.#connection.send({ path, read: readSignal, body, signal: options.signal });
  }

  async #create<Fields extends Options>({ signal, ...fields }: Fields): Promise<Review> {
    // With a key, a request that is sent again finds the same review.
    const body = toJson({ ...fields, idempotency_key: fields.idempotency_key || randomUUID() }, "proposal");
    const retrySeconds = Math.min(this.#connection.retrySeconds, this.#connection.waitSeconds);
    return this.#connection.send({ path: "/reviews", read: readReview, body, retrySeconds, signal });
  }

  #send(review: Review | string, action: string, request: Partial<Request<Review>> = {}): Promise<Review> {
    const id = encodeURIComponent(typeof review === "string" ? review : review.id);
    return this.#connection.send({ path: `/reviews/${id}${action}`, read: readReview, ...request });
  }

  #deadline(waiting: Waiting): number {
    return now() + (waiting.seconds ?? this.#connection.waitSeconds);
  }
}

function recordable(result: unknown): unknown {
  try {
    const json = toJson(result, "result", true);
    const text = stringify(json);
    if (text.length <= MAX_RESULT_CHARS) return json;
    return { truncated: true, characters: text.length, beginning: text.slice(0, 10_000) };
  } catch (error) {
    return `The result could not be recorded: ${describe(error)}`;
  }
}
