import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from getpass import getuser
from pathlib import Path
from typing import Any, Unpack

import filelock
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool
from langgraph.types import Command, Interrupt, PregelTask
from pydantic import ValidationError

from secondkey import adapting, declarations, flows
from secondkey.adapting import Case, Ruling
from secondkey.errors import AlreadyClaimed
from secondkey.flows import Flow, Invoke
from secondkey.gate import Gate
from secondkey.langgraph import replay, shapes, streaming, tool_calls
from secondkey.langgraph.conversation import messages_before
from secondkey.langgraph.nodes import NodeClaims
from secondkey.langgraph.observing import Reporter
from secondkey.langgraph.shapes import Ask, Shape
from secondkey.langgraph.tool_calls import ToolCall
from secondkey.langgraph.watch import Watch
from secondkey.review import Options, Review

ADAPTER = "langgraph"
SHARED_ID = "The other calls with this id did not run either. Give each call an id of its own."


class Approvals(adapting.Adapter):
    """Stands in for a compiled graph that has a checkpointer.

    `tools` names gated tools that the graph does not reveal, such as those of an agent inside a tool.
    """

    def __init__(
        self,
        graph: Any,
        gate: Gate | None = None,
        *,
        wait: float | None = None,
        tools: Sequence[BaseTool] = (),
        observe: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(gate, wait=wait, observe=observe, **options)
        if not all(isinstance(tool, BaseTool) for tool in tools):
            raise TypeError("tools must be the same LangChain tool objects that the agent was given.")
        self.graph = graph
        self.tools = tools
        self._reporting: RunnableConfig = {"callbacks": [Reporter(self, graph)]}
        replay.install()

    def invoke(self, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
        """To the end, or with `__interrupt__` in the result once the wait is over. None goes on."""
        if self.observes:
            return self.graph.invoke(input, merge_configs(config, self._reporting), **kwargs)
        thread = _Thread(self, config, self.graph.invoke, self.graph.get_state, kwargs)
        return self.gate.client.run(thread.drive(input))

    async def ainvoke(self, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
        if self.observes:
            return await self.graph.ainvoke(input, merge_configs(config, self._reporting), **kwargs)
        thread = _Thread(self, config, self.graph.ainvoke, self.graph.aget_state, kwargs)
        return await self.gate.run_async(thread.drive(input))

    def stream(self, input: Any, config: RunnableConfig, **kwargs: Any) -> Iterator[Any]:
        """As `invoke`, but it gives the graph's chunks, before and after each pause."""
        if self.observes:
            return self.graph.stream(input, merge_configs(config, self._reporting), **kwargs)
        thread = _Thread(self, config, self.graph.stream, self.graph.get_state, kwargs)
        return streaming.chunks(thread.drive(input), self.gate.client)

    def astream(self, input: Any, config: RunnableConfig, **kwargs: Any) -> AsyncIterator[Any]:
        if self.observes:
            return self.graph.astream(input, merge_configs(config, self._reporting), **kwargs)

        async def drive(run_graph: Callable[..., Any]) -> None:
            await self.gate.run_async(
                _Thread(self, config, run_graph, self.graph.aget_state, kwargs).drive(input)
            )

        return streaming.async_chunks(self.graph.astream, drive)


@dataclass(frozen=True)
class _Pause:
    interrupt: Interrupt
    task: PregelTask
    shape: Shape
    keys: tuple[str, ...]
    calls: Sequence[ToolCall | None]

    @property
    def subject(self) -> str | None:
        """What a node that acts on a yes must ask again when it resumes."""
        is_plain = isinstance(self.shape, shapes.YesOrNo | shapes.Inbox)
        acts = is_plain and not all(ask.is_question for ask in self.shape.asks)
        return shapes.subject_of(self.interrupt.value) if acts else None


class _Thread:
    def __init__(
        self,
        approvals: Approvals,
        config: RunnableConfig,
        invoke: Callable[..., Any],
        get_state: Callable[..., Any],
        kwargs: dict[str, Any],
    ) -> None:
        if "thread_id" not in config.get("configurable", {}):
            raise ValueError(
                'Give a config with a thread, such as {"configurable": {"thread_id": "ticket-7"}}.'
            )
        self.approvals, self.watch, self.nodes = approvals, Watch(approvals.gate), NodeClaims()
        self.id = str(config["configurable"]["thread_id"])
        self.config = merge_configs(config, {"callbacks": [self.watch]})
        self.invoke, self.get_state, self.kwargs = invoke, get_state, kwargs
        self.result: Any = None
        self.state: Any = None

    def drive(self, input: Any) -> Flow[Any]:
        if isinstance(input, Command) and input.resume is not None:
            raise ValueError("Reviewers give the answers. Pass None to go on with a paused thread.")
        yield from self._alone(self._begin(input))
        # Any later step must read the latest checkpoint, not the one that the caller started from.
        self.config["configurable"].pop("checkpoint_id", None)
        while pauses := (yield from self._pauses()):
            cases = []
            for pause in pauses:
                for ask, key, call in zip(pause.shape.asks, pause.keys, pause.calls, strict=True):
                    cases.append((yield from self._open(pause, ask, key, call)))
            keys = [key for pause in pauses for key in pause.keys]
            decided = dict(zip(keys, (yield from self.approvals.decided(cases)), strict=True))
            if not (yield from self._alone(self._resume(decided))):
                break
        if self.result is not None:
            return self.result
        paused = {"__interrupt__": list(self.state.interrupts)} if self.state.interrupts else {}
        return self.state.values | paused if isinstance(self.state.values, dict) else self.state.values

    def _begin(self, input: Any) -> Flow[None]:
        before = yield from self._pauses()
        if input is None and self.state.next:
            for review in (yield from flows.listed(run_id=self.id[:200])):
                if _is_ours(review) and review.data["kind"] == "action":
                    self._recall(review)
        if input is not None or not before:
            yield from self._run(input)
            yield from self._withdraw_orphans(before)

    def _recall(self, review: Review) -> None:
        """The checkpoint may hold a decision that an earlier process has acted on."""
        notes = adapting.notes_on(review)
        if "task" in notes:
            self._check_not_begun(review)
            self.nodes.remember(notes.get("interrupt", ""), notes.get("subject"))
        elif not tool_calls.is_over(review, self.state):
            self.watch.bar(review, adapting.spent(review).message)

    def _check_not_begun(self, review: Review) -> None:
        """A node that had its yes and did not finish would act on it again."""
        execution = review.data["execution"]
        may_have_acted = execution["state"] in ("claimed", "unknown") or (
            execution["settled_by"] and execution["state"] == "succeeded"
        )
        if may_have_acted and adapting.notes_on(review)["task"] in {task.id for task in self.state.tasks}:
            raise AlreadyClaimed(review)

    def _resume(self, decided: dict[str, Case]) -> Flow[bool]:
        """Answers only what is pending now, by id and value, so never the next question by mistake."""
        pauses = yield from self._pauses()
        if not pauses or any(key not in decided for pause in pauses for key in pause.keys):
            self.result = None
            return True  # Someone else has moved the thread on.
        ready = [each for each in pauses if not any(adapting.is_pending(decided[key]) for key in each.keys)]
        # One invalid answer among several can make LangChain run the others' tools twice.
        ready = ready[:1] if any(each.shape.resumes_alone for each in ready) else ready
        if not ready:
            return False

        answers, resumed = {}, False
        try:
            for pause in ready:
                rulings = []
                for key, call in zip(pause.keys, pause.calls, strict=True):
                    rulings.append((yield from self._rule(pause, decided[key], call)))
                answers[pause.interrupt.id] = pause.shape.answer(rulings)
            resumed = True
            yield from self._run(Command(resume=answers))
        except GeneratorExit:
            raise
        except BaseException as error:
            yield from self._report(ready, error, resumed=resumed)
            raise
        yield from self._report(ready, None, resumed=True)
        yield from self._withdraw_orphans([each for each in pauses if each not in ready])
        return True

    def _rule(self, pause: _Pause, case: Case, call: ToolCall | None) -> Flow[Ruling]:
        if isinstance(case, Review) and case.data["kind"] == "question":
            ruling, prepared = Ruling(case, case.feedback.message, has_result=case.state == "approved"), None
        elif call:
            ruling, prepared = yield from adapting.prepare_and_rule(case, call.prepare)
        else:
            ruling = yield from adapting.rule(case)
        if call is None:
            self.nodes.remember(pause.interrupt.id, pause.subject)
            self.nodes.expect(ruling, pause.interrupt.id, pause.task.id)
            return ruling
        self.watch.expect(ruling, call, prepared)
        if not ruling.claim_id and _is_batched_with_namesakes(pause, call):
            return replace(ruling, message=f"{ruling.message} {SHARED_ID}")
        return replace(ruling, input=prepared.input if prepared else None)

    def _report(self, pauses: list[_Pause], error: BaseException | None, *, resumed: bool) -> Flow[None]:
        yield from self.watch.close(resumed=resumed)
        unfinished = {pause.task.id for pause in pauses if not pause.shape.runs_a_tool}
        if unfinished and (error is None or isinstance(error, Exception)):
            with suppress(Exception):  # The outcomes must be reported even if the checkpointer is down.
                state = yield Invoke(lambda: self.get_state(self.config))
                unfinished = {task.id for task in state.tasks if task.error or not task.result}
        yield from self.nodes.close(error, unfinished, resumed=resumed)

    def _run(self, input: Any) -> Flow[None]:
        with self.watch.active(), self.nodes.active():
            self.result = yield Invoke(lambda: self.invoke(input, self.config, **self.kwargs))

    def _pauses(self) -> Flow[list[_Pause]]:
        self.state = yield Invoke(lambda: self.get_state(self.config, subgraphs=True))
        pending, pauses = {each.id for each in self.state.interrupts}, []
        for task in self.state.tasks:
            for interrupt in (each for each in task.interrupts if each.id in pending):
                shape = shapes.shape_of(interrupt, task.name)
                about = (self.id, interrupt.id, interrupt.value)
                keys = tuple(adapting.key_for(ADAPTER, *about, index) for index in range(len(shape.asks)))
                calls: Sequence[ToolCall | None] = [None] * len(keys)
                if shape.runs_a_tool:
                    graph, tools = self.approvals.graph, self.approvals.tools
                    calls = tool_calls.behind(interrupt, shape, task, self.state, graph, tools)
                pauses.append(_Pause(interrupt, task, shape, keys, calls))
        return pauses

    def _open(self, pause: _Pause, ask: Ask, key: str, call: ToolCall | None) -> Flow[Case]:
        own: Options = {"idempotency_key": key, "run_id": self.id[:200], "node_id": pause.task.name[:200]}
        about_node = {"task": pause.task.id, "interrupt": pause.interrupt.id, "subject": pause.subject}
        own["checkpoint"] = call.notes() if call else about_node
        said = messages_before(pause.task, self.state)
        if ask.is_question:
            question = ask.description or str(ask.arguments.get("question") or f"{ask.tool} needs an answer.")
            own["context"] = ask.arguments or None
            return (
                yield from adapting.open_question(
                    question, ask.schema, self.approvals.options_with(said, **own)
                )
            )

        shown, schema = ask.arguments, ask.schema or {}
        if call:
            schema = call.json_schema or schema
            shown = adapting.with_defaults(shown, schema)
            try:
                if arguments := call.arguments():
                    shown, schema = arguments.shown, arguments.edit_schema()
                    own["checkpoint"]["validated"] = True
            except ValidationError as error:
                if ask.can_be_refused:
                    return (
                        yield from adapting.invalid_call(ask.tool, declarations.describe(error.errors()), own)
                    )
        own |= {
            "instructions": ask.description,
            "editable": "edit" in ask.allowed and not _is_batched_with_namesakes(pause, call),
            "edit_schema": schema,
        }
        return (yield from adapting.open_case(ask.tool, shown, self.approvals.options_with(said, **own)))

    def _withdraw_orphans(self, before: list[_Pause]) -> Flow[None]:
        """New input on a paused thread leaves its questions behind. Nobody should decide on those."""
        now = {key for pause in (yield from self._pauses()) for key in pause.keys} if before else set()
        for key in (key for pause in before for key in pause.keys if key not in now):
            for review in (yield from flows.listed(idempotency_key=key, execution="unclaimed")):
                yield from flows.withdraw(review, "The agent's thread has moved on.")

    def _alone(self, flow: Flow[Any]) -> Flow[Any]:
        """Looking at the thread and resuming it are two steps, and no other process may come between them."""
        folder = Path(tempfile.gettempdir(), f"secondkey-{getuser()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        lock = filelock.FileLock(
            folder / adapting.key_for("thread", self.id).replace(":", "-"), thread_local=False
        )
        while not lock.is_locked:
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                yield flows.Pause(0.05)
        try:
            return (yield from flow)
        finally:
            lock.release()


def _is_batched_with_namesakes(pause: _Pause, call: ToolCall | None) -> bool:
    """In a batch, LangChain applies an edit or a rejection to every call that has the same id."""
    return bool(call and call.namesakes and not pause.shape.resumes_alone)


def _is_ours(review: Review) -> bool:
    return (review.data["idempotency_key"] or "").startswith(f"{ADAPTER}:")
