"""Which reviews a list starts from."""

from rest_framework import serializers
from rest_framework.request import Request

from accounts.callers import caller
from accounts.models import Caller, User
from core.errors import Forbidden
from core.validation import Text
from reviews.models import Review
from reviews.models.querysets import ReviewQuerySet
from reviews.search.query import MAX_QUERY_CHARS, Found, search


class Scope(serializers.Serializer):
    scope = serializers.ChoiceField(
        ["mine", "all"],
        required=False,
        allow_blank=True,
        help_text="`all` is for administrators and auditors, and is an auditor's default.",
    )
    q = Text(required=False, max_length=MAX_QUERY_CHARS, help_text="Words that it holds, in any letter case.")


def reviews_for(request: Request) -> Found:
    query, who = Scope(data=request.query_params), caller(request)
    query.is_valid(raise_exception=True)
    return search(_in_scope(query.validated_data.get("scope"), who), query.validated_data.get("q", ""), who)


def _in_scope(scope: str | None, who: Caller) -> ReviewQuerySet:
    person = who if isinstance(who, User) else None
    scope = scope or ("all" if person and person.is_auditor else "mine")
    if scope == "mine":
        return Review.objects.concerning(who)
    if not (person and person.reads_everything):
        raise Forbidden("Only an administrator or an auditor can list every review.", code="auditor_only")
    return Review.objects.visible_to(person)
