import assert from "node:assert/strict";
import { test } from "node:test";
import { Agent, run, setTracingDisabled } from "@openai/agents-core";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents-core/testing";
import { generateText, stepCountIs, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";
import { gatedTools } from "../src/ai.js";
import { Gate } from "../src/index.js";
import { gatedTool } from "../src/openai-agents.js";
import { FakeSecondkey } from "../src/testing.js";

setTracingDisabled(true);

const schema = z.object({ amount: z.number().max(500) });
const input = '{"amount": 120}';
type Refund = (args: { amount: number }) => unknown;

/** Each runs an agent whose model asks for one refund, and returns what that model hears back. */
const frameworks = {
  async "Vercel AI SDK"(gate: Gate, execute: Refund) {
    const call = { type: "tool-call", toolCallId: "c1", toolName: "refund", input };
    const replies = [[call], [{ type: "text", text: "Done." }]];
    const usage = { inputTokens: {}, outputTokens: {} };
    const model = new MockLanguageModelV3({
      doGenerate: async () =>
        ({ content: replies.shift(), finishReason: { unified: "stop" }, usage, warnings: [] }) as never,
    });
    const tools = gatedTools(gate, { refund: tool({ inputSchema: schema, execute }) });
    await generateText({ model, tools, prompt: "Refund it.", stopWhen: stepCountIs(2) });
    return JSON.stringify(model.doGenerateCalls[1].prompt.at(-1));
  },
  async "OpenAI Agents"(gate: Gate, refund: Refund) {
    const model = new ScriptedModel([
      [functionCall("refund", input, { callId: "c1" })],
      [assistantMessage("Done.")],
    ]);
    const tools = [
      gatedTool(gate, {
        name: "refund",
        description: "",
        parameters: schema,
        execute: ({ amount }) => refund({ amount }),
      }),
    ];
    await run(new Agent({ name: "shop", model, tools }), "Refund it.");
    return JSON.stringify(model.lastCall?.request.input.at(-1));
  },
};

for (const [name, agent] of Object.entries(frameworks)) {
  async function play(fake: FakeSecondkey, { gate = new Gate({ waitSeconds: 0 }), error = "" } = {}) {
    const ran: number[] = [];
    const heard = await fake.run(() =>
      agent(gate, ({ amount }) => {
        ran.push(amount);
        if (error) throw new Error(error);
        return `Refunded ${amount}`;
      }),
    );
    return { ran, heard, outcome: fake.reviews[0]?.execution.state };
  }

  test(`${name}: an approved call runs once, and a replay gets its result`, async () => {
    const fake = new FakeSecondkey().approve("refund");
    const [first, again] = [await play(fake), await play(fake)];
    assert.deepEqual([first.ran, again.ran, again.outcome], [[120], [], "succeeded"]);
    assert.match(first.heard, /"Refunded 120"/);
    assert.match(again.heard, /not run again.*Refunded 120/);
  });

  test(`${name}: an edit runs, and the model hears of it`, async () => {
    const { ran, heard } = await play(new FakeSecondkey().edit("refund", { amount: 60 }));
    assert.deepEqual(ran, [60]);
    assert.match(heard, /amount from 120 to 60.*Refunded 60/);
  });

  test(`${name}: a rejection, a misfit edit and a wait that ends run nothing`, async () => {
    for (const [fake, said] of [
      [new FakeSecondkey().reject("refund", "Too much."), /rejected.*Too much/],
      [new FakeSecondkey().edit("refund", { amount: 900 }), /do not fit/],
      [new FakeSecondkey().hold(), /in time, so it did not run/],
    ] as const) {
      const { ran, heard, outcome } = await play(fake);
      assert.deepEqual([ran, outcome], [[], "void"]);
      assert.match(heard, said);
    }
  });

  test(`${name}: a tool's error is reported, and an unknown outcome is not to be repeated`, async () => {
    assert.equal((await play(new FakeSecondkey().approve(), { error: "No such order." })).outcome, "failed");
    const { heard, outcome } = await play(new FakeSecondkey().approve(), { error: "socket hang up" });
    assert.equal(outcome, "unknown");
    assert.match(heard, /may have taken effect.*Do not repeat it/);
  });

  test(`${name}: an observing gate runs the call and opens no review`, async () => {
    const fake = new FakeSecondkey();
    const { ran } = await play(fake, { gate: new Gate({ observe: true }) });
    assert.deepEqual([ran, fake.reviews, fake.observations[0].arguments], [[120], [], { amount: 120 }]);
  });
}
