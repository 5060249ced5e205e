"""Forms that edit a document which has numbered versions: the policy, or a workflow's definition."""

import difflib
from typing import Any, NamedTuple, Protocol

from django import forms

from core import comments, exactjson
from core.fields import Typed

MAX_COMPARED_LINES = 5000


class Saved(Protocol):
    number: int
    created_by: str

    @property
    def text(self) -> str: ...


class Missed(NamedTuple):
    """What someone else saved while the editor was open."""

    title: str
    lines: list[tuple[str, str]]


def stamp(latest: Saved | None) -> dict[str, Any]:
    """The hidden values by which a form knows that it has gone stale."""
    return {"based_on": latest.number if latest else 0, "seen": _digest(latest)}


def _digest(version: Saved | None) -> str:
    return exactjson.digest(version.text if version else "")


class Editor(forms.Form):
    """Keeps the text as it was typed. A stale form shows what was missed, and can then be sent again."""

    based_on = forms.IntegerField(widget=forms.HiddenInput, required=False)
    # Comments can change without a new version.
    seen = forms.CharField(widget=forms.HiddenInput, required=False)
    missed: Missed | None = None

    def show(self, field: str, version: Saved | None, latest: Saved | None) -> None:
        self.initial = {**self.initial, **stamp(latest), **({field: Typed(version.text)} if version else {})}

    def source(self, field: str) -> str:
        return "" if self.fields[field].disabled else comments.tidy(self.data.get(field, ""))

    def is_stale(self, latest: Saved | None) -> bool:
        based_on, seen = self.cleaned_data.get("based_on"), self.cleaned_data.get("seen")
        return based_on not in (None, latest.number if latest else 0) or seen not in ("", _digest(latest))

    def catch_up(self, field: str, base: Saved | None, latest: Saved) -> None:
        before = base.text if base and base.number != latest.number else self.source(field)
        title = f"What changed, up to version {latest.number} by {latest.created_by}"
        if not base or base.number == latest.number:
            title = f"How version {latest.number} now differs from your text"
        self.missed = Missed(title, _changed_lines(before, latest.text))
        self.data = self.data.copy()  # type: ignore[attr-defined]
        for name, value in stamp(latest).items():
            self.data[name] = value
        self.add_error(
            None,
            f"It was changed meanwhile, and is now at version {latest.number}. Nothing was saved, "
            "and your text is kept. Copy in what you want of that change, then save again to replace it.",
        )


def _changed_lines(before: str, after: str) -> list[tuple[str, str]]:
    old, new = (text.splitlines()[:MAX_COMPARED_LINES] for text in (before, after))
    kinds = {"-": "removed", "+": "added", " ": "same"}
    lines = list(difflib.unified_diff(old, new, n=2, lineterm=""))[2:]
    return [(kinds[line[0]], line[1:]) if line[0] in kinds else ("same", "…") for line in lines]
