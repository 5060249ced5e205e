"""One tool call, from its review to its outcome. It outlives the requests that ask for it.

It moves only while a request is attending: that is what keeps a tool from running after the client gave up.
"""

import asyncio
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from secondkey import adapting, flows, protocol
from secondkey.adapting import Case, Ruling
from secondkey.errors import APIError, SecondkeyError, Unavailable
from secondkey.mcp import messages
from secondkey.mcp.messages import Message
from secondkey.review import Options, Review, Status

if TYPE_CHECKING:
    from secondkey.mcp.proxy import Proxy

MAX_ROUNDS = 20
MAX_RESULT_CHARS = 20_000


@dataclass(frozen=True, eq=False)
class Attendant:
    request: Message
    until: float  # When it is told to call again.


class Call:
    def __init__(self, proxy: "Proxy", key: str, params: Message) -> None:
        self.proxy, self.key = proxy, key
        self.name: str = params["name"]
        self.arguments: Message = params.get("arguments") or {}
        self.attendant: Attendant | None = None
        self.waiting_on: Review | None = None
        self.review_id = ""
        self.is_upstream = False  # The tool has it, and the time that it takes is its own.
        self.trouble = ""
        self.interim: Message | None = None  # The server's request for input, on its way to the client.
        self.changed = asyncio.Event()
        self._attended = asyncio.Event()
        self.task = asyncio.create_task(self._conclude())
        self.task.add_done_callback(lambda _: self.changed.set())

    def attend(self, attendant: Attendant | None) -> None:
        self.attendant = attendant
        self._attended.set()
        self.changed.set()

    async def attended(self) -> Attendant:
        while not (self.attendant and time.monotonic() < self.attendant.until):
            self._attended.clear()
            await self._attended.wait()
        return self.attendant

    async def _conclude(self) -> Message:
        """The `result` or the `error` for the client."""
        await self.proxy.learn_tool(self, (await self.attended()).request)
        try:
            if self.proxy.is_ask_human(self.name):
                return await self._ask_human()
            ruling = await self._ruling()
        except SecondkeyError as error:
            return messages.text_result(f"The call to {self.name} did not run. {error}")
        if ruling.claim_id:
            return await self._run(ruling)
        reply = messages.text_result(ruling.message, is_error=not ruling.has_result)
        if ruling.review and ruling.has_result:
            result = ruling.review.data["execution"]["result"]
            fits = ruling.review.execution.by == "server" and isinstance(result, dict)
            reply["result"] |= (
                {"structuredContent": result}
                if fits
                else {"isError": "outputSchema" in self.proxy.tools.get(self.name, {})}
            )
        return reply

    async def _ruling(self) -> Ruling:
        options: Options = {"edit_schema": self.proxy.tools.get(self.name, {}).get("inputSchema", {})}
        tool = self.proxy.settings.prefix + self.name
        case: Case = await self._left_open(tool) or await self._persist(
            lambda: adapting.propose(tool, self.arguments, self._options() | options)
        )
        if isinstance(case, Review):
            self.review_id = case.id
            case = await self.decided(case)
        while True:
            try:
                return await self._persist(lambda: adapting.rule(case))
            except APIError as error:
                if error.code not in ("run_held", "stopped"):
                    raise
                self.trouble = str(error)
                await asyncio.sleep(1)

    async def _left_open(self, tool: str) -> Review | None:
        """By an earlier process, since some clients start a new one for each call."""
        found = await self._persist(lambda: flows.listed(tool=tool, execution="unclaimed"))
        taken = {call.review_id for call in self.proxy.calls}
        for review in found:
            is_open = review.state == "pending" or (
                review.data["kind"] == "action" and review.execution.by == "agent"
            )
            if (
                is_open
                and review.id not in taken
                and (review.data["idempotency_key"] or "").startswith(self.key)
            ):
                return review
        return None

    async def decided(self, review: Review) -> Review:
        while review.state == "pending":
            self.waiting_on = review
            self.changed.set()
            left = (await self.attended()).until - time.monotonic()
            try:
                review = await self.proxy.client.wait(review, left)
            except Unavailable:
                await asyncio.sleep(0.2)
        self.waiting_on = None
        return review

    async def _persist(self, flow: Any) -> Any:
        while True:
            await self.attended()
            try:
                result = await self.proxy.client.run(flow())
            except Unavailable as error:
                self.trouble = str(error)
            else:
                self.trouble = ""
                return result

    def _options(self) -> Options:
        # The key is this call's own, so that trying again after a lost reply finds the same review.
        own: Options = {"idempotency_key": f"{self.key}:{self.proxy.run_id}:{self.proxy.number_of(self)}"}
        return own | {"run_id": self.proxy.run_id, "context": {"MCP server": self.proxy.upstream.name}}

    async def _ask_human(self) -> Message:
        question = self.arguments.get("question")
        if not (isinstance(question, str) and question.strip()):
            return messages.text_result('Give your question as text, in "question".')
        review = await self._left_open("question") or await self._persist(
            lambda: flows.send(protocol.ask(question, None, self._options()))
        )
        self.review_id = review.id
        review = await self.decided(review)
        return messages.text_result(review.feedback.message, is_error=review.state != "approved")

    async def elicit(self, params: Message) -> Message:
        """A question of the tool's, which reviewers answer. That goes in only while a request attends."""
        was_upstream, self.is_upstream = self.is_upstream, False
        try:
            request = self.proxy.question(params)
            review = await self._persist(lambda: flows.send(request))
            try:
                review = await self.decided(review)
            except asyncio.CancelledError:
                await self.proxy.client.run(flows.withdraw(review, "The tool no longer waits for an answer."))
                raise
            await self.attended()
        except APIError:
            return {"action": "cancel"}
        finally:
            self.is_upstream, self.waiting_on = was_upstream, None
        return elicit_result(review)

    async def _run(self, ruling: Ruling) -> Message:
        assert ruling.review
        outcome: tuple[Status, Any] = ("failed", {"error": "The client gave up first, so it did not run."})
        try:
            # The claim may have taken a while. If the request has gone, the claim waits for its repeat.
            params = messages.params_of((await self.attended()).request) | {
                "arguments": ruling.review.data["arguments"]
            }
            outcome = ("unknown", {"error": "The call was cancelled, or the MCP server went away."})
            reply = await self._converse(params)
            outcome = _outcome(reply)
        finally:
            await self.proxy.report(flows.report_or_log(ruling.review, ruling.claim_id, *outcome))
        if ruling.message and isinstance(reply.get("result", {}).get("content"), list):
            reply["result"]["content"].append({"type": "text", "text": ruling.message})
        return reply

    async def _converse(self, params: Message) -> Message:
        """A stateless server asks for input by ending the request. Its repeats run on the one claim."""
        for _ in range(MAX_ROUNDS):
            self.is_upstream = True
            reply = await self.proxy.call_upstream(self, params)
            result = reply.get("result", {})
            if result.get("resultType") != "input_required":
                return reply
            self.is_upstream = False
            first = {
                key: value for key, value in params.items() if key not in ("inputResponses", "requestState")
            }
            asked = result.get("inputRequests") or {}
            if asked and all(map(self.proxy.is_for_reviewers, asked.values())):
                answers = {key: await self.elicit(each["params"]) for key, each in asked.items()}
                params = (
                    first
                    | {"inputResponses": answers}
                    | {key: result[key] for key in ["requestState"] if key in result}
                )
            else:
                self.interim = reply
                self.changed.set()
                while self.interim:
                    self._attended.clear()
                    await self._attended.wait()
                params = messages.params_of((await self.attended()).request) | {
                    "arguments": params["arguments"]
                }
        return messages.error(None, messages.INTERNAL_ERROR, f"The tool asked for input {MAX_ROUNDS} times.")


def elicit_result(review: Review) -> Message:
    if review.state == "approved":
        return {"action": "accept", "content": review.data["answer"]}
    return {"action": "decline" if review.state == "rejected" else "cancel"}


def _outcome(reply: Message) -> tuple[Status, Any]:
    if "error" in reply:
        return "failed" if reply["error"].get("code") in messages.NOT_BEGUN else "unknown", reply["error"]
    result = reply.get("result", {})
    texts = [block.get("text", f"({block.get('type')})") for block in result.get("content") or []]
    return "failed" if result.get("isError") else "succeeded", "\n".join(texts)[:MAX_RESULT_CHARS]
