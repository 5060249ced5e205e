"""What a person has typed on a review's page. Every button posts all of it, so that none of it is lost."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.text import normalize_newlines

from core import exactjson, pages
from core.errors import Fault, Invalid, Problem
from reviews.models import Review
from reviews.pages import editing
from reviews.pages.answering import AnswerForm
from tools import secrets
from tools.models import Tool

LABELS = {
    "reason": "Reason",
    "internal_note": "Internal note",
    "message": "Message",
    "pass_to": "Pass it to",
    "pass_reason": "Why you pass it on",
}
CHOICES = ["allow_retry", "auto_approve"]
INPUTS_BY_PATH = {"text": "message", "to": "pass_to"}  # Where a service has another name for an input.


def texts_in(request: HttpRequest) -> list[tuple[str, str]]:
    """All that a post holds, with labels, for when the review can no longer be read."""
    values = [name for name in request.POST if name == "json" or name.startswith(("value-", "answer-"))]
    labels = dict.fromkeys(values, "In the form") | LABELS
    return [(label, text) for name, label in labels.items() if (text := pages.typed(request, name))]


class Draft:
    def __init__(self, request: HttpRequest, review: Review) -> None:
        self.review, self.is_submitted = review, False  # Whether they tried to send the edit or the answer.
        self.typed = {name: pages.typed(request, name) for name in [*LABELS, *CHOICES]}
        self.form: Any = None  # The editor or the answer form.
        self.changes: list[tuple[str, str]] = []  # The label and the text of each field changed in it.
        self.errors: dict[str, str] = {}  # By the name of an input outside that form.
        self.is_from_a_ballot = "internal_note" in request.POST
        data = request.POST if "decision" in request.POST or "payload_hash" in request.POST else None
        self.is_stale = data is not None and data.get("payload_hash") != review.payload_hash
        if review.traits.is_answered:
            self._read(AnswerForm(review.response_schema, data), AnswerForm(review.response_schema))
        elif mode := (data or request.GET).get("edit"):
            version = pages.number(request.POST.get("version", "1")) if self.is_stale else review.version
            arguments = _arguments_in(review, version)
            self._read(self._editor(mode, arguments, data), self._editor(mode, arguments))
            if version != review.version and not exactjson.same(
                arguments, _arguments_in(review, review.version)
            ):
                # Someone else has edited it, so the inputs no longer match. The stale hash prevents a vote.
                self.form = None

    @property
    def is_empty(self) -> bool:
        return not (self.changes or any(self.typed.values()))

    def clear(self, *names: str) -> None:
        self.typed |= dict.fromkeys(names, "")

    def mark(self, problem: Problem, *, reason: str = "reason") -> bool:
        """Put each fault at its input, and say whether all had one. `reason` is the input for that path."""
        return all([self._mark(fault, reason) for fault in problem.faults] or [False])

    def _mark(self, fault: Fault, reason: str) -> bool:
        name = (INPUTS_BY_PATH | {"reason": reason}).get(fault.path, fault.path)
        if name in LABELS:
            self.errors[name] = str(fault._replace(path=""))
        elif self.form and self.form.is_bound and (rest := _below(fault.path, self.form.root)) is not None:
            field, rest = self.form.field_at(rest)
            self.form.add_error(field, str(fault._replace(path=rest)))
        else:
            return False
        return True

    def switch_editor(self, mode: str) -> None:
        """Open the editor, or go on with the same edit as JSON."""
        if isinstance(self.form, AnswerForm) or (self.changes and (self.form is None or mode != "json")):
            return
        if self.changes and not self.form.is_valid():
            raise Invalid("Correct the marked fields first.")
        data = {"json": exactjson.dumps(self.form.arguments(), indent=2)} if self.changes else None
        arguments = _arguments_in(self.review, self.review.version)
        self._read(self._editor(mode, arguments, data), self._editor(mode, arguments))

    def discard_edit(self) -> None:
        if not isinstance(self.form, AnswerForm):
            self.form, self.changes = None, []

    def left_over(self, *, inputs: list[str], has_form: bool) -> list[tuple[str, str]]:
        """Return what was typed into inputs that the page no longer shows, such as after someone else
        decided.
        """
        texts = [
            (LABELS[name], self.typed[name]) for name in LABELS if self.typed[name] and name not in inputs
        ]
        return texts if has_form else [*self.changes, *texts]

    def _read(self, form: forms.Form, untouched: forms.Form) -> None:
        self.form, self.changes = form, list(_changes(form, untouched))
        for field in untouched:
            # The script compares with this, since the input's own default is now what was typed.
            form.fields[field.name].widget.attrs["data-initial"] = _text_in(field)

    def _editor(self, mode: str, arguments: dict[str, Any], data: Any = None) -> forms.Form:
        review = self.review
        schema = Tool.objects.filter(name=review.tool).values_list("schema", flat=True).first()
        schemas = [schema, review.edit_schema] if review.traits.is_call else []
        return editing.editor(mode, arguments, data, schemas=schemas)


def _below(path: str, root: str) -> str | None:
    return path.removeprefix(root).removeprefix(".") if path.startswith(root) else None


def _arguments_in(review: Review, version: int) -> dict[str, Any]:
    """As that version was shown."""
    arguments = review.arguments
    if version != review.version:
        edit = review.edits.filter(version__lte=version).last()  # Not every version is an edit.
        arguments = edit.arguments if edit else review.proposed_arguments
    return secrets.masked(arguments, review.secret_fields or [])


def _changes(form: forms.Form, untouched: forms.Form) -> Iterator[tuple[str, str]]:
    for field in form:
        if (text := _text_in(field)) != _text_in(untouched[field.name]):
            yield str(field.label), exactjson.storable(text)


def _text_in(field: forms.BoundField) -> str:
    value = field.value()
    return normalize_newlines(", ".join(value) if isinstance(value, list) else str(value or ""))
