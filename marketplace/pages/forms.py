from typing import Any

from django import forms
from django.conf import settings
from django.core.validators import RegexValidator

from core import documents, exactjson
from core.errors import Fault, Invalid, Problem
from core.fields import DocumentField
from marketplace.models import Submission

TEXTS = ["slug", "name", "summary", "description", "changes"]


class SignUpForm(forms.Form):
    username = forms.CharField(
        max_length=40,
        validators=[RegexValidator(r"\A[A-Za-z0-9][A-Za-z0-9_-]*\Z", "Use Latin letters, digits, - and _.")],
        help_text="It is shown on your listings.",
    )
    email = forms.EmailField(max_length=254, help_text="A link to choose your password goes here.")


class SubmissionForm(forms.Form):
    """Reads what was typed or uploaded. `marketplace.drafts` validates it, as it does for the API."""

    name = forms.CharField(required=False)
    slug = forms.CharField(required=False, help_text="Its address, such as refund-helper. It stays yours.")
    summary = forms.CharField(required=False, help_text="One line, for the catalogue's cards.")
    description = forms.CharField(
        required=False, widget=forms.Textarea({"rows": 8}), help_text="Markdown, without HTML or images."
    )
    categories = forms.CharField(required=False, help_text="With commas between.")
    changes = forms.CharField(label="What is new", required=False, widget=forms.Textarea({"rows": 2}))
    manifest = DocumentField(
        required=False,
        as_yaml=True,
        rows=14,
        help_text="JSON or YAML: the tools, agents and hosts that it may use, and any workflow.",
    )
    file = forms.FileField(
        label="Or upload it",
        required=False,
        help_text="A manifest replaces the one above. A whole submission replaces all but what you typed.",
    )
    based_on = forms.IntegerField(required=False, widget=forms.HiddenInput)
    prefilled = forms.CharField(required=False, widget=forms.HiddenInput)  # What an earlier upload wrote.

    def __init__(self, data: Any, files: Any, *, earlier: Submission | None) -> None:
        initial: dict[str, Any] = {"based_on": 0}
        if earlier:
            latest = earlier.listing.submissions.values_list("version", flat=True)[0]
            initial = _as_typed(earlier.content) | {"manifest": earlier.manifest, "based_on": latest}
            initial["changes"] = "" if earlier.state == Submission.State.APPROVED else earlier.changes
        super().__init__(data and data.copy(), files, initial=initial, label_suffix="")
        self.fields["slug"].disabled = bool(earlier)
        limit = settings.SECONDKEY_MAX_BODY_BYTES
        self.too_large = f"This is larger than the limit of {limit:,} bytes (SECONDKEY_MAX_BODY_BYTES)."
        self.fields["file"].widget.attrs |= {"data-max-bytes": limit, "data-too-large": self.too_large}
        self.kept_over_file = ""
        self.file_fault = self._read_upload(self.files["file"]) if "file" in self.files else ""

    def _read_upload(self, file: Any) -> str:
        """Copy an uploaded file into the other fields.

        A browser would drop the file if the form had to be shown again.
        """
        if file.size > settings.SECONDKEY_MAX_BODY_BYTES:
            return self.too_large
        try:
            content = documents.parse(documents.decode(file.read()))
        except Invalid as error:
            return error.detail
        if not isinstance(content, dict):
            return "Expected a manifest: an object with tools, agents, hosts and perhaps a workflow."
        if content.keys() & {"steps", "definition"}:
            return 'This is a bare workflow. Put its definition under "workflow", beside what it may use.'
        filled = {}
        if "manifest" in content:
            if unknown := content.keys() - {*TEXTS, "categories", "manifest"}:
                return f'Unknown key "{min(unknown)}".'
            given = _as_typed(content)
            if (
                self.fields["slug"].disabled
                and given.pop("slug", self.initial["slug"]).lower() != self.initial["slug"]
            ):
                return f'This file is for another listing. Its slug must be "{self.initial["slug"]}".'
            filled = self._not_typed_over(given)
        filled["manifest"] = documents.to_yaml(content.get("manifest", content))
        for name, text in filled.items():
            self.data[name] = text  # type: ignore[index]
        return ""

    def _not_typed_over(self, given: dict[str, str]) -> dict[str, str]:
        """The file's texts, except where the person has typed something else. They are told of those."""
        kept = [name for name, text in given.items() if text and self._is_typed(name, other_than=text)]
        if kept:
            labels = ", ".join(str(self[name].label).lower() for name in kept)
            self.kept_over_file = f"What you typed was used in place of the file's {labels}."
        filled = {name: text for name, text in given.items() if text and name not in kept}
        return filled | {"prefilled": " ".join(_digest(name, text) for name, text in filled.items())}

    def _is_typed(self, name: str, *, other_than: str) -> bool:
        untouched = {_digest(name, text) for text in ("", self.initial.get(name, ""), other_than)}
        return _digest(name, self.data.get(name, "")) not in {
            *untouched,
            *self.data.get("prefilled", "").split(),
        }

    def clean_file(self) -> None:
        if self.file_fault:
            raise forms.ValidationError(self.file_fault)

    def clean(self) -> None:
        if len(self.data.get("manifest", "").encode()) > 2 * settings.SECONDKEY_MAX_BODY_BYTES:
            self.add_error("manifest", self.too_large)

    def draft(self) -> dict[str, Any]:
        texts = {name: self.cleaned_data[name].replace("\r\n", "\n") for name in TEXTS}
        categories = [name.strip() for name in self.cleaned_data["categories"].split(",") if name.strip()]
        return texts | {"categories": categories, "manifest": self.cleaned_data["manifest"]}

    def show(self, problem: Problem) -> None:
        """Attach each fault to its field."""
        if "version" in problem.extra:
            self.data["based_on"] = problem.extra["version"]  # type: ignore[index]
        for fault in problem.faults or [
            Fault("slug" if problem.code == "slug_taken" else "", problem.detail)
        ]:
            field, _, inside = fault.path.replace("[", ".[").partition(".")
            place = inside.replace(".[", "[") if field == "manifest" else ""
            self.add_error(field if field in self.fields else None, str(fault._replace(path=place)))


def _digest(name: str, text: str) -> str:
    """Browsers change line endings, and drop them from a one-line field."""
    return exactjson.digest([name, "".join(text.replace("\r", "").split("\n")).strip()])[:16]


def _as_typed(content: dict[str, Any]) -> dict[str, Any]:
    texts = {name: str(content[name]) for name in TEXTS if content.get(name)}
    categories = content.get("categories") or ""
    return texts | {
        "categories": ", ".join(map(str, categories)) if isinstance(categories, list) else str(categories)
    }
