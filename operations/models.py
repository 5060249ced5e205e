from datetime import datetime

from django.db import models
from django.utils import timezone


class Pulse(models.Model):
    """When a periodic duty was last done, by any process."""

    name = models.CharField(max_length=20, primary_key=True)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name

    @classmethod
    def last(cls, name: str) -> datetime | None:
        return cls.objects.filter(name=name).values_list("at", flat=True).first()

    @staticmethod
    def beat(name: str) -> None:
        now = [Pulse(name=name, at=timezone.now())]
        Pulse.objects.bulk_create(now, update_conflicts=True, unique_fields=["name"], update_fields=["at"])
