import base64
import secrets
from typing import Any, ClassVar

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import Group, PermissionsMixin
from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.functional import cached_property

from audit import trail
from audit.actors import COMMAND_LINE, Actor
from core import exactjson, names
from core.db.changes import SavesChanges
from core.fields import ExactJSONField, validate_name

REVIEWERS = "reviewers"
MARKETPLACE_ADMINS = "marketplace-admins"
BUILT_IN_ROLES = [REVIEWERS, MARKETPLACE_ADMINS]
USERNAME_CHARACTERS = r"\w.@+'-"
validate_username = RegexValidator(
    rf"\A[{USERNAME_CHARACTERS}]+\Z", "Use letters, digits and . @ + - _ ' only."
)


def handle(name: str) -> str:
    """Normalise a username or an email address, so that two can be compared."""
    return names.normalise(name).lower()


class UserManager(BaseUserManager["User"]):
    def create_user(
        self, username: str, email: str = "", password: str | None = None, **fields: Any
    ) -> "User":
        user = self.model(username=username, email=email, **fields)
        user.set_password(password)
        user.save()
        return user

    def create_superuser(self, username: str, email: str = "", password: str | None = None) -> "User":
        """Used by Django's createsuperuser command."""
        user = self.model(username=username, email=email, is_superuser=True)
        user.set_password(password)
        trail.save(user, actor=COMMAND_LINE)
        return user

    def known_as(self, name: str) -> "User | None":
        if not (wanted := handle(name)):
            return None
        found = self.filter(Q(username__iexact=wanted) | Q(email__iexact=wanted), is_outsider=False).order_by(
            "pk"
        )
        return min(found, key=lambda user: handle(user.username) != wanted, default=None)

    def signing_in_as(self, name: str) -> "User | None":
        """Find a person by username, or by an email address that only one active person has."""
        if person := self.filter(username=name).first() or self.filter(username__iexact=name).first():
            return person
        sharing = list(self.filter(email__iexact=name, is_active=True)) if "@" in name else []
        found = [each for each in sharing if not each.is_outsider] or sharing
        return found[0] if len(found) == 1 else None

    def name_one_person(self, name: str, other: str) -> bool:
        """Whether two names mean the same person, as a username and an email address can.

        Two empty names match.
        """
        if handle(name) == handle(other):
            return True
        person = self.known_as(name)
        return person is not None and person == self.known_as(other)


class User(AbstractBaseUser, PermissionsMixin, SavesChanges):
    username = models.CharField(max_length=150, unique=True, validators=[validate_username])
    name = models.CharField("full name", max_length=150, blank=True)
    email = models.EmailField(blank=True, help_text="Notices go here.")
    is_active = models.BooleanField(
        "active", default=True, help_text="An inactive person cannot sign in, and their keys stop working."
    )
    is_superuser = models.BooleanField(
        "administrator", default=False, help_text="Configures Secondkey. Decides nothing without a role."
    )
    is_auditor = models.BooleanField(
        "auditor",
        default=False,
        db_default=False,
        help_text="Reads every review, run and event, and can change nothing. Their roles give no vote.",
    )
    is_outsider = models.BooleanField(
        "outside submitter",
        default=False,
        help_text="They signed up by themselves, so nobody vouches for their name. They can hold no role.",
    )
    wants_digest = models.BooleanField(
        "hourly digest",
        default=False,
        help_text="One email an hour for new reviews. Urgent ones still come at once.",
    )
    time_zone = models.CharField(
        max_length=50, default="UTC", help_text="For emails. Pages follow the browser."
    )
    away_until = models.DateTimeField(null=True, blank=True, help_text="Until then they get no notices.")
    deputy = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="Decides in their place, with their roles, while they are away.",
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    signed_out_at = models.DateTimeField(
        null=True, editable=False, help_text="Their sessions and password links from before this do not work."
    )

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "username"
    EMAIL_FIELD = "email"
    REQUIRED_FIELDS = ["email"]
    audited = [
        "username",
        "name",
        "email",
        "is_active",
        "admin",
        "auditor",
        "is_outsider",
        "roles",
        "away_until",
        "deputy",
        "wants_digest",
    ]

    class Meta:
        verbose_name = "person"
        verbose_name_plural = "people"
        ordering = ["username"]
        constraints = [
            models.UniqueConstraint(
                Lower("username"),
                name="username_in_any_case",
                violation_error_message="Someone has that username already, in other letter case.",
            )
        ]

    def clean(self) -> None:
        super().clean()
        if self.is_auditor and self.is_superuser:
            raise ValidationError("An auditor can change nothing, so they cannot be an administrator too.")

    @property
    def actor(self) -> Actor:
        return Actor("person", self.username, str(self.pk))

    @property
    def admin(self) -> bool:
        return self.is_superuser

    @property
    def auditor(self) -> bool:
        return self.is_auditor

    @property
    def reads_everything(self) -> bool:
        """Every review, run and event."""
        return self.is_superuser or self.is_auditor

    @property
    def roles(self) -> list[str]:
        return sorted(role.name for role in self.groups.all())

    @cached_property
    def role_ids(self) -> frozenset[int]:
        """The ids of their own roles, and of the roles of anyone who is away and has them as deputy."""
        if self.is_auditor:
            return frozenset()
        away = Q(user__deputy=self, user__away_until__gt=timezone.now(), user__is_active=True)
        held = User.groups.through.objects.filter(Q(user=self) | away, user__is_auditor=False)
        return frozenset(held.values_list("group", flat=True))

    @property
    def is_away(self) -> bool:
        return self.away_until is not None and self.away_until > timezone.now()

    @property
    def is_staff(self) -> bool:
        """Django checks this before it opens the admin. Any role is enough."""
        return not self.is_outsider and (self.reads_everything or bool(self.role_ids))

    @property
    def handles(self) -> list[str]:
        """The names that an agent can give as `on_behalf_of`.

        An outsider has none, since they could have signed up with anyone's name.
        """
        return [] if self.is_outsider else [handle(name) for name in (self.username, self.email) if name]

    def can_stand_in_for(self, person: "User") -> bool:
        return self != person and self.is_active and not (self.is_outsider or self.is_auditor)

    @property
    def sign_out_stamp(self) -> str:
        return str(self.signed_out_at.timestamp()) if self.signed_out_at else ""

    def get_session_auth_hash(self) -> str:
        """Django ends a session when this changes."""
        usual, stamp = super().get_session_auth_hash(), self.sign_out_stamp
        return salted_hmac(stamp, usual, algorithm="sha256").hexdigest() if stamp else usual

    @property
    def long_name(self) -> str:
        """For choosing among people."""
        return f"{self.name} ({self.username})" if self.name else self.username

    def get_full_name(self) -> str:
        return self.name or self.username


class Role(Group):
    audited = ["name"]

    class Meta:
        proxy = True
        ordering = ["name"]

    def clean(self) -> None:
        validate_name(self.name)
        if not Role.objects.filter(pk=self.pk, name=self.name).exists():
            self._check_name_is_free()

    def _check_name_is_free(self) -> None:
        # Not a constraint, because an older database may hold both "Finance" and "finance".
        wanted = names.fold(self.name)
        for other in Role.objects.exclude(pk=self.pk):
            if names.fold(other.name) == wanted:
                raise ValidationError({"name": f'There is a role "{other}" already.'})
        for former in FormerRoleName.objects.exclude(role=self.pk):
            if names.fold(former.name) == wanted:
                raise ValidationError({"name": f'"{former}" still stands for the role "{former.role}".'})


class FormerRoleName(models.Model):
    """A name that a role had. It still means that role, because saved definitions never change."""

    name = models.CharField(max_length=150, unique=True)
    role = models.ForeignKey(Role, models.CASCADE, related_name="former_names")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


def new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class Runnable(SavesChanges):
    """An agent or a tool. With `runs`, the server can call it."""

    runs = ExactJSONField(null=True, blank=True)
    idempotent = models.BooleanField(
        default=False, help_text="It is safe to call again, with the same Idempotency-Key, after a crash."
    )
    max_parallel = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="How many calls to it may run at once, on all workers together. Empty means no limit.",
    )
    signing_secret = models.CharField(
        max_length=100,
        default=new_signing_secret,
        editable=False,
        help_text="Calls over HTTP are signed with this, as Standard Webhooks.",
    )

    class Meta:
        abstract = True

    @property
    def runner(self) -> str | None:
        """A digest of `runs` for the audit trail, because `runs` may hold a credential."""
        return (
            self.runs
            and f"{next(iter(self.runs))} {exactjson.digest(self.runs, salt=settings.SECRET_KEY)[:12]}"
        )


class Agent(Runnable):
    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    description = models.TextField(blank=True)
    owner = models.ForeignKey(
        User,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="agents",
        help_text="Can read this agent's reviews, and is told when one expires.",
    )
    is_active = models.BooleanField(
        "active", default=True, help_text="An inactive agent's keys stop working."
    )
    is_installed = models.BooleanField(default=False, editable=False, help_text="From the marketplace.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    audited = ["name", "description", "owner", "is_active", "runner", "idempotent", "max_parallel"]
    is_authenticated = True  # An agent stands in for `request.user` in the API.

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def actor(self) -> Actor:
        return Actor("agent", self.name, str(self.pk))


Caller = User | Agent


class Key(models.Model):
    """An API key. Only its digest is kept."""

    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField("key", max_length=20, editable=False)
    label = models.CharField(max_length=100, blank=True, help_text="Where it is used, such as “staging”.")
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="keys")
    user = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="keys")
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField(null=True, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False, help_text="To the nearest minute.")
    revoked_at = models.DateTimeField(null=True, editable=False)
    mcp_server = models.CharField(
        max_length=60, db_default="", default="", editable=False, help_text="It works only at this endpoint."
    )
    form_id = models.UUIDField(
        null=True, unique=True, editable=False, help_text="Of the form that made it, which makes only one."
    )

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.CheckConstraint(
                condition=Q(agent__isnull=True, user__isnull=False)
                | Q(agent__isnull=False, user__isnull=True),
                name="key_has_one_holder",
            )
        ]

    def __str__(self) -> str:
        return f"{self.hint}…"

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def holder(self) -> Caller:
        holder = self.agent or self.user
        assert holder
        return holder
