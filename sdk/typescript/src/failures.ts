// Whether an action's error says that it did not happen, or leaves that open.
import { inspect } from "node:util";

// By name and code, so that undici, axios, got and the like need no import.
const LOST_REPLY =
  /OutcomeUnknown|Timeout|TIMEDOUT|Abort|Cancel|ECONNRESET|EPIPE|SOCKET|PREMATURE_CLOSE|HTTPParser|HPE_/i;
const LOST_REPLY_TEXT =
  /time(d ?|-)?out|deadline.exceeded|hang up|connection (was )?(reset|closed|lost|terminated)/i;
const CONNECTION = /ConnectionError|NetworkError|ERR_NETWORK|fetch failed|terminated/;
const NEVER_SENT = /ECONNREFUSED|ENOTFOUND|EAI_AGAIN/;

type Link = Record<string, unknown>;

export function hidesOutcome(error: unknown): boolean {
  const links = [...chain(error, new Set())];
  const names = links.map((link) => `${link.constructor?.name} ${link.name} ${link.code}`).join(" ");
  const texts = typeof error === "string" ? error : links.map((link) => link.message).join("\n");
  const statuses = links
    .flatMap((link) => [link, link.response, link.$metadata] as (Link | undefined)[])
    .flatMap((reply) => [reply?.status, reply?.statusCode, reply?.httpStatusCode]);
  return (
    LOST_REPLY.test(names) ||
    LOST_REPLY_TEXT.test(texts) ||
    statuses.some((status) => typeof status === "number" && status >= 500 && status < 600) ||
    (CONNECTION.test(`${names} ${texts}`) && !NEVER_SENT.test(names))
  );
}

export function describe(error: unknown): string {
  return error instanceof Error ? `${error.name}: ${error.message}` : inspect(error);
}

function* chain(error: unknown, seen: Set<unknown>): Generator<Link> {
  if (typeof error !== "object" || error === null || seen.has(error)) return;
  seen.add(error);
  const link = error as Link;
  yield link;
  for (const next of [link.cause, link.detail, link.errors].flat()) yield* chain(next, seen);
}
