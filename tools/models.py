from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.functional import cached_property

from accounts.models import Runnable
from core import exactjson, placeholders
from core.errors import Invalid, near_misses, suggest
from core.fields import ExactJSONField, validate_name
from tools import destinations


class Tool(Runnable):
    name = models.CharField(max_length=200, unique=True, validators=[validate_name])
    description = models.TextField(blank=True)
    summary = models.CharField(
        max_length=300,
        blank=True,
        help_text="One line for reviewers: Refund {{amount}} on order {{order_id}}",
    )
    schema = ExactJSONField(null=True, blank=True)
    identity = ExactJSONField(null=True, blank=True)
    secret_fields = ExactJSONField(null=True, blank=True)
    facts = ExactJSONField(null=True, blank=True)
    requires_approval = models.BooleanField(default=False, help_text="Every call goes to a person.")

    audited = [
        "name",
        "description",
        "summary",
        "schema",
        "identity",
        "secret_fields",
        "requires_approval",
        "runner",
        "fact_sources",
        "idempotent",
        "max_parallel",
    ]

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def fact_sources(self) -> str | None:
        """For the audit trail: their names and a digest, because a source may hold a credential."""
        digest = exactjson.digest(self.facts, salt=settings.SECRET_KEY)[:12]
        return f"{', '.join(self.facts)} {digest}" if self.facts else None

    @cached_property
    def terms(self) -> str:
        """A digest of the settings that affect how a call to this tool is judged."""
        goes_to = destinations.of_runs(self.runs).digest
        return exactjson.digest([self.schema, self.requires_approval, self.secret_fields, goes_to])

    def clean(self) -> None:
        try:
            references = placeholders.references(self.summary)
        except Invalid as error:
            raise ValidationError({"summary": error.detail}) from None
        for reference in references if self.facts else []:
            match reference.parts:
                case ["facts", name, *_] if name not in self.facts:
                    raise ValidationError(
                        {"summary": f'There is no fact "{name}". {suggest(name, self.facts)}'}
                    )
        if self.runs and self.name in ("sql", "email", "http"):
            raise ValidationError(f'"{self.name}" is built in, so it cannot have a runner.')
        # A secret field in the wrong letter case would mask nothing, and nobody would be told.
        declared = self.schema.get("properties", {}) if isinstance(self.schema, dict) else {}
        for field in ("identity", "secret_fields"):
            for word, name in near_misses(getattr(self, field) or [], declared):
                raise ValidationError({field: f'The schema has no "{word}". Did you mean "{name}"?'})


class Database(models.Model):
    """For the sql tool and for facts. Only the configuration file can set one."""

    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    url = models.TextField()

    audited = ["name", "address"]

    def __str__(self) -> str:
        return self.name

    @property
    def address(self) -> str:
        """A digest of `url` for the audit trail, because it may hold a password."""
        return exactjson.digest(self.url, salt=settings.SECRET_KEY)[:12]
