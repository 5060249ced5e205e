from typing import Any

from allauth.account.utils import perform_login
from axes.utils import reset
from django.conf import settings
from django.contrib.auth.views import LoginView
from django.dispatch import Signal
from django.http import HttpRequest, HttpResponse

from accounts.forms import ForgottenForm, SignInForm
from accounts.models import User
from core import durations
from core.pages import page

# Sent with `person`. The outbox, which is above this app, mails the link.
reset_requested = Signal()


class SignIn(LoginView):
    form_class = SignInForm
    template_name = "accounts/sign_in.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        about = {"title": "Sign in to Secondkey", "by_company": bool(settings.SECONDKEY_OIDC_ISSUER)}
        return super().get_context_data(**kwargs) | about | {"can_sign_up": settings.SECONDKEY_SIGN_UP}

    def form_valid(self, form: Any) -> HttpResponse:
        return finish(self.request, form.get_user(), self.get_success_url())


def finish(request: HttpRequest, person: User, next_url: str) -> HttpResponse:
    """Signs them in, after their second factor if they have one."""
    return perform_login(request, person, redirect_url=next_url)


def locked_out(request: HttpRequest, *_: Any) -> HttpResponse:
    pause = durations.in_words(settings.AXES_COOLOFF_TIME)
    return page(
        request, "accounts/locked_out.html", status=429, title="Too many failed sign-ins", pause=pause
    ).render()


def unlock(person: User) -> None:
    reset(username=person.username)


def forgotten(request: HttpRequest) -> HttpResponse:
    form = ForgottenForm(request.POST or None)
    if not form.is_valid():
        return page(request, "accounts/forgotten.html", title="Reset your password", form=form)
    name = form.cleaned_data["name"]
    named = User.objects.filter(username__iexact=name) | User.objects.filter(email__iexact=name)
    # Skip company accounts. A password would still work after the company closed the account.
    for person in named.filter(is_active=True, socialaccount=None):
        reset_requested.send(None, person=person)
    return page(request, "accounts/forgotten.html", title="Check your email")
