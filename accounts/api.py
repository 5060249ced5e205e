from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from accounts import people
from accounts.callers import member
from accounts.models import User
from core.configuration import find
from core.validation import Strict, Text


class Absence(Strict):
    until = serializers.DateTimeField(required=False, allow_null=True, help_text="Leave it out to come back.")
    deputy = Text(
        required=False, allow_null=True, help_text="A username. They decide in your place meanwhile."
    )


class Away(APIView):
    @extend_schema(
        summary="Say that you are away, or back", tags=["people"], request=Absence, responses=Absence
    )
    def post(self, request: Request) -> Response:
        me, body = member(request), Absence.check(request.data)
        deputy = find(User, body["deputy"], "deputy", key="username") if body.get("deputy") else None
        people.set_away(me, body.get("until"), deputy, actor=me.actor)
        return Response(Absence({"until": me.away_until, "deputy": me.deputy}).data)
