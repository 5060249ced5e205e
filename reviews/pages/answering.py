"""The form for a question, built from its response_schema."""

from datetime import UTC, datetime
from typing import Any

from django import forms
from django.utils.html import escape

from core import display
from reviews import questions
from reviews.pages.editing import NumberField, TextField, field_at, fits_an_input
from reviews.pages.field_rules import hint

INPUT_TYPES = {"email": "email", "uri": "url", "date": "date", "date-time": "datetime-local"}


class AnswerForm(forms.Form):
    use_required_attribute = False  # Otherwise the browser would not let a person decline the question.
    root = "answer"

    def __init__(self, schema: dict[str, Any] | None, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.is_free_text = schema is None
        self.schema = schema or questions.FREE_TEXT
        self.names = {f"answer-{index}": name for index, name in enumerate(self.schema["properties"])}
        for key, name in self.names.items():
            about = self.schema["properties"][name]
            field = self.fields[key] = _field_for(about)
            field.required = name in self.schema.get("required", [])
            field.label = display.exposed(about.get("title", name)) + (
                "" if field.required else " (optional)"
            )
            in_utc = " In UTC." if about.get("format") == "date-time" else ""
            field.help_text = escape(display.exposed(hint(about | {"title": ""})) + in_utc)

    def field_at(self, path: str) -> tuple[str | None, str]:
        return field_at("text" if self.is_free_text else path, self.names)

    def answer(self) -> Any:
        answer = {
            name: value
            for key, name in self.names.items()
            if (value := self.cleaned_data[key]) not in (None, "", [])
        }
        for name, value in answer.items():
            if isinstance(value, datetime):
                answer[name] = value.astimezone(UTC).isoformat()
        return answer["text"] if self.is_free_text else answer


def _field_for(about: dict[str, Any]) -> forms.Field:
    default, choices = about.get("default"), questions.choices_in(about)
    # The value is shown too, since it is what the agent gets.
    offered = [
        (value, display.exposed(title if title == value else f"{title} ({value})"))
        for value, title in choices
    ]
    if about["type"] == "array":
        widget = forms.CheckboxSelectMultiple({"class": "sk-choices"})
        return forms.MultipleChoiceField(choices=offered, initial=default, widget=widget)
    if about["type"] == "boolean":
        yes_or_no = [("", "Choose"), ("true", "Yes"), ("false", "No")]
        return forms.TypedChoiceField(choices=yes_or_no, initial=str(default).lower(), coerce="true".__eq__)
    if about["type"] != "string":
        return NumberField(initial="" if default is None else default)
    if choices:
        return forms.ChoiceField(choices=[("", "Choose"), *offered], initial=default)
    if about.get("format") == "date-time":
        return forms.DateTimeField(widget=forms.TextInput({"type": "datetime-local"}))
    # The agent wrote the default, but it would be sent as the person's answer. So accept only plain text.
    is_plain = isinstance(default, str) and fits_an_input(default) and " ".join(default.split()) == default
    field = TextField(initial=str(default) if is_plain else "")
    if "format" in about:
        field.widget = forms.TextInput({"type": INPUT_TYPES[about["format"]]})
    return field
