"""Installing and upgrading in the admin. Each button names the version whose powers the page showed."""

from functools import partial

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from accounts.callers import SignedInRequest
from core import pages
from core.pages import number
from marketplace.api.serializers import Install
from marketplace.models import Installation
from marketplace.pages.base import attempt, outcome
from marketplace.services import installs
from reviews.policy import versions
from reviews.policy.rules import Effect


@pages.for_administrators
def install_page(request: SignedInRequest, slug: str) -> HttpResponse:
    preview = pages.or_404(lambda: installs.preview(slug, number(request.GET.get("version", "")) or None))
    made: list[Installation] = []

    def install() -> str:
        chosen = {"version": number(pages.typed(request, "version")), "name": pages.typed(request, "name")}
        made.append(installs.install(slug, actor=request.user, **Install.check(chosen)))
        return f"Installed as {made[0]}."

    failure = attempt(request, install, "name") if request.method == "POST" else None
    if made:
        return redirect(made[0])
    return pages.page(
        request,
        "marketplace/install.html",
        **outcome(request, failure),
        title="Install",
        preview=preview,
        allowing=_allowing(preview),
        installations=preview.submission.listing.installations.filter(removed_at=None),
        name=request.POST.get("name", preview.name),
    )


@pages.for_administrators
def installation_page(request: SignedInRequest, installation_id: int) -> HttpResponse:
    installation, failure = get_object_or_404(Installation, pk=installation_id), None
    if request.method == "POST" and not (failure := attempt(request, partial(_act, request, installation))):
        return redirect(installation)
    upgrade = installs.preview_upgrade(installation)
    return pages.page(
        request,
        "marketplace/installation.html",
        **outcome(request, failure),
        title="Installation",
        installation=installation,
        missing=list(installs.missing_here(installation.submission.declared)),
        preview=upgrade,
        allowing=_allowing(upgrade) if upgrade else [],
    )


def _act(request: SignedInRequest, installation: Installation) -> str:
    if "uninstall" in request.POST:
        installs.uninstall(installation.name, actor=request.user)
        return "Uninstalled. Its open runs and reviews are cancelled."
    version = number(pages.typed(request, "version"))
    installs.upgrade(installation.name, version, actor=request.user)
    return f"It is now at version {version}."


def _allowing(preview: installs.Preview) -> list[str]:
    """The allow rules that could let one of its new calls through without a person."""
    as_tool = {"tool": "{}", "agent": "agent:{}", "host": "http"}
    tools = [as_tool[power.kind].format(power.name) for power in preview.new_powers if power.kind in as_tool]
    return [
        rule.name
        for rule in versions.current().every_rule()
        if rule.effect == Effect.ALLOW
        and rule.covers_agent(preview.name)
        and any(map(rule.covers_tool, tools))
    ]
