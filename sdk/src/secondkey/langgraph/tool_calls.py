"""The model's call behind a LangChain interrupt: where it is in the thread, its tool, and its arguments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.types import Interrupt, PregelTask, StateSnapshot
from pydantic import BaseModel, ValidationError, create_model

from secondkey import adapting, declarations, edits, values
from secondkey.arguments import Arguments
from secondkey.declarations import Declaration
from secondkey.errors import UnusableEdit
from secondkey.langgraph.shapes import Ask, Shape
from secondkey.review import Review

VARIADIC = ("args", "kwargs", "v__args", "v__kwargs")  # LangChain passes these on only if they were given.


@dataclass(frozen=True)
class Prepared:
    """An approved call. `input` is what LangChain validates, and `pinned` what the function must then get."""

    input: dict[str, Any]
    pinned: dict[str, Any] | None = None


@dataclass(frozen=True)
class ToolCall:
    input: dict[str, Any]
    id: str | None = None
    message_id: str | None = None
    # Some models give several calls one id. These are the inputs of the others in its message.
    namesakes: list[dict[str, Any]] = field(default_factory=list)
    tool: BaseTool | None = None

    @property
    def json_schema(self) -> dict[str, Any] | None:
        """Of a tool that has no Python types, such as an MCP server's. A batch does not publish it."""
        return self.tool.args_schema if self.tool and isinstance(self.tool.args_schema, dict) else None

    def notes(self) -> dict[str, Any]:
        """For the review's checkpoint, so that any process can recognise the call."""
        own = digest(self.input)
        others = sorted(set(map(digest, self.namesakes)) - {own})
        return {"call": self.id, "message": self.message_id, "input": own, "others": others}

    def arguments(self, input: dict[str, Any] | None = None) -> Arguments | None:
        """None if only the model's own input can be shown. Raises ValidationError."""
        if not (self.tool and (model := _model_of(self.tool))):
            return None
        parsed = model.model_validate(values.plain(self.input if input is None else input))
        fields = _visible_fields(self.tool, model)
        by_name = {
            name: value
            for name, value in parsed
            if (name in fields or name not in model.model_fields)
            and (name not in VARIADIC or name in parsed.model_fields_set or value is not None)
        }
        declared = {name: Declaration(fields[name]) for name in by_name if name in fields}
        extra = Declaration.of(Any) if model.model_config.get("extra") == "allow" else None
        try:
            return Arguments(by_name, declared, extra)
        except TypeError:
            return None

    def prepare(self, review: Review) -> Prepared:
        if not adapting.shows_validated(review):
            return Prepared(review.arguments if review.was_edited else self.input)
        try:
            if not (arguments := self.arguments()):
                raise UnusableEdit("Its tool has changed since the review.")
            pinned = arguments.approved(review.data["arguments"])
            if not review.was_edited:
                return Prepared(self.input, pinned)
            input = values.plain(arguments.as_input(pinned, self.input))
            if arguments.extra is None and not _forbids_extras(self.tool):
                # LangChain checks an edit by the fields' names, and the tool then reads their aliases.
                aliased = {name: each.field.alias for name, each in arguments.declared.items()}
                input = {name: input[alias] for name, alias in aliased.items() if alias in input} | input
            self.arguments(input)  # For the validators that span several arguments.
        except ValidationError as error:
            fault = declarations.describe(error.errors())
            raise UnusableEdit(f"The approved arguments do not fit the function: {fault}") from error
        return Prepared(input, pinned)


def digest(input: Any) -> str:
    return adapting.key_for("input", input)


def behind(
    interrupt: Interrupt,
    shape: Shape,
    task: PregelTask,
    state: StateSnapshot,
    graph: Any,
    tools: Sequence[BaseTool],
) -> list[ToolCall]:
    """One for each of the shape's asks. `tools` are used where the graph does not reveal its own."""
    while isinstance(task.state, StateSnapshot):
        graph = graph and next((each for _, each in graph.get_subgraphs(namespace=task.name)), None)
        state = task.state
        task = next((each for each in state.tasks if interrupt in each.interrupts), task._replace(state=None))
    message = next(reversed(_messages_with_calls(state)), None)
    calls = list(message.tool_calls) if message else []
    given_id = interrupt.value.get("tool_call_id")  # A batch does not give the ids.

    found = []
    for ask in shape.asks:
        call = _take(calls, ask, given_id)
        tool = next((each for each in tools if each.name == ask.tool), None)
        if not (message and call):
            found.append(ToolCall(ask.arguments, given_id, tool=tool))
            continue
        namesakes = [
            each["args"] for each in message.tool_calls if each["id"] == call["id"] and each is not call
        ]
        found.append(
            ToolCall(ask.arguments, call["id"], message.id, namesakes, tool or tool_in(graph, ask.tool))
        )
    return found


def is_over(review: Review, state: StateSnapshot) -> bool:
    """Whether the model has since used the id of the review's call for another one."""
    notes = adapting.notes_on(review)

    def with_its_id(message: Any) -> list[dict[str, Any]]:
        return [
            each
            for each in message.tool_calls
            if (each["name"], each["id"]) == (review.tool, notes.get("call"))
        ]

    def is_its_message(message: Any) -> bool:
        if notes.get("message"):
            return bool(message.id == notes["message"])
        shown = review.data["original_arguments"]
        return any(
            edits.same(values.to_json(each["args"], "", lenient=True), shown) for each in with_its_id(message)
        )

    histories = [each for each in map(_messages_with_calls, _states(state)) if each and with_its_id(each[-1])]
    if not histories or any(is_its_message(history[-1]) for history in histories):
        return False
    return bool(notes.get("message")) or any(
        is_its_message(each) for history in histories for each in history
    )


def _take(calls: list[Any], ask: Ask, given_id: str | None) -> Any:
    named = [each for each in calls if each["name"] == ask.tool and given_id in (None, each["id"])]
    # Middleware can change the arguments of a call before it is reviewed on its own.
    matches = [each for each in named if each["args"] == ask.arguments] or (named if given_id else [])
    return calls.pop(calls.index(matches[0])) if matches else None


def _messages_with_calls(state: StateSnapshot) -> list[Any]:
    history = state.values.get("messages", []) if isinstance(state.values, dict) else []
    return [each for each in history if getattr(each, "tool_calls", None)]


def _states(state: StateSnapshot) -> Iterator[StateSnapshot]:
    yield state
    for task in state.tasks:
        if isinstance(task.state, StateSnapshot):
            yield from _states(task.state)


def tool_in(graph: Any, name: str) -> BaseTool | None:
    nodes = (getattr(node.bound, "tools_by_name", {}) for node in getattr(graph, "nodes", {}).values())
    return next((tools[name] for tools in nodes if name in tools), None)


def _model_of(tool: BaseTool) -> type[BaseModel] | None:
    """Its schema with all its validators, but without a need for the arguments that the graph injects."""
    schema = tool.args_schema
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return None
    visible = _visible_fields(tool, schema)
    injected: dict[str, Any] = {name: (Any, None) for name in schema.model_fields if name not in visible}
    return create_model(schema.__name__, __base__=schema, **injected) if injected else schema


def _forbids_extras(tool: BaseTool | None) -> bool:
    return bool(tool and getattr(tool.args_schema, "model_config", {}).get("extra") == "forbid")


def _visible_fields(tool: BaseTool, model: type[BaseModel]) -> dict[str, Any]:
    visible = getattr(tool.tool_call_schema, "model_fields", {})
    return {name: each for name, each in model.model_fields.items() if name in visible}
