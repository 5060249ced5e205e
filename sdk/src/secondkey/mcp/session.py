"""What all the calls through one proxy share: the MCP server, its tools, and the client for Secondkey."""

import asyncio
import itertools
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from secondkey import flows, protocol
from secondkey.async_client import AsyncClient
from secondkey.mcp import forms, messages
from secondkey.mcp.http import Http
from secondkey.mcp.messages import Message
from secondkey.mcp.outcomes import Outcome
from secondkey.mcp.upstreams import Upstream
from secondkey.observing import Observer
from secondkey.review import Options, Review

REPORT_SECONDS = 0.5
OWN_ID = "secondkey-"

Claim = tuple[Review, str]  # With its claim_id.


@dataclass(frozen=True)
class Settings:
    hold: float | None = None
    prefix: str = ""
    ask_human: bool = True
    elicit: bool = False
    observe: bool = False
    on_behalf_of: str = ""


class Session:
    def __init__(self, upstream: Upstream, client: AsyncClient, settings: Settings) -> None:
        self.upstream, self.client, self.settings = upstream, client, settings
        self.run_id = f"mcp-{protocol.new_id()[:12]}"
        self.observer = Observer()
        self.numbers = itertools.count(1)
        self.tools: dict[str, Message] = {}
        self.claims_by_task: dict[str, Claim] = {}  # Calls that the server runs as MCP tasks.
        self._replies: dict[str, asyncio.Future[Message]] = {}
        self._background: set[asyncio.Task[None]] = set()

    @property
    def options(self) -> Options:
        """What every proposal, question and report says of its origin."""
        person: Options = {"on_behalf_of": self.settings.on_behalf_of} if self.settings.on_behalf_of else {}
        return person | {"run_id": self.run_id, "context": {"MCP server": self.upstream.name}}

    def observes(self, name: str) -> bool:
        is_ours = self.is_ask_human(name) or self.settings.prefix + name in self.observer.server_tools
        return self.settings.observe and not is_ours

    def pass_on(self, request: Message) -> None:
        """Report a call, and send it as it came. Its reply goes straight to the client."""
        params = messages.params_of(request)
        name = params["name"]

        def send() -> None:
            self.upstream.send(request, self.tools.get(name, {}).get("inputSchema"))

        async def learn_and_send() -> None:
            await self.learn_tool(name, request)
            send()

        self.observer.record(self.settings.prefix + name, params.get("arguments") or {}, self.options)
        if self._needs_schemas(request) and name not in self.tools:
            self.spawn(learn_and_send())
        else:
            send()

    def _needs_schemas(self, request: Message) -> bool:
        return isinstance(self.upstream, Http) and messages.is_stateless(request)

    def is_ask_human(self, name: str) -> bool:
        return self.settings.ask_human and name == "ask_human" and name not in self.tools

    def is_for_reviewers(self, request: Message) -> bool:
        """Only forms are. Consent to open a URL is for the client's user to give, and is no approval."""
        is_form = messages.params_of(request).get("mode", "form") == "form"
        return self.settings.elicit and request.get("method") == "elicitation/create" and is_form

    def question(self, params: Message) -> protocol.Request[Review]:
        return protocol.ask(
            str(params.get("message")),
            forms.as_question(params.get("requestedSchema")),
            self.options,
        )

    def note_tools(self, result: Message) -> None:
        self.tools |= {tool["name"]: tool for tool in result.get("tools", [])}

    async def learn_tool(self, name: str, request: Message) -> None:
        """Stateless HTTP refuses a call without the headers that its schema names, wasting the approval."""
        if not self._needs_schemas(request):
            return
        meta = {key: value for key, value in messages.meta_of(request).items() if key != "progressToken"}
        params: Message = {"_meta": meta}
        while name not in self.tools:
            result = messages.object_in(await self.request("tools/list", params), "result")
            self.note_tools(result)
            if result.get("nextCursor") in (None, params.get("cursor")):
                return
            params = params | {"cursor": result["nextCursor"]}

    async def request(self, method: str, params: Message) -> Message:
        """Send the MCP server a request of our own, and wait for its reply."""
        id = f"{OWN_ID}{next(self.numbers)}"
        reply = self._replies[id] = asyncio.Future()
        schema = self.tools.get(params.get("name", ""), {}).get("inputSchema")
        try:
            self.upstream.send(messages.request(id, method, params), schema)
            return await reply
        except asyncio.CancelledError:
            self.upstream.send(messages.notification("notifications/cancelled", requestId=id))
            raise
        finally:
            del self._replies[id]

    def take_reply(self, message: Message) -> None:
        if (reply := self._replies.get(message["id"])) and not reply.done():
            reply.set_result(message)

    def start_report(self, claim: Claim, outcome: Outcome) -> asyncio.Task[None]:
        return self.spawn(self.client.run(flows.report_or_log(*claim, *outcome), retry_for=120))

    async def report(self, claim: Claim, outcome: Outcome) -> None:
        """A client may end us once it has the reply, so wait for the report, but only briefly."""
        await asyncio.wait([self.start_report(claim, outcome)], timeout=REPORT_SECONDS)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)
        return task

    async def close(self) -> None:
        for task_id, claim in self.claims_by_task.items():
            self.start_report(claim, ("unknown", {"error": f"The client left before task {task_id} ended."}))
        if self._background:
            await asyncio.wait(self._background, timeout=3)
