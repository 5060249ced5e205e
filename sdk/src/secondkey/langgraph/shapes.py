"""The kinds of interrupt value: what each asks, and the answer that each expects."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from langgraph.types import Interrupt

from secondkey import adapting, errors, values
from secondkey.adapting import Ruling

APPROVED_CALL = "secondkey_approval"
SCALARS = ("string", "number", "integer", "array")
INBOX_PERMISSIONS = {
    "allow_accept": "approve",
    "allow_edit": "edit",
    "allow_respond": "respond",
    "allow_ignore": "reject",
}


@dataclass(frozen=True)
class Ask:
    """One review's worth of an interrupt."""

    tool: str
    arguments: dict[str, Any]
    description: str
    allowed: Collection[str]
    schema: dict[str, Any] | None = None  # Of an edit, or of a question's answer.

    @property
    def can_be_refused(self) -> bool:
        return bool({"reject", "respond"} & set(self.allowed))

    @property
    def is_question(self) -> bool:
        return not {"approve", "edit"} & set(self.allowed)


@dataclass(frozen=True)
class Shape:
    asks: list[Ask]
    runs_a_tool: bool = field(default=False, kw_only=True)
    resumes_alone: bool = field(default=False, kw_only=True)

    def answer(self, rulings: Sequence[Ruling]) -> Any:
        raise NotImplementedError


class Middleware(Shape):
    def answer(self, rulings: Sequence[Ruling]) -> Any:
        decisions = [_decision(ask, ruling) for ask, ruling in zip(self.asks, rulings, strict=True)]
        return decisions[0] if self.resumes_alone else {"decisions": decisions}


class Inbox(Shape):
    def answer(self, rulings: Sequence[Ruling]) -> Any:
        return [self._response(ask, ruling) for ask, ruling in zip(self.asks, rulings, strict=True)]

    def _response(self, ask: Ask, ruling: Ruling) -> dict[str, Any]:
        match _decision(ask, ruling):
            case {"type": "approve"}:
                return {"type": "accept", "args": None}
            case {"edited_action": {"args": arguments}}:
                return {"type": "edit", "args": {"action": ask.tool, "args": arguments}}
            case {"message": message} if "respond" in ask.allowed:
                return {"type": "response", "args": message}
        return {"type": "ignore", "args": None}


class ApprovedCall(Shape):
    """What `approved()` asks."""

    def answer(self, rulings: Sequence[Ruling]) -> dict[str, Any]:
        [ruling] = rulings
        review = values.dumps(ruling.review.data) if ruling.review else None
        return {
            "type": APPROVED_CALL,
            "review": review,
            "may_run": bool(ruling.claim_id),
            "message": ruling.message,
        }


class YesOrNo(Shape):
    def answer(self, rulings: Sequence[Ruling]) -> bool:
        return bool(rulings[0].claim_id)


@dataclass(frozen=True)
class Question(Shape):
    is_wrapped: bool

    def answer(self, rulings: Sequence[Ruling]) -> Any:
        assert rulings[0].review
        answer = rulings[0].review.raise_unless_approved().answer  # No value could stand for "no answer".
        return answer["answer"] if self.is_wrapped else answer


def shape_of(interrupt: Interrupt, node: str) -> Shape:
    value: Any = interrupt.value
    schema: Any = interrupt.response_schema
    match value:
        case {"type": kind, "tool": name, "arguments": arguments} if kind == APPROVED_CALL:
            return ApprovedCall([Ask(name, arguments, "", ["approve", "edit"])])
        case {"type": "tool_approval", "name": name, "args": arguments}:
            allowed, of_edit = _offered_by(schema)
            ask = Ask(name, arguments, _description(value), allowed, of_edit)
            return Middleware([ask], runs_a_tool=True, resumes_alone=True)
        case {"action_requests": requests, "review_configs": configs}:
            by_name = {config["action_name"]: config for config in configs}
            return Middleware(
                [_from_batch(each, by_name[each["name"]]) for each in requests], runs_a_tool=True
            )
        case {"action_request": {"action": _}}:
            return Inbox([_from_inbox(value)])
        case [{"action_request": {"action": _}}, *_]:
            return Inbox([_from_inbox(each) for each in value])

    shown = values.to_json(value, "interrupt", lenient=True)
    text, arguments = (
        (shown, {})
        if isinstance(shown, str)
        else ("", shown if isinstance(shown, dict) else {"value": shown})
    )
    if (schema or {}).get("type") == "boolean" or (schema is None and not text):
        return YesOrNo([Ask(node, arguments or {"question": text}, "", ["approve"])])
    is_wrapped = schema is not None and schema.get("type") in SCALARS
    if is_wrapped:
        schema = {"properties": {"answer": schema}, "required": ["answer"]}
    return Question([Ask(node, arguments, text, ["respond"], schema)], is_wrapped)


def subject_of(value: Any) -> str:
    """A digest of what a yes to this interrupt is for. An Agent Inbox description is not part of that."""
    match value:
        case {"action_request": {"action": _} as request}:
            value = [request]
        case [{"action_request": {"action": _}}, *_]:
            value = [each["action_request"] for each in value]
    return adapting.key_for("subject", value)


def refusal_for(answer: Any) -> Any:
    """A no, in the same shape as this answer."""
    return [{"type": "ignore", "args": None} for _ in answer] if isinstance(answer, list) else False


def _decision(ask: Ask, ruling: Ruling) -> dict[str, Any]:
    review = ruling.review
    if review and ruling.claim_id:
        if review.was_edited or "approve" not in ask.allowed:
            arguments = review.arguments if ruling.input is None else ruling.input
            return {"type": "edit", "edited_action": {"name": ask.tool, "args": arguments}}
        return {"type": "approve"}
    if "respond" in ask.allowed and (ruling.has_result or "reject" not in ask.allowed):
        is_answer = review and ask.is_question and ruling.has_result
        return {"type": "respond", "message": str(review.answer) if review and is_answer else ruling.message}
    if "reject" not in ask.allowed:
        raise errors.SecondkeyError(
            f'{ruling.message} The graph allows no "reject" here, so it stays paused.'
        )
    return {"type": "reject", "message": ruling.message}


def _description(request: dict[str, Any]) -> str:
    # LangChain's own wording only repeats the arguments, secret ones too, and would outlive an edit.
    text = str(request.get("description") or "").partition("\n\nTool: ")[0]
    return "" if text == "Tool execution requires approval" else text


def _from_batch(request: dict[str, Any], config: dict[str, Any]) -> Ask:
    return Ask(
        request["name"],
        request["args"],
        _description(request),
        config["allowed_decisions"],
        config.get("args_schema"),
    )


def _from_inbox(value: dict[str, Any]) -> Ask:
    config, request = value.get("config") or dict.fromkeys(INBOX_PERMISSIONS, True), value["action_request"]
    allowed = [decision for key, decision in INBOX_PERMISSIONS.items() if config.get(key)]
    return Ask(request["action"], request.get("args") or {}, _description(value), allowed)


def _offered_by(schema: Any) -> tuple[list[str], dict[str, Any] | None]:
    """The decisions that a per_call interrupt allows, and the schema of the tool's arguments."""
    if not schema:
        return ["approve", "reject"], None
    definitions = schema.get("$defs", {})

    def followed(node: dict[str, Any]) -> dict[str, Any]:
        return definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    offered = {
        each["properties"]["type"]["const"]: each for each in map(followed, schema.get("oneOf", [schema]))
    }
    if "edit" not in offered:
        return list(offered), None
    arguments = followed(followed(offered["edit"]["properties"]["edited_action"])["properties"]["args"])
    return list(offered), arguments | {"$defs": definitions}
