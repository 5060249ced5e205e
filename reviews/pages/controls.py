"""Pages for the stop switch and grants."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from accounts.callers import SignedInRequest
from accounts.models import Agent
from core import pages
from core.errors import Invalid
from reviews.models import Grant, Stop
from reviews.policy import versions
from reviews.policy.rules import Effect
from reviews.services import grants, stops

EVERYTHING = "everything"


class StopForm(forms.Form):
    """Nothing is chosen at first, so that a stray Enter cannot stop every agent."""

    agent = forms.ChoiceField(
        label="What to stop",
        choices=lambda: [
            ("", "Choose…"),
            ("One agent", list(Agent.objects.values_list("pk", "name"))),
            ("All agents and workflows", [(EVERYTHING, "Everything")]),
        ],
        error_messages={"required": "Choose an agent, or everything."},
    )
    reason = forms.CharField(required=False, help_text="Agents are told this.")

    def clean_agent(self) -> Agent | None:
        chosen = self.cleaned_data["agent"]
        return None if chosen == EVERYTHING else Agent.objects.get(pk=chosen)


class GrantForm(forms.Form):
    agent = forms.ModelChoiceField(Agent.objects.filter(is_active=True), to_field_name="name")
    tool = forms.CharField(max_length=200)
    rule = forms.ChoiceField(help_text="Only calls that this rule sends to review are covered.")
    run_id = forms.CharField(label="Run", max_length=200, help_text="The run_id that the agent will send.")
    node_id = forms.CharField(
        label="Node", max_length=200, required=False, help_text="Empty means the whole run."
    )

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        reviewing = [rule.name for rule in versions.current().every_rule() if rule.effect == Effect.REVIEW]
        self.fields["rule"] = forms.ChoiceField(
            choices=[(name, name) for name in reviewing], help_text=self.fields["rule"].help_text
        )


@pages.for_administrators
def stops_page(request: SignedInRequest) -> HttpResponse:
    if "lift" in request.POST:
        chosen = request.POST.get("agent")
        agent = get_object_or_404(Agent, pk=pages.number(chosen)) if chosen else None
        stops.lift(agent, actor=request.user.actor)
        messages.success(request, f"The stop for {agent or EVERYTHING} is lifted.")
        return redirect(request.path)
    form = StopForm(request.POST or None)
    if form.is_valid():
        with pages.errors_at_fields(form):
            agent = form.cleaned_data["agent"]
            if Stop.objects.filter(agent=agent).exists():
                raise Invalid.at("agent", "That is stopped already. Lift it first to give another reason.")
            stops.stop(agent, actor=request.user.actor, reason=form.cleaned_data["reason"])
            messages.success(request, f"The stop switch is on for {agent or EVERYTHING}.")
            return redirect(request.path)
    return pages.page(request, "reviews/stops.html", title="Stop switch", form=form, stops=Stop.objects.all())


def grants_page(request: SignedInRequest) -> HttpResponse:
    form = GrantForm(request.POST or None)
    if form.is_valid():
        with pages.errors_at_fields(form):
            grants.give(actor=request.user, **form.cleaned_data | {"agent": form.cleaned_data["agent"].name})
            return redirect(request.path)
    live = (
        Grant.objects.visible_to(request.user).live().select_related("giver", "agent").order_by("-created_at")
    )
    return pages.page(request, "reviews/grants.html", title="Inbox", form=form, grants=live)


@require_POST
def revoke_grant(request: SignedInRequest, grant_id: UUID) -> HttpResponse:
    pages.or_404(lambda: grants.revoke(grant_id, actor=request.user))
    messages.success(request, "Revoked. The next call waits for a person.")
    return redirect("admin:reviews_grants")
