// Fields have the names that they have in the HTTP API.

export type Arguments = Record<string, unknown>;
export type Status = "succeeded" | "failed" | "unknown";
export type VoidReason = "not_claimed" | "policy_changed" | "tool_changed" | "facts_changed";

/** What a proposal may carry besides its tool and arguments. */
export interface Options {
  instructions?: string;
  reasoning?: string;
  context?: unknown;
  on_behalf_of?: string;
  run_id?: string;
  node_id?: string;
  editable?: boolean;
  edit_schema?: object;
  timeout_seconds?: number;
  idempotency_key?: string;
  checkpoint?: unknown;
  callback_url?: string;
  attachments?: string[];
  transcript?: { role: string; text: string }[];
  /** Stops the wait. It is not sent. */
  signal?: AbortSignal;
}

/** A review as the server last described it. */
export interface Review {
  id: string;
  state: "pending" | "approved" | "rejected" | "expired" | "cancelled";
  tool: string;
  revision: number;
  url: string;
  arguments: Arguments;
  original_arguments: Arguments;
  was_edited: boolean;
  answer: unknown;
  feedback: { code: string; message: string; retryable: boolean; changes: unknown[] };
  execution: {
    state: "unclaimed" | "claimed" | "void" | Status;
    by: "agent" | "server";
    result: unknown;
    claimed_by_you?: boolean;
    void_reason?: VoidReason | null;
  };
  [field: string]: unknown;
}

export function readReview(data: unknown): Review {
  const review = data as Review;
  const texts = [review.id, review.state, review.tool, review.feedback.message, review.execution.state];
  if (texts.some((text) => typeof text !== "string") || typeof review.arguments !== "object") {
    throw new TypeError("This is not a review.");
  }
  return review;
}
