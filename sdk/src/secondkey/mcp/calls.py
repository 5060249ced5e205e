"""One tool call, from its review to its outcome. It outlives the requests that ask for it.

It moves only while a request waits for it, so that a tool cannot run after the client has given up.
"""

import asyncio
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from secondkey import adapting, flows, protocol
from secondkey.adapting import Case, Ruling
from secondkey.errors import APIError, SecondkeyError, Unavailable
from secondkey.mcp import messages, outcomes
from secondkey.mcp.messages import Message
from secondkey.mcp.session import Session
from secondkey.protocol import logger
from secondkey.review import Options, Review

MAX_ROUNDS = 20


@dataclass(frozen=True, eq=False)
class Attendant:
    """A request from the client that waits for a call."""

    request: Message
    until: float  # When it is told to call again.


class Call:
    def __init__(self, session: Session, key: str, params: Message, *, others: Collection["Call"]) -> None:
        self.session, self.key, self.others = session, key, others
        self.number = next(session.numbers)
        self.name: str = params["name"]
        self.arguments: Message = params.get("arguments") or {}
        self.attendant: Attendant | None = None
        self.waiting_on: Review | None = None
        self.review_id = ""
        self.is_upstream = False  # The tool is running, and the hold does not limit that.
        self.has_begun = False  # The tool has sent progress or a question, or Secondkey runs it.
        self.sent_at = 0.0  # When the request that the MCP server has yet to answer was sent.
        self.questions: list[asyncio.Task[None]] = []  # Those that it asked during that request.
        self.trouble = ""
        self.interim: Message | None = None  # The server's request for input, on its way to the client.
        self.changed = asyncio.Event()
        self._attended = asyncio.Event()
        self.task = asyncio.create_task(self._reply())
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

    async def _reply(self) -> Message:
        """The `result` or the `error` for the client."""
        await self.session.learn_tool(self.name, (await self.attended()).request)
        try:
            if self.session.is_ask_human(self.name):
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
                else {"isError": "outputSchema" in self.session.tools.get(self.name, {})}
            )
        return reply

    async def _ruling(self) -> Ruling:
        options: Options = {"edit_schema": self.session.tools.get(self.name, {}).get("inputSchema", {})}
        tool = self.session.settings.prefix + self.name
        case: Case = await self._left_open(tool) or await self._with_retries(
            lambda: adapting.propose(tool, self.arguments, self._options() | options)
        )
        if isinstance(case, Review):
            self.review_id = case.id
            case = await self.decided(case)
            self.has_begun = case.state == "approved" and case.execution.by == "server"
        while True:
            try:
                return await self._with_retries(lambda: adapting.rule(case))
            except APIError as error:
                if error.code not in ("run_held", "stopped"):
                    raise
                self.trouble = str(error)
                await asyncio.sleep(1)

    async def _left_open(self, tool: str) -> Review | None:
        """A review that an earlier process left open, since some clients start a new one for each call."""
        found = await self._with_retries(lambda: flows.listed(tool=tool, execution="unclaimed"))
        taken = {call.review_id for call in self.others}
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
                review = await self.session.client.wait(review, left)
            except Unavailable:
                await asyncio.sleep(0.2)
        self.waiting_on = None
        return review

    async def _with_retries(self, flow: Any) -> Any:
        while True:
            await self.attended()
            try:
                result = await self.session.client.run(flow())
            except Unavailable as error:
                self.trouble = str(error)
            else:
                self.trouble = ""
                return result

    def _options(self) -> Options:
        # The key is this call's own, so that trying again after a lost reply finds the same review.
        own: Options = {"idempotency_key": f"{self.key}:{self.session.run_id}:{self.number}"}
        return own | self.session.options

    async def _ask_human(self) -> Message:
        question = self.arguments.get("question")
        if not (isinstance(question, str) and question.strip()):
            return messages.text_result('Give your question as text, in "question".')
        review = await self._left_open("question") or await self._with_retries(
            lambda: flows.send(protocol.ask(question, None, self._options()))
        )
        self.review_id = review.id
        review = await self.decided(review)
        return messages.text_result(review.feedback.message, is_error=review.state != "approved")

    async def elicit(self, params: Message) -> Message:
        """Have reviewers answer the tool's question. The tool gets the answer only while a request waits."""
        was_upstream, self.is_upstream, self.has_begun = self.is_upstream, False, True
        try:
            request = self.session.question(params)
            review = await self._with_retries(lambda: flows.send(request))
            try:
                review = await self.decided(review)
            except asyncio.CancelledError:
                await self.session.client.run(
                    flows.withdraw(review, "The tool no longer waits for an answer.")
                )
                raise
            await self.attended()
        except APIError as error:
            return cancelled_form(error)
        finally:
            self.is_upstream, self.waiting_on = was_upstream, None
        return elicit_result(review)

    async def _run(self, ruling: Ruling) -> Message:
        assert ruling.review
        claim, task_id = (ruling.review, ruling.claim_id), None
        outcome: outcomes.Outcome = ("failed", {"error": "The client gave up first, so it did not run."})
        try:
            # The claim may have taken a while. If the request has gone, the claim waits for its repeat.
            params = messages.params_of((await self.attended()).request) | {
                "arguments": ruling.review.data["arguments"]
            }
            outcome = ("unknown", {"error": "The call was cancelled, or the MCP server went away."})
            reply = await self._converse(params)
            task_id, outcome = outcomes.task_in(reply), outcomes.of_reply(reply, has_begun=self.has_begun)
        finally:
            if task_id:
                self.session.claims_by_task[task_id] = claim
            else:
                await self.session.report(claim, outcome)
        if ruling.message and isinstance(messages.object_in(reply, "result").get("content"), list):
            reply["result"]["content"].append({"type": "text", "text": ruling.message})
        return reply

    async def _converse(self, params: Message) -> Message:
        """A stateless server asks for input by ending the request. Its repeats run on the one claim."""
        for _ in range(MAX_ROUNDS):
            self.is_upstream = True
            reply = await self._call_upstream(params)
            result = messages.object_in(reply, "result")
            if result.get("resultType") != "input_required":
                return reply
            self.is_upstream, self.has_begun = False, True
            first = {
                key: value for key, value in params.items() if key not in ("inputResponses", "requestState")
            }
            asked = result.get("inputRequests") or {}
            if asked and all(map(self.session.is_for_reviewers, asked.values())):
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

    async def _call_upstream(self, params: Message) -> Message:
        self.sent_at = time.monotonic()
        try:
            return await self.session.request("tools/call", params)
        finally:
            self.sent_at = 0
            while self.questions:
                self.questions.pop().cancel()


def elicit_result(review: Review) -> Message:
    if review.state == "approved":
        return {"action": "accept", "content": review.data["answer"]}
    return {"action": "decline" if review.state == "rejected" else "cancel"}


def cancelled_form(error: Exception) -> Message:
    logger.warning("The MCP server's form is cancelled, since reviewers could not be asked: %s", error)
    return {"action": "cancel"}
