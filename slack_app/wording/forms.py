"""Slack's modal forms, for a reason, an edit or an answer. They are made from the review page's own."""

import html
from datetime import UTC, datetime
from typing import Any

from django import forms
from django.conf import settings

from core import exactjson, schemas
from core.errors import Fault, Invalid, dotted
from core.fields import DocumentField
from reviews import questions
from reviews.models import Review
from reviews.options import Option
from reviews.pages import editing
from reviews.pages.answering import AnswerForm
from reviews.policy import versions
from slack_app import buttons
from slack_app.wording import blocks
from slack_app.wording.blocks import Block
from tools import secrets
from tools.registry import tool_named

INPUT_CHARS = 3000
LABEL_CHARS = 2000
OPTION_CHARS = 75
MAX_OPTIONS = 100
MAX_INPUTS = 50
REASON, USUAL_REASON, VALUE = "reason", "usual_reason", "value"

Typed = dict[str, Any]  # By `block_id`: a text, or the ids of the chosen options.


class Unfit(Invalid):
    """Each fault's path is the `block_id` of an input."""


def can_edit(review: Review) -> bool:
    approving = [each for each in buttons.options_of(review).values() if each.outcome == "approve"]
    return review.editable and len(approving) == 1 and bool(_inputs(_form(review, buttons.EDIT)))


def can_hold_the_answer(review: Review) -> bool:
    form = AnswerForm(review.response_schema)
    return bool(form.fields) and len(_inputs(form)) == len(form.fields)


def view(review: Review, action: str, option: Option, shown: buttons.Shown, summary: str) -> Block:
    inputs = [_input(name, field) for name, field in _inputs(_form(review, action)).items()]
    if action != buttons.ANSWER:
        inputs += _reason_inputs(review, action, option)
    title = {buttons.EDIT: "Edit", buttons.ANSWER: "Answer"}.get(action, option.label)
    return {
        "type": "modal",
        "callback_id": action,
        "private_metadata": str(shown),
        "title": blocks.label(title, 24),
        "submit": blocks.label("Approve with changes" if action == buttons.EDIT else option.label, 24),
        "close": blocks.plain("Cancel"),
        "blocks": [blocks.line(summary), *inputs, blocks.hint(blocks.label(option.consequence, 1000))],
    }


def typed_in(state: dict[str, Any]) -> Typed:
    """Read a submitted view's `state`."""
    typed: Typed = {}
    for name, inputs in state["values"].items():
        match inputs[VALUE]:
            case {"selected_option": {"value": str(chosen)}}:
                typed[name] = [chosen]
            case {"selected_options": list(chosen)}:
                typed[name] = [str(each["value"]) for each in chosen]
            case {"selected_date_time": int(seconds)}:
                typed[name] = datetime.fromtimestamp(seconds, UTC).isoformat()
            case {"value": str(text)}:
                typed[name] = exactjson.storable(text)
    return typed


def read(review: Review, action: str, typed: Typed) -> dict[str, Any]:
    """What the form adds to a ballot. Raises Unfit."""
    usual = [str(each) for each in typed.get(USUAL_REASON, [])]
    said = {"reason": " ".join([*_usual_reasons(usual), str(typed.get(REASON, "")).strip()]).strip()}
    if not (offered := _inputs(blank := _form(review, action))):
        return said
    assert blank
    data = {name: blank[name].value() or "" for name in blank.fields}
    data |= {name: _as_posted(field, typed.get(name)) for name, field in offered.items()}
    form = _form(review, action, data)
    assert form
    if not form.is_valid():
        faults = [Fault(_nearest(name, offered), str(errors[0])) for name, errors in form.errors.items()]
        raise Unfit.listing(faults)
    return said | (
        {"answer": form.answer()} if isinstance(form, AnswerForm) else {"arguments": form.arguments()}
    )


def check(review: Review, action: str, typed: Typed) -> None:
    """Find what can be corrected while the form is still open. The vote checks the rest."""
    given, form = read(review, action, typed), _form(review, action)
    if isinstance(form, AnswerForm):
        places = {f"answer.{name}": key for key, name in form.names.items()}
        try:
            questions.check_answer(review, given["answer"])
        except Invalid as error:
            raise _unfit(error.faults, places, form) from None
    elif form and (schema := _tool_schema(review)):
        arguments = secrets.restored(given["arguments"], review.arguments, review.secret_fields or [])
        if faults := schemas.faults(arguments, schema):
            places = {dotted(path): key for key, path in form.paths.items()}
            raise _unfit(
                [each._replace(message=secrets.scrubbed(each.message, review.secrets)) for each in faults],
                places,
                form,
            )


def _unfit(faults: Any, places: dict[str, str], form: forms.Form) -> Unfit:
    offered = _inputs(form)
    found = [
        Fault(places[each.path], each.message)
        if places.get(each.path) in offered
        else Fault(_nearest("", offered), str(each))
        for each in faults
    ]
    return Unfit(" ".join(map(str, found)), faults=found)


def _nearest(name: str, offered: dict[str, Any]) -> str:
    return name if name in offered else next(iter(offered))


def _usual_reasons(ids: list[str]) -> list[str]:
    return [each for each in versions.current().rejection_reasons if _choice_id(each) in ids]


def _tool_schema(review: Review) -> Any:
    tool = tool_named(review.tool) if review.traits.is_call else None
    return tool and tool.schema


def _form(review: Review, action: str, data: Any = None) -> AnswerForm | editing.FieldsForm | None:
    if action == buttons.ANSWER:
        return AnswerForm(review.response_schema, data)
    if action != buttons.EDIT:
        return None
    arguments = secrets.masked(review.arguments, review.secret_fields or [])
    form = editing.editor("fields", arguments, data, schemas=[_tool_schema(review), review.edit_schema])
    return form if isinstance(form, editing.FieldsForm) else None


def _inputs(form: forms.Form | None) -> dict[str, Any]:
    """The fields that Slack has an input for. The others keep their values."""
    simple = [(name, field) for name, field in form.fields.items() if _is_simple(field)] if form else []
    return dict(simple[:MAX_INPUTS])


def _is_simple(field: Any) -> bool:
    if isinstance(field, DocumentField) or str(field.initial).strip('"') == secrets.MASK:
        return False
    if isinstance(field, forms.ChoiceField):
        labels = [blocks.escaped(text) for _, text in _choices(field)]
        return len(labels) <= MAX_OPTIONS and all(0 < len(text) <= OPTION_CHARS for text in labels)
    return len(str(field.initial)) <= INPUT_CHARS


def _choices(field: Any) -> list[tuple[str, str]]:
    return [(value, text) for value, text in field.choices if value != ""]


def _as_posted(field: Any, given: Any) -> Any:
    if isinstance(field, forms.ChoiceField):
        chosen = [value for value, _ in _choices(field) if _choice_id(value) in (given or [])]
        return chosen if isinstance(field, forms.MultipleChoiceField) else "".join(chosen[:1])
    text, before = str(given or ""), str(field.initial or "")
    # Slack may trim an input, and that must not count as an edit.
    return before if text.strip() == before.strip() else text


def _choice_id(value: str) -> str:
    """Not its place in the list, which a new policy or schema can change while the form is open."""
    return exactjson.digest(value)[:16]


def _input(name: str, field: Any) -> Block:
    hint = html.unescape(field.help_text).removesuffix("In UTC.").strip()  # Slack's picker knows the zone.
    about = {"hint": blocks.label(hint, LABEL_CHARS)} if hint else {}
    return _block(name, field.label, _element(field), optional=not field.required) | about


def _element(field: Any) -> Block:
    if isinstance(field, forms.DateTimeField):
        return {"type": "datetimepicker"}
    if not isinstance(field, forms.ChoiceField):
        initial = {"initial_value": field.initial} if field.initial else {}
        return {"type": "plain_text_input", "multiline": isinstance(field.widget, forms.Textarea), **initial}
    options = {
        value: {"text": blocks.plain(text), "value": _choice_id(value)} for value, text in _choices(field)
    }
    defaults = field.initial if isinstance(field.initial, list) else [field.initial]
    chosen = [option for value, option in options.items() if value in defaults]
    if isinstance(field, forms.MultipleChoiceField):
        initial = {"initial_options": chosen} if chosen else {}
        return {"type": "multi_static_select", "options": list(options.values()), **initial}
    initial = {"initial_option": chosen[0]} if chosen else {}
    return {"type": "static_select", "options": list(options.values()), **initial}


def _reason_inputs(review: Review, action: str, option: Option) -> list[Block]:
    limit = min(INPUT_CHARS, settings.SECONDKEY_MAX_REASON_CHARS)
    title = f"{review.traits.reason_label} (the {review.traits.reason_reader} reads this)"
    element = {"type": "plain_text_input", "multiline": True, "max_length": limit}
    typed = _block(REASON, title, element, optional=not (option.needs_reason or option.outcome == "ask"))
    usual = dict.fromkeys(versions.current().rejection_reasons)
    if not (action == buttons.EXPLAIN and review.traits.offers_usual_reasons and usual):
        return [typed]
    options = [{"text": blocks.label(each, OPTION_CHARS), "value": _choice_id(each)} for each in usual]
    radios = {"type": "radio_buttons", "options": options}
    return [_block(USUAL_REASON, "Usual reasons", radios, optional=True), typed]


def _block(name: str, title: str, element: Block, *, optional: bool) -> Block:
    return {
        "type": "input",
        "block_id": name,
        "label": blocks.label(title, LABEL_CHARS),
        "element": element | {"action_id": VALUE},
        "optional": optional,
    }
