from django.db import models


class ConfigurationChange(models.Model):
    """Marks the latest write to the configuration. Only the triggers of `core.db.triggers` write here."""

    id = models.BigIntegerField(primary_key=True, help_text="A random number.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.pk)
