// tests/sdk/test_shared_cases.py plays the same file.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { type Arguments, Gate, type Options, OutcomeUnknown, type Review } from "../src/index.js";
import { parse, stringify } from "../src/json.js";

type Reply = "lost" | (Partial<Review> & { status?: number; code?: string; text?: string });
interface Case {
  name: string;
  arguments?: Arguments;
  options?: Options;
  wait?: number;
  retry?: number;
  throws?: string;
  exchanges: { request: string; sent?: Arguments; reply: Reply }[];
  ran: Arguments[];
  returns?: unknown;
  raises?: string;
}

const file = new URL("../../../../tests/sdk/shared_cases.json", import.meta.url);
const shared = parse(readFileSync(file, "utf8")) as { arguments: Arguments; review: Review; cases: Case[] };

const fetchFailed = (code: string) =>
  new TypeError("fetch failed", { cause: Object.assign(new Error(), { code }) });
const timeout = new DOMException("Too slow.", "TimeoutError");
const errors: Record<string, Error> = {
  "a plain error": new Error("No such order."),
  "a 404": Object.assign(new Error("Refused."), { response: { status: 404 } }),
  "a 502": Object.assign(new Error("Refused."), { response: { status: 502 } }),
  "a refused connection": fetchFailed("ECONNREFUSED"),
  "a reset connection": fetchFailed("ECONNRESET"),
  "a timeout": timeout,
  "a wrapped timeout": new Error("The refund broke.", { cause: timeout }),
  OutcomeUnknown: new OutcomeUnknown(),
};

function textOf(reply: Exclude<Reply, "lost">, given: Arguments): string {
  if (reply.status) return reply.text ?? stringify({ detail: "No.", code: reply.code });
  const edited = { was_edited: "arguments" in reply, arguments: given, original_arguments: given };
  const execution = { ...shared.review.execution, ...reply.execution };
  return stringify({ ...shared.review, ...edited, ...reply, execution });
}

for (const each of shared.cases) {
  test(each.name, async (t) => {
    const given = each.arguments ?? shared.arguments;
    const heard: { name: string; body: Arguments }[] = [];
    const server = createServer(async (request, response) => {
      const last = request.url?.split("?")[0].split("/").at(-1) ?? "";
      const reply = each.exchanges[heard.length]?.reply ?? { status: 400, code: "unexpected" };
      const body = parse((await text(request)) || "{}") as Arguments;
      heard.push({ name: { reviews: "propose", r1: "get" }[last] ?? last, body });
      if (reply === "lost") response.destroy();
      else response.writeHead(reply.status ?? 200, { Location: "/elsewhere" }).end(textOf(reply, given));
    }).listen(0, "127.0.0.1");
    t.after(() => server.close());
    await once(server, "listening");
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const gate = new Gate({ url, key: "key", waitSeconds: each.wait ?? 20, retrySeconds: each.retry ?? 20 });
    const ran: Arguments[] = [];
    const thrown = errors[each.throws ?? ""];
    const action = (approved: Arguments) => {
      ran.push(approved);
      if (each.throws) throw thrown;
      return "done";
    };

    const ending = await gate
      .wrap(
        "refund",
        action,
        each.options,
      )(given)
      .then(
        (returns) => ({ returns }),
        (error) => ({ raises: error === thrown ? "its own error" : error.name }),
      );

    assert.deepEqual(ending, each.raises ? { raises: each.raises } : { returns: each.returns });
    assert.deepEqual(ran, each.ran);
    assert.deepEqual(
      heard.map(({ name }) => name),
      each.exchanges.map(({ request }) => request),
    );
    for (const [at, { body }] of heard.entries())
      assert.deepEqual({ ...body, ...each.exchanges[at].sent }, body);
    for (const [field, requests] of [
      ["idempotency_key", /propose/],
      ["claim_id", /claim|outcome/],
    ] as const) {
      const values = new Set(heard.filter(({ name }) => requests.test(name)).map(({ body }) => body[field]));
      assert.ok(values.size <= 1 && !values.has(undefined));
    }
  });
}
