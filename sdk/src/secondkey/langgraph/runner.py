import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from getpass import getuser
from pathlib import Path
from typing import Any, Unpack

import filelock
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.types import Command, Interrupt, PregelTask, StateSnapshot

from secondkey import adapting, flows, protocol
from secondkey.adapting import Case, Ruling
from secondkey.errors import AlreadyClaimed
from secondkey.flows import Flow, Invoke
from secondkey.gate import Gate
from secondkey.langgraph.shapes import Ask, Shape, shape_of
from secondkey.langgraph.watch import Watch
from secondkey.review import Options, Review

ADAPTER = "langgraph"


class Approvals(adapting.Adapter):
    """Stands in for a compiled graph that has a checkpointer."""

    def __init__(
        self, graph: Any, gate: Gate | None = None, *, wait: float | None = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(gate, wait=wait, **options)
        self.graph = graph

    def invoke(self, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
        """To the end, or with `__interrupt__` in the result once the wait is over. None goes on."""
        thread = _Thread(self, config, self.graph.invoke, self.graph.get_state, kwargs)
        return self.gate.client.run(thread.drive(input))

    async def ainvoke(self, input: Any, config: RunnableConfig, **kwargs: Any) -> Any:
        thread = _Thread(self, config, self.graph.ainvoke, self.graph.aget_state, kwargs)
        return await self.gate.run_async(thread.drive(input))


@dataclass(frozen=True)
class _Pause:
    interrupt: Interrupt
    task: PregelTask
    shape: Shape
    keys: tuple[str, ...]
    call_ids: list[str | None]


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
        self.approvals, self.watch = approvals, Watch(approvals.gate)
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
                for ask, key, call_id in zip(pause.shape.asks, pause.keys, pause.call_ids, strict=True):
                    cases.append((yield from self._open(pause, ask, key, call_id)))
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
                    self._check_not_begun(review)
                    self.watch.bar(review, adapting.spent(review).message)
        if input is not None or not before:
            yield from self._run(input)
            yield from self._withdraw_orphans(before)

    def _check_not_begun(self, review: Review) -> None:
        """A node that had its yes and did not finish would act on it again."""
        execution = review.data["execution"]
        may_have_acted = execution["state"] in ("claimed", "unknown") or (
            execution["settled_by"] and execution["state"] == "succeeded"
        )
        if may_have_acted and (review.checkpoint or {}).get("task") in {task.id for task in self.state.tasks}:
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
                for key in pause.keys:
                    rulings.append(ruling := (yield from _rule(decided[key])))
                    self.watch.expect(ruling, runs_a_tool=pause.shape.runs_a_tool)
                answers[pause.interrupt.id] = pause.shape.answer(rulings)
            resumed = True
            yield from self._run(Command(resume=answers))
        except GeneratorExit:
            raise
        except BaseException as error:
            yield from self.watch.close(error, resumed=resumed)
            raise
        yield from self.watch.close(None)
        yield from self._withdraw_orphans([each for each in pauses if each not in ready])
        return True

    def _run(self, input: Any) -> Flow[None]:
        self.result = yield Invoke(lambda: self.invoke(input, self.config, **self.kwargs))

    def _pauses(self) -> Flow[list[_Pause]]:
        self.state = yield Invoke(lambda: self.get_state(self.config, subgraphs=True))
        pending, pauses = {each.id for each in self.state.interrupts}, []
        for task in self.state.tasks:
            for interrupt in (each for each in task.interrupts if each.id in pending):
                shape = shape_of(interrupt, task.name)
                about = (self.id, interrupt.id, interrupt.value)
                keys = tuple(adapting.key_for(ADAPTER, *about, index) for index in range(len(shape.asks)))
                pauses.append(
                    _Pause(interrupt, task, shape, keys, _call_ids(interrupt, shape, task, self.state))
                )
        return pauses

    def _open(self, pause: _Pause, ask: Ask, key: str, call_id: str | None) -> Flow[Case]:
        own: Options = {"idempotency_key": key, "run_id": self.id[:200], "node_id": pause.task.name[:200]}
        own["checkpoint"] = {"call": call_id} if pause.shape.runs_a_tool else {"task": pause.task.id}
        if ask.is_question:
            question = ask.description or str(ask.arguments.get("question") or f"{ask.tool} needs an answer.")
            own["context"] = ask.arguments or None
            options = self.approvals.options_with(**own)
            return protocol.announced((yield protocol.ask(question, ask.schema, options)))
        own |= {
            "instructions": ask.description,
            "editable": "edit" in ask.allowed,
            "edit_schema": ask.schema or {},
        }
        return (yield from adapting.propose(ask.tool, ask.arguments, self.approvals.options_with(**own)))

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


def _call_ids(interrupt: Interrupt, shape: Shape, task: PregelTask, state: StateSnapshot) -> list[str | None]:
    """A batch does not say them, so they are found in the model's last message."""
    if shape.resumes_alone:
        return [interrupt.value.get("tool_call_id")]
    while isinstance(task.state, StateSnapshot):
        state = task.state
        task = next((each for each in state.tasks if interrupt in each.interrupts), task._replace(state=None))
    history = state.values.get("messages", []) if shape.runs_a_tool and isinstance(state.values, dict) else []
    calls = list(
        next((each.tool_calls for each in reversed(history) if getattr(each, "tool_calls", None)), [])
    )
    ids = []
    for ask in shape.asks:
        call = next(
            (each for each in calls if (each["name"], each["args"]) == (ask.tool, ask.arguments)), None
        )
        ids.append(calls.pop(calls.index(call))["id"] if call else None)
    return ids


def _is_ours(review: Review) -> bool:
    return (review.data["idempotency_key"] or "").startswith(f"{ADAPTER}:")


def _rule(case: Case) -> Flow[Ruling]:
    if isinstance(case, Review) and case.data["kind"] == "question":
        return Ruling(case, case.feedback.message, has_result=case.state == "approved")
    return (yield from adapting.rule(case))
