from datetime import timedelta

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from accounts.callers import SignedInRequest
from core import exactjson, pages
from core.errors import Invalid, Problem
from insights import suggestions
from insights.counting import LONGEST_PERIOD
from insights.figures import figures
from insights.replay import replay
from insights.rollout import rollout
from reviews.pages.policy import PolicyForm, checked_draft, render_policy
from reviews.policy import document, versions
from reviews.services import impact

# A request must not hold a thread for long. The command has no such limit.
LAST_CALLS = 20_000
PERIODS = [7, 30, LONGEST_PERIOD]


@pages.for_administrators
def dashboard(request: SignedInRequest) -> HttpResponse:
    days = _period(request)
    found = figures(days)
    return pages.page(
        request,
        "insights/dashboard.html",
        title="Insights",
        figures=found,
        days=days,
        periods=PERIODS,
        busiest=max(day.total for day in found.days) or 1,
        slowest=max((day.timing.p95 for day in found.days if day.timing), default=timedelta()),
        pending=sum(count for _, count in found.queue),
    )


@pages.for_administrators
def rollout_page(request: SignedInRequest) -> HttpResponse:
    days = _period(request)
    return pages.page(
        request, "insights/rollout.html", title="Rollout", rollout=rollout(days), days=days, periods=PERIODS
    )


def _period(request: SignedInRequest) -> int:
    return next((each for each in PERIODS if str(each) == request.GET.get("days")), 30)


@require_POST
@pages.for_administrators
def replay_page(request: SignedInRequest) -> HttpResponse:
    form = PolicyForm(request.POST)
    draft = checked_draft(form)
    if draft is None:
        return render_policy(request, form)
    if failures := [str(failure) for failure in document.failed_tests(draft)]:
        form.add_error(None, failures)
    return render_policy(request, form, draft=draft, replay=replay(draft, last=LAST_CALLS))


@pages.for_administrators
def suggestions_page(request: SignedInRequest) -> HttpResponse:
    if request.method == "POST":
        try:
            rule, based_on = exactjson.parse(pages.typed(request, "rule")), pages.typed(request, "based_on")
            if not (isinstance(rule, dict) and based_on.isdecimal() and len(based_on) < 9):
                raise Invalid("The form was incomplete.")
            with impact.measured() as affected:
                before = pages.typed(request, "before")
                suggestions.adopt(rule, before, actor=request.user.actor, based_on=int(based_on))
        except Problem as problem:
            messages.error(request, problem.detail)
        else:
            messages.success(
                request, f"Adopted. {affected} If a file holds your policy, copy the rule into it."
            )
            return redirect("admin:reviews_policyversion_changelist")
    found, version = list(suggestions.suggest()), versions.current().version
    return pages.page(
        request, "insights/suggestions.html", title="Suggestions", suggestions=found, version=version
    )
