import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import {
  AlreadyClaimed,
  Client,
  Expired,
  Gate,
  LosslessNumber,
  Rejected,
  UnusableEdit,
} from "../src/index.js";
import { FakeSecondkey, Unscripted } from "../src/testing.js";

const gate = new Gate();
const echo = gate.wrap("echo", (args: object) => args);

test("what the caller changes while waiting does not run", async () => {
  const args = { to: ["a"], at: new Date(0) };
  const ran = await new FakeSecondkey().approve().run(() => {
    const call = echo(args);
    args.to.push("b");
    args.at.setTime(5);
    return call;
  });
  assert.deepEqual(ran, { to: ["a"], at: new Date(0) });
});

test("an edit comes back in the caller's types", async () => {
  const fake = new FakeSecondkey().edit("echo", { at: new Date(9), ids: [2, 3] });
  assert.deepEqual(await fake.run(() => echo({ at: new Date(0), ids: [1n] })), {
    at: new Date(9),
    ids: [2n, 3n],
  });
});

test("an edit that a number would round, or that is no date, is withdrawn", async () => {
  for (const edit of [
    { n: 2n ** 53n + 1n },
    { n: new LosslessNumber("0.10000000000000000001") },
    { at: "soon" },
  ]) {
    const fake = new FakeSecondkey().edit("echo", edit);
    await assert.rejects(
      fake.run(() => echo({ n: 1, at: new Date(0) })),
      UnusableEdit,
    );
    assert.equal(fake.reviews[0].state, "cancelled");
  }
});

test("what a reviewer could not be shown is refused by name", async () => {
  for (const odd of [
    Number.NaN,
    new Map(),
    () => {},
    [undefined],
    new Date("x"),
    JSON.parse('{"__proto__": {}}'),
  ]) {
    await assert.rejects(
      new FakeSecondkey().run(() => echo({ odd })),
      /TypeError: .*arguments\.odd/,
    );
  }
});

test("later parameters and this are passed on unseen, and using adds options", async () => {
  const shop = {
    name: "shop",
    pay: gate.wrap("pay", function (this: { name: string }, _: object, secret: string) {
      return this.name + secret;
    }),
  };
  const fake = new FakeSecondkey().approve("pay");
  assert.equal(await fake.run(() => gate.using({ run_id: "7" }, () => shop.pay({}, "!"))), "shop!");
  assert.deepEqual([fake.reviews[0].arguments, fake.reviews[0].run_id], [{}, "7"]);
});

test("two calls with one key run once", async () => {
  let runs = 0;
  const once = gate.wrap("once", () => runs++, { idempotency_key: "k" });
  await new FakeSecondkey().approve().run(async () => {
    await Promise.allSettled([once({}), once({})]);
    await assert.rejects(once({}), AlreadyClaimed);
  });
  assert.equal(runs, 1);
});

test("an abort withdraws the review", async () => {
  const [fake, stop] = [new FakeSecondkey().hold(), new AbortController()];
  const options = { signal: stop.signal, onReview: () => stop.abort() };
  await assert.rejects(
    fake.run(() => gate.using(options, () => echo({}))),
    { name: "AbortError" },
  );
  assert.equal(fake.reviews[0].state, "cancelled");
});

test("a result with a circle still has its outcome on record", async () => {
  const circle: object[] = [];
  circle.push(circle);
  const fake = new FakeSecondkey().approve();
  assert.equal(await fake.run(() => gate.call("echo", {}, () => circle)), circle);
  assert.equal(fake.reviews[0].execution.state, "succeeded");
});

test("the fake plays its script and complains of any difference", async () => {
  await new FakeSecondkey()
    .reject()
    .expire()
    .void()
    .answer("Yes")
    .run(async () => {
      for (const error of [Rejected, Expired, Expired]) await assert.rejects(echo({}), error);
      assert.equal(await new Client().ask("Now?"), "Yes");
    });
  await assert.rejects(
    new FakeSecondkey().run(() => echo({}).catch(() => {})),
    Unscripted,
  );
  await assert.rejects(
    new FakeSecondkey().approve().run(() => {}),
    Unscripted,
  );
});

test("only true turns observing on, and a stub still asks", async () => {
  assert.throws(() => new Gate({ observe: "false" as never }), TypeError);
  const [fake, observing] = [new FakeSecondkey().reject("send"), new Gate({ observe: true })];
  await fake.run(async () => {
    for (const n of [1, 2]) await observing.call("echo", { n, odd: new Map() }, () => {});
    await assert.rejects(observing.stub("send")({}), Rejected);
  });
  assert.deepEqual(
    fake.observations.map((each) => each.arguments),
    [1, 2].map((n) => ({ n, odd: "<Map>" })),
  );
});

test("an argument that poses as a number spoils no batch", async () => {
  const [fake, observing] = [new FakeSecondkey(), new Gate({ observe: true })];
  await fake.run(() => observing.call("echo", { odd: { isLosslessNumber: true, n: 1 } }, () => {}));
  assert.deepEqual(
    [fake.observations[0].arguments, observing.dropped],
    [{ odd: { isLosslessNumber: true, n: 1 } }, 0],
  );
});

test("observed calls run through an outage, and their reports are bounded, batched and counted", async () => {
  const batches: number[] = [];
  let isUp = false;
  const fetch = async (_: string, init: RequestInit) => {
    if (!isUp) throw new TypeError("fetch failed");
    const { length } = JSON.parse(init.body as string).calls;
    if (length > 100) return Response.json({ code: "body_too_large" }, { status: 413 });
    batches.push(length);
    return Response.json({ refused: [], server_tools: [] });
  };
  const observing = new Gate({ observe: true, key: "key", fetch });
  for (let n = 0; n < 10_003; n++) assert.equal(await observing.call("echo", { n }, (args) => args.n), n);
  assert.equal(await observing.flush(), false);
  isUp = true;
  assert.equal(await observing.flush(), true);
  assert.deepEqual([observing.dropped, batches], [3, Array(100).fill(100)]);
});

test("a process ends in spite of an outage, and says what it dropped", async () => {
  const program = `import { Gate } from "${new URL("../src/index.js", import.meta.url)}";
    await new Gate({ observe: true, key: "key", fetch: () => Promise.reject(new Error()) }).call("a", {}, () => {});`;
  const { stderr } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program]);
  assert.match(stderr, /dropped: 1\. The process ended/);
});
