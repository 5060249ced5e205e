// The wrapper that puts a function behind approval.
import { AsyncLocalStorage } from "node:async_hooks";
import { types } from "node:util";
import { asApproved, copy, editSchemaOf, type Schema } from "./arguments.js";
import { Client } from "./client.js";
import type { Settings } from "./connection.js";
import {
  AlreadyClaimed,
  APIError,
  SecondkeyError,
  throwUnlessApproved,
  UnusableEdit,
  warn,
} from "./errors.js";
import { isPlain } from "./json.js";
import { Observer } from "./observer.js";
import type { Arguments, Options, Review } from "./review.js";

export interface GateSettings extends Settings {
  /** Runs each call at once, and only reports it. */
  observe?: boolean;
}

export interface CallOptions extends Options {
  /** Checks a reviewer's edit, in place of the kinds of value that the caller gave. */
  schema?: Schema;
  /** Hears of the review when it is opened, and again once a wait has ended. */
  onReview?: (review: Review) => void;
  /** Whether to cancel a review that nobody waits for. By default, unless it has an `idempotency_key`. */
  withdraw?: boolean;
}

const ambient = new AsyncLocalStorage<CallOptions>();

/** Takes the same settings as `Client`, and reads the environment at each call. */
export class Gate {
  readonly #settings: Settings;
  readonly #observer?: Observer;

  constructor({ observe = false, ...settings }: GateSettings = {}) {
    // A text such as "false", read from a variable, must not turn a gate off.
    if (typeof observe !== "boolean") throw new TypeError(`observe must be true or false, not "${observe}".`);
    this.#settings = settings;
    this.#observer = observe ? new Observer(settings) : undefined;
  }

  get client(): Client {
    return new Client(this.#settings);
  }

  /** Those of the `using` calls around this one. */
  get options(): CallOptions {
    return ambient.getStore() ?? {};
  }

  /** The observed calls whose reports this process gave up on. */
  get dropped(): number {
    return this.#observer?.dropped ?? 0;
  }

  /** Sends the reports of observed calls now, and says whether none is left. */
  async flush(): Promise<boolean> {
    return this.#observer?.flush() ?? true;
  }

  /** Adds options, such as `run_id` or `signal`, to the gated calls that `work` makes. */
  using<T>(options: CallOptions, work: () => T): T {
    return ambient.run({ ...this.options, ...options }, work);
  }

  /**
   * Each call is proposed, and runs once, after approval, with the approved arguments.
   * The reviewer sees the first parameter. Later ones, such as a connection, are passed on unseen.
   */
  wrap<A extends object, Rest extends unknown[], R>(
    tool: string,
    action: (args: A, ...unshown: Rest) => R,
    options: CallOptions = {},
  ): (args: A, ...unshown: Rest) => Promise<Awaited<R>> {
    checkGateable(action);
    const gate = this;
    return function (this: unknown, args, ...unshown) {
      const run = (approved: A) => action.call(this, approved, ...unshown);
      return gate.call(tool, args, run, { ...options, ...gate.options });
    };
  }

  /** A function for a tool that the server runs. It always asks, also on an observing gate. */
  stub<A extends object, R = unknown>(tool: string, options: CallOptions = {}): (args: A) => Promise<R> {
    const refuse = (): never => {
      throw new SecondkeyError(`The server does not run ${tool}, and its stub cannot.`);
    };
    return (args) => this.#enforce(tool, args, refuse, { ...options, ...this.options });
  }

  /** One gated call, with exactly these options. */
  async call<A, R>(
    tool: string,
    args: A,
    action: (args: A) => R,
    options: CallOptions = {},
  ): Promise<Awaited<R>> {
    if (!this.isObserved(tool)) return await this.#enforce(tool, args, action, options);
    this.#observer?.record(tool, args ?? {}, options);
    return await action(args);
  }

  isObserved(tool: string): boolean {
    return this.#observer !== undefined && !this.#observer.serverTools.has(tool);
  }

  async #enforce<A, R>(tool: string, args: A, action: (args: A) => R, all: CallOptions): Promise<Awaited<R>> {
    const { schema, onReview, withdraw = !all.idempotency_key, ...options } = all;
    const given = copy(args ?? {});
    if (!isPlain(given)) throw new TypeError(`The first argument of ${tool} must be a plain object.`);
    const { client } = this;
    const { signal } = options;
    let review = await propose(client, tool, given, {
      ...options,
      edit_schema: options.edit_schema ?? (schema ? undefined : editSchemaOf(given)),
    });
    let approved = given as A;
    try {
      onReview?.(review);
      if (review.state === "pending") {
        review = await client.wait(review, { signal });
        onReview?.(review);
      }
      // An approved review never changes, so these are the arguments that the claim will confirm.
      const { by, state } = throwUnlessApproved(review).execution;
      if (by !== "server" && state === "unclaimed")
        approved = (await asApproved(given, review.arguments, schema)) as A;
      else if (by !== "server") throw new AlreadyClaimed(review);
    } catch (error) {
      // Nobody should decide on a call that can no longer run. With its own key, the caller may come back.
      if (error instanceof UnusableEdit) await client.withdraw(review, error.message);
      else if (review.state === "pending" && withdraw)
        await client.withdraw(review, "The agent stopped waiting.");
      throw error;
    }
    return client.execute(review, () => action(approved), { signal });
  }
}

export function checkGateable(action: unknown): void {
  if (types.isGeneratorFunction(action)) {
    throw new TypeError("A generator does its work after it returns, so its outcome cannot be reported.");
  }
}

/** If the server refuses the `edit_schema`, the call can still be approved or rejected, but not edited. */
async function propose(client: Client, tool: string, args: Arguments, options: Options): Promise<Review> {
  try {
    return await client.propose(tool, args, options);
  } catch (error) {
    const faults = error instanceof APIError ? error.problem.errors : [];
    if (!faults?.some((fault) => fault.path.startsWith("edit_schema"))) throw error;
    warn(`Calls to ${tool} cannot be edited. The server refused its schema: ${error}`);
    return client.propose(tool, args, { ...options, edit_schema: undefined, editable: false });
  }
}
