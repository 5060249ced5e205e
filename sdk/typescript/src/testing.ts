// A stand-in for the server, for tests of an agent.
import { randomUUID } from "node:crypto";
import { type Fetch, standIn } from "./connection.js";
import { SecondkeyError } from "./errors.js";
import { parse, same, stringify, toJson } from "./json.js";
import type { Arguments, Review, Status, VoidReason } from "./review.js";

type Move = (review: Review) => void;

/** The code under test asked for something that the script has no decision for, or the reverse. */
export class Unscripted extends SecondkeyError {}

/**
 * Inside `run`, every gate, client and adapter of this process talks to it, and needs no URL or key.
 * Each scripted decision is used once, on the next review of its tool. "*" is any tool.
 */
export class FakeSecondkey {
  /** All that was proposed, oldest first, as it stands now. */
  readonly reviews: Review[] = [];
  /** What observing gates have reported. */
  readonly observations: { tool: string; arguments: Arguments }[] = [];
  readonly #script: { tool: string; move: Move }[] = [];
  readonly #claims = new Map<string, unknown>();
  #unscripted?: Unscripted;

  /** Throws if a call had no decision, even where a framework caught that, or if a decision went unused. */
  async run<T>(work: () => T): Promise<Awaited<T>> {
    const outer = standIn.fetch;
    standIn.fetch = this.#fetch;
    try {
      const result = await work();
      if (this.#unscripted) throw this.#unscripted;
      const unused = this.#script.map((each) => each.tool).join(", ");
      if (unused) throw new Unscripted(`A decision was scripted for ${unused}, but nothing asked for it.`);
      return result;
    } finally {
      await new Promise((resolve) => setTimeout(resolve)); // For reports that are on their way here.
      standIn.fetch = outer;
    }
  }

  approve(tool = "*"): this {
    return this.#decide(tool, (review) =>
      settle(review, "approved", `A person approved the call to ${review.tool}.`),
    );
  }

  /** Approves, with these arguments changed. */
  edit(tool: string, changed: Arguments): this {
    return this.#decide(tool, (review) => {
      const edit = toJson(changed, "changes") as Arguments;
      const changes = Object.entries(edit).map(([path, to]) => ({ path, from: review.arguments[path], to }));
      const listed = changes.map(
        ({ path, from, to }) => `${path} from ${stringify(from)} to ${stringify(to)}`,
      );
      settle(
        review,
        "approved",
        `A person changed the call to ${review.tool} before approving it: ${listed.join("; ")}.`,
      );
      Object.assign(review, { arguments: { ...review.arguments, ...edit }, was_edited: true });
      Object.assign(review.feedback, { code: "edited", changes });
    });
  }

  reject(tool = "*", reason = ""): this {
    return this.#decide(tool, (review) => {
      const said = `A person rejected the call to ${review.tool}, so it did not run. Do not repeat it unchanged.`;
      settle(review, "rejected", reason ? `${said} Reason: ${reason}` : said);
    });
  }

  expire(tool = "*"): this {
    return this.#decide(tool, (review) => {
      const said = `Nobody decided on the call to ${review.tool} in time, so it did not run. You may ask again.`;
      settle(review, "expired", said);
    });
  }

  /** Approves, and voids the approval before it is claimed. */
  void(tool = "*", reason: VoidReason = "not_claimed"): this {
    return this.#decide(tool, (review) => {
      const said = `The approval of the call to ${review.tool} no longer holds, so it did not run. You may ask again.`;
      settle(review, "approved", said);
      Object.assign(review.feedback, { code: "void", retryable: true });
      Object.assign(review.execution, { state: "void", void_reason: reason });
    });
  }

  answer(answer: unknown): this {
    return this.#decide("question", (review) => {
      settle(review, "approved", `A person answered: ${stringify(answer)}`);
      review.feedback.code = "answered";
      review.answer = answer;
    });
  }

  /** Leaves the review pending. */
  hold(tool = "*"): this {
    return this.#decide(tool, () => {});
  }

  #decide(tool: string, move: Move): this {
    this.#script.push({ tool, move });
    return this;
  }

  readonly #fetch: Fetch = async (url, init) => {
    const body = parse((init.body as string | undefined) ?? "{}") as Arguments;
    const [kind, id, action] = new URL(url).pathname.split("/api/v1/")[1].split("/");
    if (kind === "observations") {
      this.observations.push(...(body.calls as typeof this.observations));
      return reply({ refused: [], server_tools: [] });
    }
    if (!id) return this.#propose(body);
    const review = this.reviews.find((each) => each.id === id);
    if (!review) return refusal("not_found", 404);
    if (action === "claim") return this.#claim(review, body.claim_id);
    if (action === "outcome") {
      if (this.#claims.get(id) !== body.claim_id) return refusal("not_your_claim");
      Object.assign(review.execution, { state: body.status as Status, result: body.result });
    } else if (action === "cancel") {
      if (review.execution.state !== "unclaimed") return refusal("not_pending");
      settle(
        review,
        "cancelled",
        `The review of the call to ${review.tool} was cancelled, so it did not run.`,
      );
    }
    return reply(review);
  };

  #propose(body: Arguments): Response {
    const tool = (body.tool ?? "question") as string;
    const args = (body.arguments ?? {}) as Arguments;
    const earlier = this.reviews.find((each) => each.idempotency_key === body.idempotency_key);
    if (earlier) {
      const isSame = earlier.tool === tool && same(earlier.original_arguments, args);
      return isSame ? reply(earlier) : refusal("idempotency_key_reused");
    }
    const at = this.#script.findIndex((each) => each.tool === "*" || each.tool === tool);
    if (at < 0) {
      this.#unscripted = new Unscripted(`No decision is scripted for ${tool} with ${stringify(args)}.`);
      throw this.#unscripted;
    }
    const id = randomUUID();
    const message = `A person has yet to decide on the call to ${tool}. It has not run.`;
    const review: Review = {
      ...body,
      id,
      tool,
      state: "pending",
      revision: 1,
      url: `https://secondkey.invalid/reviews/${id}`,
      arguments: args,
      original_arguments: args,
      was_edited: false,
      answer: null,
      feedback: { code: "pending", message, retryable: false, changes: [] },
      execution: { state: "unclaimed", by: "agent", result: null, void_reason: null },
    };
    this.reviews.push(review);
    this.#script.splice(at, 1)[0].move(review);
    return reply(review);
  }

  #claim(review: Review, claimId: unknown): Response {
    const { execution } = review;
    if (review.state !== "approved") return refusal("not_approved");
    if (execution.state === "void") return refusal("approval_void");
    const isRepeat = execution.state === "claimed" && this.#claims.get(review.id) === claimId;
    if (execution.state !== "unclaimed" && !isRepeat) return refusal("already_claimed");
    this.#claims.set(review.id, claimId);
    execution.state = "claimed";
    return reply({ ...review, execution: { ...execution, claimed_by_you: true } });
  }
}

function settle(review: Review, state: Review["state"], message: string): void {
  review.state = state;
  review.revision++;
  review.feedback = { code: state, message, retryable: state === "expired", changes: [] };
  if (state !== "approved") review.execution.state = "void";
}

function reply(data: unknown, status = 200): Response {
  return new Response(stringify(data), { status });
}

function refusal(code: string, status = 409): Response {
  return reply({ code, detail: "The fake refused the request." }, status);
}
