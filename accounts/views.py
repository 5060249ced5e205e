"""Pages for anyone with an account, whether or not they have a role."""

from typing import Any

from django.contrib import admin, messages
from django.contrib.auth import login
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts import invitations, keys, people
from accounts.callers import SignedInRequest
from accounts.forms import AwayForm, FirstAdministratorForm, KeyForm, NoticesForm
from accounts.models import Agent, Caller
from accounts.sign_in import passwords
from audit import trail
from core.errors import Conflict
from core.links import base_url
from core.pages import errors_at_fields, page

BACKEND = "django.contrib.auth.backends.ModelBackend"


@never_cache
def first_run(request: HttpRequest, token: str) -> HttpResponse:
    if not invitations.is_first_run(token):
        return page(request, "accounts/first_run.html", status=410, title="This link no longer works")
    form = FirstAdministratorForm(request.POST or None)
    if form.is_valid():
        try:
            invitations.create_first_administrator(form.save(commit=False))
        except Conflict:
            return redirect(request.path)
        login(request, form.instance, BACKEND)
        return redirect("admin:index")
    return page(request, "accounts/first_run.html", title="Create the first administrator", form=form)


class RecordsNewPassword(auth_views.PasswordContextMixin):
    request: HttpRequest
    success_url: Any = reverse_lazy("admin:index")

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return admin.site.each_context(self.request) | super().get_context_data(**kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)  # type: ignore[misc]
        trail.record("person.password_set", form.user, actor=form.user.actor)
        messages.success(self.request, "Your password is set.")
        return response


class Invitation(RecordsNewPassword, auth_views.PasswordResetConfirmView):
    title = "Choose a password"
    template_name = "accounts/invitation.html"
    token_generator = invitations.tokens

    def form_valid(self, form: Any) -> HttpResponse:
        super().form_valid(form)
        passwords.unlock(form.user)
        # Not Django's own login, or a reset link would be a way around the second factor.
        return passwords.finish(self.request, form.user, str(self.success_url))


class ChangePassword(RecordsNewPassword, auth_views.PasswordChangeView):
    title = "Change password"
    template_name = "pages/form.html"


@never_cache
@login_required
def my_keys(request: SignedInRequest) -> HttpResponse:
    form = KeyForm(request.POST or None)
    if form.is_valid():
        return new_key(request, request.user, **form.cleaned_data)
    return page(request, "accounts/keys.html", title="My keys", form=form, keys=request.user.keys.all())


@require_POST
@login_required
def revoke_my_key(request: SignedInRequest, key_id: int) -> HttpResponse:
    key = get_object_or_404(request.user.keys, pk=key_id)
    keys.revoke(key, actor=request.user.actor)
    messages.success(request, f"{key} is revoked.")
    return redirect("my-keys")


@login_required
def away(request: SignedInRequest) -> HttpResponse:
    if (me := request.user).is_outsider:
        raise PermissionDenied  # The form lists everyone.
    form = AwayForm(me, request.POST or None)
    if form.is_valid():
        with errors_at_fields(form, until="back_on"):
            people.set_away(me, form.until(), form.cleaned_data["deputy"], actor=me.actor)
            messages.success(request, "You are marked as away." if me.is_away else "You are marked as here.")
            for person in people.covered_by(me) if me.is_away else []:
                warning = f"You are the deputy of {person}, who is away too. Your deputy does not cover them."
                messages.warning(request, warning)
            return redirect("admin:index")
    return page(request, "pages/form.html", title="Away and deputy", form=form, submit="Save")


@login_required
def notices(request: SignedInRequest) -> HttpResponse:
    form = NoticesForm(request.POST or None, instance=request.user)
    if form.is_valid():
        trail.save(form.instance, actor=request.user.actor)
        messages.success(request, "Saved.")
        return redirect("notices")
    return page(request, "pages/form.html", title="Notices", form=form, submit="Save")


def new_key(request: SignedInRequest, holder: Caller, **details: Any) -> HttpResponse:
    """Issue a key and show it. There is no redirect, so that no session or cookie ever holds it."""
    try:
        secret = keys.issue(holder, actor=request.user.actor, **details)
    except Conflict as refusal:
        messages.warning(request, refusal.detail)
        return redirect("admin:accounts_key_changelist" if isinstance(holder, Agent) else "my-keys")
    return page(
        request,
        "accounts/new_key.html",
        title=f"New key for {holder}",
        secret=secret,
        for_agent=isinstance(holder, Agent),
        base_url=base_url(),
    )
