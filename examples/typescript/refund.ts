// A refund behind approval, with nothing but fetch. Set SECONDKEY_URL and SECONDKEY_KEY, then: npm ci && npm start
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

interface Review<Arguments> {
  id: string;
  url: string;
  state: "pending" | "approved" | "rejected" | "expired" | "cancelled";
  arguments: Arguments;
  feedback: { message: string };
  execution: { claimed_by_you?: boolean };
}

class NotApproved extends Error {}

// Each request here is safe to repeat, so an outage only delays it. Anything but a success throws.
async function api<Arguments>(path: string, body?: object): Promise<Review<Arguments>> {
  for (let attempt = 1; ; attempt++) {
    const reply = await fetch(`${process.env.SECONDKEY_URL ?? "http://127.0.0.1:8000"}/api/v1${path}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${process.env.SECONDKEY_KEY}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(45_000),
    }).catch(() => undefined);
    if (reply?.ok) return reply.json();
    if (reply && reply.status < 500 && !reply.headers.has("Retry-After")) throw new Error((await reply.json()).detail);
    if (attempt === 120) throw new Error("Secondkey is not answering.");
    await sleep(1000);
  }
}

async function withApproval<Arguments, Result>(
  tool: string,
  proposed: Arguments,
  action: (approved: Arguments) => Promise<Result>,
): Promise<Result> {
  let review = await api<Arguments>("/reviews", { tool, arguments: proposed, idempotency_key: randomUUID() });
  if (review.state === "pending") console.log(`Waiting for a person at ${review.url}`);
  while (review.state === "pending") review = await api(`/reviews/${review.id}?wait=30`);
  if (review.state !== "approved") throw new NotApproved(review.feedback.message);

  const claim_id = randomUUID(); // Never store this: a restarted process could then run the action again.
  review = await api(`/reviews/${review.id}/claim`, { claim_id });
  if (review.execution.claimed_by_you !== true) throw new NotApproved("Someone else holds the claim.");

  // A report that is lost must not look like an action that failed.
  const report = (status: string, result: unknown) =>
    api(`/reviews/${review.id}/outcome`, { claim_id, status, result }).catch(console.error);
  try {
    const result = await action(review.arguments); // These may have been edited.
    await report("succeeded", result);
    return result;
  } catch (error) {
    await report("unknown", { error: String(error) }); // Say "failed" only if you know that nothing happened.
    throw error;
  }
}

try {
  await withApproval("refund", { order_id: process.argv[2] ?? "A-1042", amount: 120 }, async ({ order_id, amount }) => {
    console.log(`Refunded ${amount} on ${order_id}`);
    return { refunded: amount };
  });
} catch (error) {
  if (!(error instanceof NotApproved)) throw error;
  console.log(error.message);
}
