from django.db import models

from core.fields import ExactJSONField
from core.payloads import kept


class DayCount(models.Model):
    """What became of the reviews that were proposed on one day, by UTC. It can be counted again from them."""

    day = models.DateField(primary_key=True)
    groups = kept(ExactJSONField(help_text="See insights.counting.Group."))
    counted_at = models.DateTimeField()
    is_final = models.BooleanField(help_text="The day is over, and none of its reviews can change any more.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.day.isoformat()
