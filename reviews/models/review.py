import secrets
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.utils import timezone
from django.utils.functional import cached_property
from django_fsm import RETURN_VALUE, FSMField, transition

from accounts import directory
from accounts.models import Agent, User
from audit.actors import Actor
from core import exactjson, payloads
from core.db.rows import Row
from core.fields import ExactJSONField
from core.links import base_url, page_of
from core.payloads import BACKGROUND, HASHED, LARGE, MASKED, kept, payload
from notifications.models import Receiver
from reviews.models.parts import seat_counts
from reviews.models.querysets import ReviewQuerySet
from reviews.models.states import Execution, Kind, OnTimeout, State, VoidReason
from reviews.models.traits import BY_KIND, Traits
from tools.secrets import values_in

REJECTED_BY_A_PERSON = Q(state="rejected", decided_by_kind="person")
HAS_REQUESTER, HAS_STARTER = Q(requester__isnull=False), Q(starter__isnull=False)
UNFINISHED = Q(execution__in=["unclaimed", "claimed", "unknown"])
TIME_AFTER_AN_UNDO = timedelta(seconds=30)
SHORTEST_WAIT_WITH_A_REMINDER = timedelta(hours=1)


def new_salt() -> str:
    return secrets.token_hex(16)


def _is_approved(review: Any) -> bool:
    return review.state == State.APPROVED


class Review(Row):
    """A proposal, the decision on it (`state`), and what became of the action (`execution`).

    Transitions change the instance only. `reviews.services` locks, checks, saves and records.
    """

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    kind = models.CharField(max_length=20, choices=Kind, default=Kind.ACTION)
    revision = models.PositiveIntegerField(default=1, help_text="Grows with every change.")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(null=True, help_text="When time alone will next change this review.")

    # The step or submission that it is about; see reviews.subjects
    subject_type = models.CharField(max_length=20, blank=True)
    subject_id = models.CharField(max_length=40, blank=True)

    # Who asks
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="reviews", db_index=False)
    agent_name = models.CharField("agent", max_length=100)
    proposer = models.CharField(max_length=120, help_text="The agent or workflow, apart from any namesake.")
    on_behalf_of = models.CharField(max_length=254, blank=True)
    requester = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    requester_handle = kept(models.TextField(blank=True))
    starter = models.ForeignKey(
        User, models.PROTECT, null=True, related_name="+", db_index=False, help_text="Of its run."
    )
    run_id = models.CharField(max_length=200, blank=True)
    node_id = models.CharField(max_length=200, blank=True)
    idempotency_key = models.CharField(max_length=255, blank=True)
    callback_url = payload(models.TextField(blank=True))
    callback = models.ForeignKey(Receiver, models.PROTECT, null=True, related_name="+", db_index=False)
    traceparent = models.CharField(max_length=55, null=True, help_text="See core.tracing.")  # noqa: DJ001
    checkpoint = payload(ExactJSONField(null=True), LARGE)

    # What the reviewer sees
    tool = models.CharField(max_length=200)
    summary = payload(models.TextField(), purged_to=F("tool"))
    arguments = payload(ExactJSONField(default=dict), LARGE)
    original_arguments = payload(
        ExactJSONField(null=True, help_text="Set by the first edit."), LARGE, purged_to={}
    )
    instructions = payload(models.TextField(blank=True), LARGE, MASKED, HASHED, BACKGROUND)
    reasoning = payload(models.TextField(blank=True), LARGE, MASKED, HASHED, BACKGROUND)
    context = payload(ExactJSONField(null=True), LARGE, MASKED, HASHED, BACKGROUND)
    metadata = payload(ExactJSONField(null=True), LARGE, MASKED, HASHED, BACKGROUND)
    options = payload(ExactJSONField(null=True, help_text="Null means a plain approve or reject."), HASHED)
    response_schema = payload(ExactJSONField(null=True), LARGE, HASHED)
    # The hash covers these two only where they are given, so that older reviews keep theirs.
    transcript = payload(ExactJSONField(null=True), LARGE, MASKED)
    attachments = payload(ExactJSONField(null=True, help_text="Each as `Attachment.described` gives it."))
    run_secrets = payload(
        ExactJSONField(null=True, help_text="Values that other steps of its run treat as secret.")
    )
    secret_fields = kept(ExactJSONField(null=True))
    editable = models.BooleanField(default=True)
    edit_schema = payload(
        ExactJSONField(null=True, help_text="The agent's, which only an edit must fit."), LARGE
    )
    version = models.PositiveIntegerField(default=1, help_text="Grows with an edit, or a new destination.")
    was_edited = models.BooleanField(default=False)
    destination = models.CharField(max_length=64, blank=True, help_text="A digest; see tools.destinations.")
    salt = models.CharField(max_length=32, default=new_salt)
    payload_hash = models.CharField(max_length=64)

    # What the server looked up; see reviews.facts. All are null if its tool declares no facts.
    facts = payload(ExactJSONField(null=True), LARGE, MASKED)
    fact_errors = payload(ExactJSONField(null=True), MASKED)
    fact_sources = kept(ExactJSONField(null=True))
    facts_fetched_at = models.DateTimeField(null=True)
    original_facts = payload(ExactJSONField(null=True, help_text="Set by the first edit."), LARGE)
    earlier_facts = payload(
        ExactJSONField(null=True, help_text="As a person saw them before they changed."), LARGE, MASKED
    )
    later_facts = payload(ExactJSONField(null=True, help_text="Those that voided it."), LARGE, MASKED)
    private_summary = payload(models.TextField(null=True, help_text="Made from facts."), MASKED)
    private_error = payload(models.TextField(null=True, help_text="Can quote facts."), MASKED)

    # The policy's verdict
    judged_under = models.CharField(max_length=64, blank=True, help_text="A digest of the policy and tool.")
    rule = models.CharField(max_length=100, blank=True)
    allow_rule = models.CharField(max_length=100, blank=True, help_text="The allow rule that matched it.")
    grant = models.ForeignKey("Grant", models.PROTECT, null=True, related_name="+", db_index=False)
    rule_reason = payload(models.TextField(blank=True))
    rule_error = payload(models.TextField(blank=True))
    fingerprint = models.CharField(max_length=64, blank=True, help_text="Of the call as it was proposed.")
    identity = models.CharField(max_length=64, blank=True, help_text="Of the thing that the call concerns.")
    earlier = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+", db_index=False)
    barred = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    recused = models.ManyToManyField(User, related_name="+", help_text="For a submission: its maintainers.")
    confined = models.BooleanField(default=False, help_text="What proposed it has a guard.")
    result_route = kept(ExactJSONField(null=True, help_text="Who must release its result, if anyone."))
    hold_run = models.BooleanField(default=False)

    # Reminders and routing
    urgent = models.BooleanField(default=False)
    remind_every = models.DurationField(null=True)
    remind_at = models.DateTimeField(null=True)
    stranded = models.BooleanField(default=False, help_text="Too few people are at hand to decide it.")
    needs_routing = models.BooleanField(default=False, help_text="People have changed since it was routed.")

    # The decision
    state = FSMField(choices=State, default=State.PENDING)
    timeout_seconds = models.PositiveIntegerField(null=True, help_text="As the agent asked.")
    expires_at = models.DateTimeField()
    on_timeout = models.CharField(max_length=10, choices=OnTimeout, default=OnTimeout.EXPIRE)
    escalate_to = kept(ExactJSONField(null=True))
    escalated = models.BooleanField(default=False, help_text="Its rule's `escalate_to` has taken over.")
    channels = kept(ExactJSONField(null=True, help_text="Where it is announced. Null means email."))
    admin_only = models.BooleanField(null=True, help_text="Its rule or step has `decide_in_chat: false`.")
    allow_self_approval = models.BooleanField(default=False)
    starter_may_approve = models.BooleanField(null=True, help_text="From `requester_may_approve`.")
    distinct_in = models.CharField(
        max_length=40, blank=True, help_text="Within it, a person approves one level."
    )
    level = kept(models.TextField(blank=True))
    batch = models.UUIDField(null=True, help_text="Shared by the reviews of one step's items.")
    undo = models.DurationField(null=True, help_text="How long an approval can be taken back.")
    release_at = models.DateTimeField(null=True, help_text="When the approval that it has takes effect.")
    answer = payload(ExactJSONField(null=True), LARGE)
    decision = models.CharField(max_length=50, blank=True)
    reason = payload(models.TextField(blank=True))
    allow_retry = models.BooleanField(default=False)
    decided_by = models.CharField(max_length=200, blank=True)
    decided_by_kind = models.CharField(max_length=20, blank=True)
    decided_at = models.DateTimeField(null=True)

    # The action
    execution = FSMField(choices=Execution, default=Execution.UNCLAIMED)
    void_reason = models.CharField(max_length=20, choices=VoidReason, blank=True)
    run_by_server = models.BooleanField(default=False)
    claim_digest = models.CharField(max_length=64, blank=True)
    claimed_at = models.DateTimeField(null=True)
    result = payload(ExactJSONField(null=True), LARGE, MASKED)
    settled_by = models.CharField(max_length=150, blank=True, help_text="Who resolved an unknown outcome.")
    finished_at = models.DateTimeField(null=True)
    purged_at = models.DateTimeField(null=True, help_text="When retention removed its payloads.")

    objects = ReviewQuerySet.as_manager()

    listed_votes: list[Any]
    listed_messages: list[Any]
    locked_subject: Any = None  # What `Subject.lock` returned, in this transaction.

    class Meta:
        default_permissions = ["view"]
        permissions = [("decide_review", "Can decide this review")]
        indexes = [
            models.Index(fields=["created_at"], name="review_by_time"),
            models.Index(fields=["agent", "created_at"], name="review_by_agent"),
            models.Index(fields=["run_id"], name="review_by_run"),
            models.Index(fields=["requester_handle"], name="review_by_handle"),
            models.Index(fields=["requester"], condition=HAS_REQUESTER, name="review_by_requester"),
            models.Index(fields=["starter"], condition=HAS_STARTER, name="review_by_starter"),
            # Without it, SQLite's check of foreign keys reads every review when a step's is inserted.
            models.Index(fields=["earlier"], condition=Q(earlier__isnull=False), name="review_by_earlier"),
            # Partial, so that the inbox and the sweep cost the same however long the history is.
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="review_due"),
            models.Index(
                fields=["-urgent", "expires_at", "id"], condition=Q(state="pending"), name="review_pending"
            ),
            models.Index(fields=["agent"], condition=Q(state="pending"), name="review_pending_by_agent"),
            models.Index(fields=["subject_id"], condition=~Q(subject_id=""), name="review_by_subject"),
            models.Index(
                fields=["run_id"], condition=Q(state="pending", hold_run=True), name="review_holding"
            ),
            models.Index(fields=["distinct_in"], condition=~Q(distinct_in=""), name="review_by_distinct"),
            models.Index(fields=["remind_at"], condition=Q(remind_at__isnull=False), name="review_reminder"),
            models.Index(fields=["id"], condition=Q(needs_routing=True), name="review_to_route"),
            models.Index(
                fields=["identity", "decided_at"], condition=REJECTED_BY_A_PERSON, name="review_refused"
            ),
            models.Index(fields=["fingerprint"], condition=REJECTED_BY_A_PERSON, name="review_refused_call"),
            models.Index(
                fields=["run_id", "tool"], condition=REJECTED_BY_A_PERSON, name="review_refused_in_run"
            ),
            models.Index(fields=["identity"], condition=UNFINISHED, name="review_unfinished"),
            models.Index(fields=["identity", "created_at"], name="review_by_identity_in_time"),
            models.Index(fields=["fingerprint"], condition=Q(was_edited=True), name="review_edited_call"),
            models.Index(fields=["claimed_at"], condition=Q(execution="unknown"), name="review_unknown"),
            models.Index(
                fields=["tool", "created_at"],
                condition=Q(void_reason="facts_changed"),
                name="review_facts_changed",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "idempotency_key"], condition=~Q(idempotency_key=""), name="one_review_a_key"
            ),
            models.CheckConstraint(
                condition=Q(state="approved") | Q(execution__in=["unclaimed", "void"]),
                name="no_yes_no_action",
            ),
        ]

    def __str__(self) -> str:
        return self.summary

    def get_absolute_url(self) -> str:
        return page_of("admin:reviews_review_change", self.pk)

    @property
    def url(self) -> str:
        return base_url() + self.get_absolute_url()

    @property
    def owner(self) -> User | None:
        return self.agent.owner if self.agent else None

    @property
    def contact(self) -> User | None:
        """The agent's owner, if the agent started this review's run and named no requester."""
        return None if self.traits.is_from_agent or self.requester_id or self.starter_id else self.owner

    @cached_property
    def seat_counts(self) -> dict[int, int]:
        """How many approvals each role must give, by the role's id. `reviews.routing` keeps it current."""
        if "listed_seats" not in vars(self):
            return dict(seat_counts(self.pk))
        seats = sorted(
            tuple(map(int, seat.split())) for seat in vars(self)["listed_seats"].split(",") if seat
        )
        return {role: count for _, role, count in seats}

    @property
    def open_seats(self) -> dict[int, int]:
        return {role: count for role, count in self.seat_counts.items() if count}

    @property
    def approvers(self) -> dict[str, int]:
        names = directory.role_names() if self.open_seats else {}
        return {names[role]: count for role, count in self.open_seats.items()}

    @property
    def traits(self) -> Traits:
        return BY_KIND[self.kind]

    @property
    def executed_by(self) -> str:
        return "server" if self.run_by_server else "agent"

    @property
    def state_label(self) -> str:
        """Its state in the words of its kind: a rejected result is "Withheld"."""
        return self.traits.ending_labels.get(self.state) or self.get_state_display()

    @property
    def is_pending(self) -> bool:
        return self.state == State.PENDING

    @property
    def is_untouched(self) -> bool:
        """Whether it has no vote, pass or message yet. Each of those raises the revision."""
        return self.revision == 1

    @property
    def is_overdue(self) -> bool:
        return self.due_at is not None and self.due_at <= timezone.now()

    @property
    def can_no_longer_run(self) -> bool:
        """Whether a deadline has ended it, even if the sweep has not recorded that yet."""
        ends = (self.on_timeout == OnTimeout.EXPIRE and not self.release_at) or not self.is_pending
        return self.is_overdue and self.execution == Execution.UNCLAIMED and ends

    @property
    def secrets(self) -> set[str]:
        fields = self.secret_fields
        own = values_in([self.arguments, self.original_arguments], fields) if fields else set()
        return own | set(self.run_secrets or [])

    @property
    def proposed_arguments(self) -> dict[str, Any]:
        return self.original_arguments if self.was_edited else self.arguments

    @property
    def proposed_facts(self) -> dict[str, Any]:
        """Those that go with `proposed_arguments`."""
        return (self.original_facts if self.was_edited else self.facts) or {}

    @property
    def file_digests(self) -> list[str]:
        return [each["sha256"] for each in self.attachments or []]

    @property
    def changes(self) -> list[dict[str, Any]]:
        return list(exactjson.differences(self.original_arguments, self.arguments)) if self.was_edited else []

    def is_requested_by(self, person: User) -> bool:
        return person.pk in (self.requester_id, self.starter_id) or self.requester_handle in person.handles

    def is_claimed_with(self, claim_id: str) -> bool:
        return secrets.compare_digest(self.claim_digest, exactjson.digest(claim_id, salt=self.salt))

    def plan_reminder(self, after: datetime) -> None:
        """Set `remind_at` for the next reminder.

        Without `remind_every`, a long wait gets one reminder, at its halfway point.
        """
        wait = self.expires_at - self.created_at
        halfway = self.created_at + wait / 2 if wait >= SHORTEST_WAIT_WITH_A_REMINDER else after
        moment = after + self.remind_every if self.remind_every else halfway
        self.remind_at = moment if after < moment < self.expires_at and self.channels != ["none"] else None

    def update_payload_hash(self) -> None:
        """Hash everything that the reviewer is shown. A vote must quote this hash."""
        self.payload_hash = exactjson.digest(self.hashed_values(), salt=self.salt)

    def hashed_values(self) -> list[Any]:
        call = [self.version, self.tool, self.arguments]
        shown = [getattr(self, name) for name in payloads.columns(Review, HASHED)]
        if self.transcript or self.attachments:
            shown.append({"transcript": self.transcript, "attachments": self.attachments})
        facts = [] if self.facts is None else [{"facts": self.facts, "missing": list(self.fact_errors or {})}]
        return [*call, *shown, self.destination, *facts]

    # The decision

    @transition(field=state, source=State.PENDING)
    def edit(self, arguments: dict[str, Any]) -> None:
        if not self.was_edited:
            self.original_arguments, self.original_facts = self.arguments, self.facts
        self.arguments, self.was_edited = arguments, True
        self.start_new_version()

    @transition(field=state, source=State.PENDING)
    def start_new_version(self) -> None:
        """Void the votes so far.

        Nobody has had time to object to the new version, so a timeout no longer approves it.
        """
        self.version += 1
        self.update_payload_hash()
        self.require_a_person()

    def require_a_person(self) -> None:
        if self.on_timeout == OnTimeout.APPROVE:
            self.on_timeout = OnTimeout.EXPIRE

    @transition(field=state, source=State.PENDING)
    def escalate(self) -> None:
        """Give the next approvers as much time as the first had. After that the review expires."""
        self.due_at = self.expires_at = timezone.now() + (self.expires_at - self.created_at)
        if self.timeout_seconds:
            own_deadline = self.created_at + timedelta(seconds=self.timeout_seconds)
            self.due_at = self.expires_at = min(self.expires_at, own_deadline)
        self.on_timeout, self.escalated = OnTimeout.EXPIRE, True
        self.plan_reminder(timezone.now())

    @transition(field=state, source=State.PENDING)
    def start_undo_window(self, window: timedelta) -> None:
        """Make the end of the undo window the next deadline, so that the review cannot expire during it."""
        self.due_at = self.release_at = timezone.now() + window
        self.remind_at = None

    @transition(field=state, source=State.PENDING)
    def take_back(self) -> None:
        """Reopen it after an undo. The voter gets time to decide again, and a timeout no longer approves."""
        if not self.timeout_seconds:
            self.expires_at = max(self.expires_at, timezone.now() + TIME_AFTER_AN_UNDO)
        self.due_at, self.release_at = self.expires_at, None
        self.require_a_person()
        self.plan_reminder(timezone.now())

    @transition(field=state, source=State.PENDING)
    def postpone(self, by: timedelta) -> None:
        self.due_at = self.expires_at = self.expires_at + by
        self.release_at = None
        self.plan_reminder(timezone.now())
        self.require_a_person()

    @transition(field=state, source=State.PENDING, target=State.APPROVED)
    def approve(self, actor: Actor, *, decision: str = "approve", reason: str = "") -> None:
        self._close(actor, decision, reason)
        # An answer is not an action, so there is nothing to claim in time.
        self.due_at = None if self.traits.is_answered else timezone.now() + settings.SECONDKEY_CLAIM_WINDOW

    @transition(field=state, source=State.PENDING, target=State.REJECTED)
    def reject(self, actor: Actor, *, decision: str = "reject", reason: str = "") -> None:
        self._close(actor, decision, reason)
        self.void()

    @transition(field=state, source=State.PENDING, target=State.EXPIRED)
    def expire(self, actor: Actor) -> None:
        self._close(actor, "", "")
        self.void()

    @transition(field=state, source=[State.PENDING, State.APPROVED], target=State.CANCELLED)
    def cancel(self, actor: Actor, *, reason: str = "") -> None:
        self.void()
        self._close(actor, "", reason)

    def _close(self, actor: Actor, decision: str, reason: str) -> None:
        self.decision, self.reason = decision, reason
        self.decided_by, self.decided_by_kind = actor.name, actor.kind
        self.decided_at, self.remind_at, self.release_at = timezone.now(), None, None

    # The action

    @transition(
        field=execution,
        source=Execution.UNCLAIMED,
        target=Execution.CLAIMED,
        conditions=[_is_approved],
    )
    def claim(self, claim_id: str | None) -> None:
        """A `claim_id` of None means that the server runs it. The call's lease then replaces the deadline."""
        self.claimed_at = timezone.now()
        self.due_at = None
        if claim_id is not None:
            self.claim_digest = exactjson.digest(claim_id, salt=self.salt)
            self.due_at = self.claimed_at + settings.SECONDKEY_OUTCOME_WINDOW

    @transition(field=execution, source=Execution.UNCLAIMED, target=Execution.VOID)
    def void(self, reason: str = "") -> None:
        """Mark the action as never run. `reason` is set only if the review was approved."""
        self.due_at, self.void_reason = None, reason

    @transition(field=execution, source=Execution.CLAIMED, target=Execution.UNCLAIMED)
    def release_claim(self) -> None:
        """Undo the server's own claim. Use it only if no attempt can have had an effect."""
        self.claimed_at = None

    @transition(
        field=execution,
        source=[Execution.CLAIMED, Execution.UNKNOWN],
        target=RETURN_VALUE(Execution.SUCCEEDED, Execution.FAILED, Execution.UNKNOWN),
    )
    def finish(self, status: str, result: Any = None) -> str:
        self.result = result
        self.finished_at = timezone.now()
        self.due_at = None
        return status
