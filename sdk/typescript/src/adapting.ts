// What the adapters share: one review for each tool call, and what the model hears of it.
import { createHash } from "node:crypto";
import { AlreadyClaimed, NotApproved, OutcomeUnknown, StillPending, ToolFailed } from "./errors.js";
import { describe, hidesOutcome } from "./failures.js";
import type { CallOptions, Gate } from "./gate.js";
import { stringify, toJson } from "./json.js";
import type { Review } from "./review.js";

export interface ToolCall<A, R> {
  tool: string;
  input: A;
  /** What tells this call from any other, and is the same when a saved run is resumed. */
  identity: unknown;
  execute: (approved: A) => R;
}

/** `note` tells the model of an edit. The message of an error is fit for the model too. */
export async function runCall<A, R>(
  gate: Gate,
  { tool, input, identity, execute }: ToolCall<A, R>,
  options: CallOptions,
): Promise<{ result: Awaited<R>; note: string }> {
  if (gate.isObserved(tool)) return { result: await gate.call(tool, input, execute, options), note: "" };
  let note = "";
  let hasStarted = false;
  const onReview = (review: Review) => {
    note = review.was_edited ? review.feedback.message : "";
    options.onReview?.(review);
  };
  const action = (approved: A) => {
    hasStarted = true;
    return execute(approved);
  };
  const parts = stringify(toJson([tool, identity, options.run_id, options.idempotency_key], "call", true));
  const idempotency_key = `typescript:${createHash("sha256").update(parts).digest("hex")}`;
  try {
    const result = await gate.call(tool, input, action, {
      withdraw: true,
      ...options,
      idempotency_key,
      onReview,
    });
    return { result, note };
  } catch (error) {
    if (hasStarted) {
      if (!hidesOutcome(error)) throw error;
      const said = `The call to ${tool} may have taken effect, and a person will check. Do not repeat it.`;
      throw new OutcomeUnknown(`${said} ${describe(error)}`, { cause: error });
    }
    if (error instanceof StillPending) {
      throw new StillPending(
        error.review,
        `Nobody decided on the call to ${tool} in time, so it did not run.`,
      );
    }
    if (!(error instanceof AlreadyClaimed || error instanceof ToolFailed)) throw error;
    const { state, result } = error.review.execution;
    if (state === "succeeded")
      return { result: result as Awaited<R>, note: `${error.message} ${note}`.trim() };
    if (state === "failed" && error instanceof ToolFailed) throw error;
    throw new NotApproved(error.review, `${error.message} Do not repeat it.`);
  }
}

export function withNote(note: string, result: unknown): string {
  return `${note} Its result: ${typeof result === "string" ? result : stringify(result)}`;
}

export function eitherSignal(...signals: (AbortSignal | undefined)[]): AbortSignal {
  return AbortSignal.any(signals.filter((signal) => signal !== undefined));
}
