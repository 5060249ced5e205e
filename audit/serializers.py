from rest_framework import serializers

from audit.models import Event
from core.validation import JSONObject


class EventSerializer(serializers.ModelSerializer):
    actor = serializers.CharField(source="actor_name")
    data = JSONObject(source="details")  # type: ignore[assignment]

    class Meta:
        model = Event
        fields = ["id", "type", "created_at", "actor", "actor_kind", "data"]
