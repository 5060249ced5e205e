"""Reading the whole database for a text. It takes no lock and changes nothing."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db.models import CASCADE, Model, Q, QuerySet

from attachments.models import Attachment, Mention
from audit.models import Event
from calls.models import Call
from core import media, payloads
from notifications.models import Delivery
from observations.models import Observation
from operations.erasure.matching import Matcher
from reviews.models import Review, SearchText
from reviews.services import results
from workflows.engine.gates import SUBJECT_TYPE
from workflows.models import STEP_CALL, Run, Step

ROWS_AT_ONCE = 100
# Retention keeps these columns, but a caller words them, so they can name a customer.
LABELS: dict[type[Model], tuple[str, ...]] = {
    Review: (
        "on_behalf_of",
        "requester_handle",
        "idempotency_key",
        "run_id",
        "node_id",
        "secret_fields",
        "fact_sources",
    ),
    Run: ("on_behalf_of", "idempotency_key"),
    Observation: ("on_behalf_of", "idempotency_key", "run_id", "node_id", "secret_fields"),
}
# What people set up or published. An erasure names these, and leaves them to be edited.
SET_UP = {
    "accounts.User": ("username", "name", "email"),
    "accounts.Agent": ("name", "description"),
    "tools.Tool": ("name", "description", "schema"),
    "reviews.PolicyVersion": ("document", "source"),
    "workflows.Version": ("definition", "source"),
    "workflows.Schedule": ("input",),
    "marketplace.Submission": ("name", "summary", "description", "changes", "manifest"),
}


@dataclass
class Found:
    reviews: set[UUID] = field(default_factory=set)
    runs: set[UUID] = field(default_factory=set)  # The outermost ones.
    files: set[UUID] = field(default_factory=set)
    observations: list[UUID] = field(default_factory=list)
    other_events: list[int] = field(default_factory=list)  # With free text, and about no review or run.
    fixed_events: list[int] = field(default_factory=list)  # The chain covers the text.


def find(matcher: Matcher) -> Found:
    found = Found()
    _in_reviews(matcher, found)
    _in_runs(matcher, found)
    _in_calls(matcher, found)
    _in_files(matcher, found)
    _in_events(matcher, found)
    observed = [*payloads.purged_values(Observation), *LABELS[Observation]]
    found.observations = list(holding(matcher, Observation.objects.all(), observed))
    for subject in holding(matcher, Delivery.objects.exclude(url=""), ["url"], give="subject_id"):
        _add_subject(found, subject)
    found.reviews |= results_of(found.reviews)
    return found


def results_of(calls: Collection[UUID]) -> set[UUID]:
    """The reviews of what these calls returned. They are about the same customer, named or not."""
    held = Review.objects.filter(subject_type=results.SUBJECT_TYPE).exclude(subject_id="")
    return {pk for call in calls for pk in held.filter(subject_id=str(call)).values_list("pk", flat=True)}


def holding(matcher: Matcher, rows: QuerySet[Any], columns: Sequence[str], give: str = "pk") -> Iterator[Any]:
    """The value of `give` for each row that holds the text in one of these columns."""
    for given, *values in rows.order_by().values_list(give, *columns).iterator(ROWS_AT_ONCE):
        if any(map(matcher.in_value, values)):
            yield given


def in_set_up(matcher: Matcher) -> Iterator[Model]:
    for label, columns in SET_UP.items():
        rows = apps.get_model(label).objects.all()
        yield from rows.filter(pk__in=list(holding(matcher, rows, columns)))


def _in_reviews(matcher: Matcher, found: Found) -> None:
    # A file's name is searched with the file. Its id and digest could match by chance.
    own = [name for name in payloads.purged_values(Review) if name != "attachments"]
    labels = [name for name in LABELS[Review] if name != "run_id"]
    found.reviews.update(holding(matcher, Review.objects.all(), [*own, *labels]))
    named_by_agents = Review.objects.exclude(Q(run_id="") | Q(subject_type=SUBJECT_TYPE))
    found.reviews.update(holding(matcher, named_by_agents, ["run_id"]))
    for rows, columns, link in _parts_of(Review):
        found.reviews.update(filter(None, holding(matcher, rows, columns, give=link)))


def _in_runs(matcher: Matcher, found: Found) -> None:
    own = [*payloads.purged_values(Run), *LABELS[Run]]
    found.runs.update(holding(matcher, Run.objects.all(), own, give="root_id"))
    for rows, columns, link in _parts_of(Run):
        found.runs.update(holding(matcher, rows, columns, give=f"{link}__root_id"))


def _parts_of(whole: type[Model]) -> Iterator[tuple[QuerySet[Any], list[str], str]]:
    """Each model with payloads whose rows go when a `whole` does, and its field that leads there."""
    for relation in whole._meta.related_objects:
        part: Any = relation.related_model
        if part is SearchText:
            continue  # It is made from the review, and puts words side by side that were not.
        if relation.on_delete is CASCADE and (columns := list(payloads.purged_values(part))):
            yield part.objects.all(), columns, relation.field.name


def _in_calls(matcher: Matcher, found: Found) -> None:
    failed = Call.objects.exclude(error="")
    for step in holding(matcher, failed.filter(kind=STEP_CALL), ["error"], give="owner_id"):
        found.runs.update(Step.objects.filter(pk=step).values_list("run__root_id", flat=True))
    for owner in holding(matcher, failed.exclude(kind=STEP_CALL), ["error"], give="owner_id"):
        _add_subject(found, owner)


def _in_files(matcher: Matcher, found: Found) -> None:
    for file in Attachment.objects.iterator(ROWS_AT_ONCE):
        if matcher.in_text(file.name) or (
            file.media_type not in media.IMAGES and matcher.in_file(file.content())
        ):
            found.files.add(file.pk)
            for holder in Mention.objects.filter(attachment=file).values_list("holder_id", flat=True):
                _add_subject(found, str(holder))


def _in_events(matcher: Matcher, found: Found) -> None:
    columns = ("pk", "subject_type", "subject_id", "actor_name", "data", "text")
    for pk, kind, subject, actor, data, text in Event.objects.values_list(*columns).iterator(1000):
        words = [value for key, value in data.items() if not key.endswith(("digest", "hash", "sha256"))]
        is_fixed = matcher.in_value([actor, *words])
        found.fixed_events += [pk] if is_fixed else []
        if text and matcher.in_value(list(text.values())):
            if kind in ("review", "run"):
                _add_subject(found, subject)
            else:
                found.other_events.append(pk)


def _add_subject(found: Found, subject_id: str) -> None:
    """If it is the id of a review or a run."""
    try:
        wanted = UUID(subject_id)
    except ValueError:
        return
    found.reviews.update(Review.objects.filter(pk=wanted).values_list("pk", flat=True))
    found.runs.update(Run.objects.filter(pk=wanted).values_list("root_id", flat=True))
