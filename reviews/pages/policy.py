"""The policy's page."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from accounts.callers import SignedInRequest
from core import pages
from core.fields import DocumentField
from core.pages import number
from reviews.models import PolicyVersion
from reviews.policy import versions
from reviews.services import impact

FIRST_POLICY = {"default": {"effect": "review", "approvers": {"reviewers": 1}, "timeout": "24h"}, "rules": []}


class PolicyForm(forms.Form):
    document = DocumentField(label="The policy, as YAML or JSON", as_yaml=True, rows=24)
    based_on = forms.IntegerField(widget=forms.HiddenInput)


@pages.for_administrators
def policy_page(request: SignedInRequest) -> HttpResponse:
    latest = PolicyVersion.objects.first()
    wanted = number(request.GET.get("version", ""))
    shown = get_object_or_404(PolicyVersion, number=wanted) if wanted else latest
    initial = {
        "document": shown.document if shown else FIRST_POLICY,
        "based_on": latest.number if latest else 0,
    }
    form = PolicyForm(request.POST or None, initial=initial)
    if form.is_valid():
        with pages.errors_on(form, "document"):
            draft, based_on = form.cleaned_data["document"], form.cleaned_data["based_on"]
            with impact.measured() as affected:
                saved = versions.save(draft, actor=request.user.actor, based_on=based_on)
            said = f"Version {saved.number} is in force. {affected}" if saved else "Nothing had changed."
            messages.success(request, said)
            return redirect("admin:reviews_policyversion_changelist")
    return render_policy(request, form, earlier=shown if shown != latest else None)


def render_policy(request: SignedInRequest, form: PolicyForm, **context: Any) -> HttpResponse:
    return pages.page(
        request,
        "reviews/policy.html",
        title="Policy",
        form=form,
        policy=versions.current(),
        versions=PolicyVersion.objects.defer("document")[:10],
        warnings=list(versions.approver_shortages()),
        **context,
    )
