from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse

from core.errors import Problem
from marketplace.pages.base import page
from marketplace.pages.forms import SignUpForm
from marketplace.services import submitters


def sign_up(request: HttpRequest) -> HttpResponse:
    if not settings.SECONDKEY_SIGN_UP:
        raise Http404
    form = SignUpForm(request.POST or None, label_suffix="")
    if form.is_valid():
        try:
            submitters.sign_up(**form.cleaned_data)
        except Problem as problem:
            form.add_error(
                "username" if problem.faults else None,
                "That username is taken." if problem.faults else problem.detail,
            )
        else:
            return page(request, "sign_up", title="Check your email", email=form.cleaned_data["email"])
    return page(request, "sign_up", title="Sign up to submit agents", form=form)
