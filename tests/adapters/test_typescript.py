"""The packed TypeScript SDK against a real server. Its other tests are in sdk/typescript/test."""

import re
import shutil
import subprocess

import pytest

from tests.support.site import ROOT

PACKAGE = ROOT / "sdk/typescript"
PAGE = re.findall(r"```ts\n(.*?)```", (ROOT / "docs/typescript.md").read_text(), re.DOTALL)
SHOP = """
import { ScriptedModel, assistantMessage, functionCall } from "@openai/agents-core/testing";
import { Agent, run, setTracingDisabled } from "@openai/agents-core";
import { generateText, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { Gate } from "secondkey-sdk";
import { gatedTools } from "secondkey-sdk/ai";
import { gatedTool } from "secondkey-sdk/openai-agents";
import { z } from "zod";

const [gate, order_id] = [new Gate(), process.argv[2]];
const schema = z.object({ order_id: z.string(), amount: z.number() });
const execute = ({ amount }) => console.log(`Refunded ${amount}`);
const input = JSON.stringify({ order_id, amount: 120 });

await generateText({
  prompt: "Refund it.",
  tools: gatedTools(gate, { refund: tool({ inputSchema: schema, execute }) }),
  model: new MockLanguageModelV3({ doGenerate: {
    content: [{ type: "tool-call", toolCallId: order_id, toolName: "refund", input }],
    finishReason: { unified: "tool-calls" }, usage: { inputTokens: {}, outputTokens: {} }, warnings: [],
  } }),
});

setTracingDisabled(true);
const call = functionCall("refund", input, { callId: order_id });
const model = new ScriptedModel([[call], [assistantMessage("")]]);
const tools = [gatedTool(gate, { name: "refund", description: "", parameters: schema, execute })];
await run(new Agent({ name: "shop", model, tools }), "Refund it.");

await gate.call("refund", { order_id, amount: 120, id: 2n ** 53n + 1n }, ({ id }) => console.log(id));
await new Gate({ observe: true }).call("refund", { order_id, amount: 7 }, execute, { run_id: order_id });
"""
SIGNAL = """
import { Client } from "secondkey-sdk";

const send = () => new Client().sendSignal(process.argv[2], "paid", { sum: 2n ** 53n + 1n });
console.log((await send()).name, await send().catch((error) => error.code));
"""


def output_of(*words, cwd):
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True, cwd=cwd).stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The example, with the tarball installed as the manual says."""
    folder = tmp_path_factory.mktemp("typescript") / "example"
    shutil.copytree(
        ROOT / "examples/typescript", folder, ignore=shutil.ignore_patterns("node_modules", "dist")
    )
    tarball = output_of("npm", "pack", "--silent", PACKAGE, cwd=folder).strip()
    output_of("npm", "install", "--no-save", "--no-audit", "--prefer-offline", f"./{tarball}", cwd=folder)
    for name in ("ai", "zod", "@openai"):
        (folder / "node_modules" / name).symlink_to(PACKAGE / "node_modules" / name)
    return folder


def test_the_packed_sdk_runs_the_example_the_manual_and_both_adapters(project, desk, later, order):
    """One test, so that the tarball is installed once however the tests are spread."""
    (project / "page.mjs").write_text(PAGE[0].replace(": { order_id: string; amount: number }", ""))
    for command in (["npm", "start"], ["node", "page.mjs"]):
        printed = later(output_of, *command, cwd=project)
        desk.approve(amount=60)
        assert "Refunded 60 on A-1042" in printed.result()

    (project / "shop.mjs").write_text(SHOP)
    printed = later(output_of, "node", "shop.mjs", order, cwd=project)
    for edit in ({"amount": 61}, {"amount": 62}, {"id": 2**53 + 3}):
        review = desk.next()
        misfit = desk.rita.approve(review, arguments=review["arguments"] | {"amount": "a lot"})
        assert misfit.expect(400)["errors"][0]["path"] == "arguments.amount"
        desk.approve(review, **edit)

    assert printed.result().splitlines() == ["Refunded 61", "Refunded 62", f"{2**53 + 3}n", "Refunded 7"]
    assert desk.outcomes() == ["succeeded"] * 5
    [observed] = desk.agent.read(f"observations?run_id={order}")["results"]
    assert observed["arguments"] == {"order_id": order, "amount": 7}

    step = {"id": "bank", "type": "wait", "signal": "paid", "senders": {"agents": ["support-bot"]}}
    desk.site["ada"].post("workflows", name=order, definition={"steps": [step]}).expect(201)
    run = desk.agent.start(order)
    (project / "signal.mjs").write_text(SIGNAL)
    assert later(output_of, "node", "signal.mjs", run["id"], cwd=project).result() == "paid run_ended\n"
    assert desk.agent.run(run)["output"] == {"data": {"sum": 2**53 + 1}}


@pytest.mark.parametrize(("ending", "outcome"), [("success", "succeeded"), ("fault", "unknown")])
def test_the_requests_of_the_n8n_guide_run_an_edited_call_once(desk, later, order, ending, outcome):
    command = ["node", "tests/adapters/n8n_guide.mjs", "docs/n8n.md", order, ending]
    printed = later(output_of, *command, cwd=ROOT)

    desk.approve(amount=60)

    assert printed.result() == "Refunded 60\n"
    assert output_of(*command, cwd=ROOT) == "Claim: 409\n"
    assert desk.outcomes() == [outcome]
