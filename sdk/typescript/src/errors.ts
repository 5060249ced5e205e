import { stringify } from "./json.js";
import type { Review } from "./review.js";

export class SecondkeyError extends Error {
  override name = this.constructor.name;
}

/** The server gave no usable answer for as long as the client kept trying. */
export class Unavailable extends SecondkeyError {}

export interface Problem {
  detail: string;
  code?: string;
  errors?: { path: string; message: string }[];
}

/** The server refused a request. */
export class APIError extends SecondkeyError {
  readonly code: string;

  constructor(
    readonly status: number,
    readonly problem: Problem,
  ) {
    super(`${problem.detail} (${status} ${problem.code ?? ""})`);
    this.code = problem.code ?? "";
  }
}

/** The stop switch is on. An approval stays usable, within its lifetime, once that is lifted. */
export class Stopped extends APIError {}

/** There is no approval to use. The message is fit to show a model. */
export class NotApproved extends SecondkeyError {
  constructor(
    readonly review: Review,
    message = review.feedback.message,
  ) {
    super(message);
  }
}

export class Rejected extends NotApproved {}
export class Cancelled extends NotApproved {}
/** Nobody decided in time, or the approval is void. `review.execution.void_reason` says why. */
export class Expired extends NotApproved {}
/** The wait ended before a decision came. */
export class StillPending extends NotApproved {}

/** The approval was used before. `review.execution` says what came of it. */
export class AlreadyClaimed extends NotApproved {
  constructor(review: Review) {
    const { tool, execution } = review;
    super(review, `The call to ${tool} was started before (${execution.state}), so it was not run again.`);
  }
}

/** The server made the approved call, which failed, or has no known outcome yet. */
export class ToolFailed extends Error {
  override name = "ToolFailed";

  constructor(readonly review: Review) {
    const { state, result } = review.execution;
    super(`The server's call to ${review.tool} is on record as ${state}: ${stringify(result)}`);
  }
}

/** A reviewer's edit does not fit the function. */
export class UnusableEdit extends SecondkeyError {}

/** Throw this from an action that cannot tell whether it took effect. A person then checks. */
export class OutcomeUnknown extends Error {
  override name = "OutcomeUnknown";
}

export function throwUnlessApproved(review: Review): Review {
  if (review.state === "approved" && review.execution.state !== "void") return review;
  if (review.state === "pending") throw new StillPending(review);
  if (review.state === "rejected") throw new Rejected(review);
  throw review.state === "cancelled" ? new Cancelled(review) : new Expired(review);
}

export function warn(message: string): void {
  process.emitWarning(message, "SecondkeyWarning");
}
