"""Used as ordinary Django, the shortcuts in core/db either work or fail aloud."""

from contextvars import ContextVar
from datetime import datetime

import pytest
from django.db import connection, models
from django.db.models import Exists, OuterRef
from django.test.utils import isolate_apps
from django.utils import timezone

from accounts.models import Agent, User
from core.db.prepared import Prepared
from core.db.rows import Row
from core.db.transactions import atomic
from reviews.models import Review, Vote

TOOL = ContextVar("tool", default="")


@isolate_apps("core")
@pytest.mark.parametrize(
    "field",
    [
        models.FileField(),
        models.DateTimeField(auto_now=True),
        models.DateField(auto_now_add=True),
        models.IntegerField(db_default=1),
    ],
)
def test_a_field_that_a_row_cannot_save_is_an_error_at_start_up(field):
    meta = type("Meta", (), {"app_label": "core"})
    model = type("Sample", (Row,), {"__module__": __name__, "Meta": meta, "value": field})

    assert "core.E001" in [error.id for error in model.check()]


def test_an_object_that_is_saved_after_it_was_assigned_is_linked(agent):
    review = Review.objects.get(pk=agent.propose()["id"])
    review.requester = person = User(username="late")
    with pytest.raises(ValueError, match="Save the requester of this review first"):
        review.save()

    person.save()
    review.save()

    assert Review.objects.get().requester == person


def test_a_change_inside_a_rows_json_value_fails_the_tests(agent):
    review = Review.objects.get(pk=agent.propose()["id"])
    review.arguments["amount"] = 1

    with pytest.raises(AssertionError, match="arguments was changed in place"):
        review.save()


def test_a_change_inside_an_agents_json_value_is_saved_and_nothing_else_is(db):
    Agent.objects.create(name="bot", runs={"http": {"url": "https://a.example"}})
    bot = Agent.objects.get()
    Agent.objects.update(is_active=False)

    bot.runs["http"]["url"] = "https://b.example"
    bot.save()

    assert Agent.objects.values_list("runs", "is_active").get() == (bot.runs, False)


def by_context_variable():
    return Review.objects.filter(tool=TOOL.get())


def by_todays_date():
    return Review.objects.filter(created_at__date=timezone.now().date())


def by_a_custom_field(text: str):
    return Review.objects.filter(arguments=text)


def by_a_custom_field_in_a_subquery(text: str):
    return Review.objects.filter(Exists(Vote.objects.filter(review=OuterRef("pk"), in_place_of=text)))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Review.objects.overdue(), "a clock"),
        (by_todays_date, "a clock"),
        (by_context_variable, "a context variable"),
        (lambda: Review.objects.values("tool"), r"values\(\)"),
        (lambda: Review.objects.values_list("tool", named=True), "named rows"),
        (lambda: Review.objects.prefetch_related("votes"), "prefetch_related"),
        (by_a_custom_field, "custom field"),
        (by_a_custom_field_in_a_subquery, "custom field"),
    ],
)
def test_a_query_that_cannot_be_prepared_says_why(db, build, cause):
    TOOL.set("the first caller's")
    prepared = Prepared(build)

    with pytest.raises(TypeError, match=cause):
        prepared(*["{}"] * len(prepared.fields))


def test_a_row_that_is_saved_later_is_written_once_and_no_query_misses_it(agent):
    review, sent = Review.objects.get(pk=agent.propose()["id"]), []

    @Prepared
    def with_reason(since: datetime):
        return Review.objects.filter(created_at__gte=since).values_list("reason", flat=True)

    def note(run, sql, *rest):
        sent.append(sql)
        return run(sql, *rest)

    with connection.execute_wrapper(note), atomic():
        for reason in ("first", "second"):
            review.reason = reason
            review.save_later()
        User.objects.exists()
        assert not any(sql.startswith("UPDATE") for sql in sent)
        assert with_reason(review.created_at) == ["second"]

    assert sum(sql.startswith("UPDATE") for sql in sent) == 1
