"""The policy's page: its editor, its versions, and a box that tries one call."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone

from accounts.callers import SignedInRequest
from core import pages
from core.editors import Editor
from core.fields import DocumentField, Typed
from reviews.models import PolicyVersion
from reviews.policy import differences, shapes, trial, versions
from reviews.policy.rules import Policy, ProposedCall
from reviews.policy.warnings import warnings_on
from reviews.services import impact

FIRST_POLICY = {"default": {"effect": "review", "approvers": {"reviewers": 1}, "timeout": "24h"}, "rules": []}


class PolicyForm(Editor):
    document = DocumentField(label="The policy, as YAML or JSON", as_yaml=True, rows=24, initial=FIRST_POLICY)


def _object_box(label: str, rows: int, example: str) -> DocumentField:
    def is_object(value: Any) -> None:
        if not isinstance(value, dict):
            raise forms.ValidationError(f"Give named fields, such as {example}")

    box = DocumentField(label=label, rows=rows, required=False, validators=[is_object])
    box.widget.attrs["placeholder"] = example
    return box


class CallForm(forms.Form):
    prefix, use_required_attribute = "call", False  # It shares a <form> with the editor.

    tool = forms.CharField(max_length=200)
    arguments = _object_box("Arguments", 3, "{amount: 120, order_id: A-1}")
    facts = _object_box("Facts", 3, "{order: {paid: 84.20, refunded: 0}}")
    agent = forms.CharField(max_length=100, required=False)
    on_behalf_of = forms.CharField(max_length=254, required=False)
    context = DocumentField(rows=2, required=False)
    now = forms.DateTimeField(label="Time", required=False, help_text="Such as 2030-01-31 09:30, in UTC.")

    def call(self) -> ProposedCall:
        defaults = {"arguments": {}, "facts": {}, "now": timezone.now()}
        given: dict[str, Any] = {name: self.cleaned_data[name] or usual for name, usual in defaults.items()}
        return ProposedCall(**self.cleaned_data | given)


@pages.for_administrators
def policy_page(request: SignedInRequest) -> HttpResponse:
    if request.method == "POST":
        form = PolicyForm(request.POST)
        return _try_call(request, form) if "try" in request.POST else _save(request, form)
    latest = PolicyVersion.objects.first()
    wanted = pages.number(request.GET.get("version", ""))
    shown = get_object_or_404(PolicyVersion, number=wanted) if wanted else latest
    form = PolicyForm()
    form.show("document", shown, latest)
    if shown and latest and shown != latest:
        changes = list(differences.between(latest.document, shown.document))
        return render_policy(request, form, earlier=shown, changes=changes)
    return render_policy(request, form)


def _save(request: SignedInRequest, form: PolicyForm) -> HttpResponse:
    if not form.is_valid():
        return render_policy(request, form)
    latest, based_on = PolicyVersion.objects.first(), form.cleaned_data["based_on"]
    if latest and form.is_stale(latest):
        form.catch_up("document", PolicyVersion.objects.filter(number=based_on).first(), latest)
        return render_policy(request, form)
    with pages.errors_on(form, "document"):
        draft, source = form.cleaned_data["document"], form.source("document")
        with impact.measured() as affected:
            saved = versions.save(draft, actor=request.user.actor, based_on=based_on, source=source)
        if saved:
            messages.success(request, f"Version {saved.number} is in force. {affected}")
        elif latest and latest.text != source:
            messages.success(request, "The text is saved. No rule changed, so there is no new version.")
        else:
            messages.success(request, "Nothing had changed.")
        return redirect("admin:reviews_policyversion_changelist")
    return render_policy(request, form)


def _try_call(request: SignedInRequest, form: PolicyForm) -> HttpResponse:
    call_form, draft = CallForm(request.POST), checked_draft(form)
    tried = trial.try_call(draft, call_form.call()) if call_form.is_valid() and draft else None
    return render_policy(request, form, draft=draft, call_form=call_form, trial=tried)


def checked_draft(form: PolicyForm) -> Policy | None:
    if form.is_valid():
        with pages.errors_on(form, "document"):
            return versions.check(form.cleaned_data["document"])
    return None


def render_policy(
    request: SignedInRequest, form: PolicyForm, *, draft: Policy | None = None, **context: Any
) -> HttpResponse:
    """The warnings are about the `draft`, if there is one."""
    typed = {name: request.POST.get(f"call-{name}", "") for name in CallForm.base_fields}
    context.setdefault("call_form", CallForm(initial={name: Typed(text) for name, text in typed.items()}))
    if draft:
        latest = PolicyVersion.objects.first()
        document = form.cleaned_data.get("document") or {}
        context["changes"] = list(differences.between(latest.document if latest else {}, document))
    return pages.page(
        request,
        "reviews/policy.html",
        title="Policy",
        form=form,
        policy=versions.current(),
        versions=PolicyVersion.objects.defer("document", "source"),
        warnings=warnings_on(draft or versions.current(), shapes.recent_calls()),
        **context,
    )
