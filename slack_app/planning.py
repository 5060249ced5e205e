"""Deciding who gets a post about a review, and which posts a change has made untrue.

A review's own transaction only notes that it changed. The rest happens here, without its lock.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from accounts import directory
from accounts.models import User
from core import jobs, sweep
from core.db.locks import advisory_lock
from core.db.transactions import atomic, write_later
from notifications import digests
from reviews import routing, watchers
from reviews.models import Review, State
from slack_app import api
from slack_app.models import Change, Post, PostItem, SlackAccount, SlackChannel

BATCH = 20
POSTING = "secondkey.slack_posts"  # That job's module needs this one.

Addressee = dict[str, Any]  # A post's `person` and `channel`.


@watchers.register
def _note(review: Review) -> None:
    if api.is_on():
        write_later(_note_all, review)


def _note_all(reviews: list[Review]) -> None:
    # One that policy decided at once has no seats, and nobody was told of it.
    note_changes({review.pk for review in reviews if review.seat_counts})


def note_changes(review_ids: Collection[UUID]) -> None:
    if review_ids:
        Change.objects.bulk_create(Change(review_id=pk) for pk in review_ids)
        job.hint()


def refresh(posts: QuerySet[Post]) -> None:
    """Have these worded again. Slack is called only for those that come out differently."""
    if posts.update(revision=F("revision") + 1, due_at=Coalesce("due_at", Value(timezone.now()))):
        jobs.registry[POSTING].hint()


@atomic()
def post_to(person: User, review: Review) -> None:
    """They have asked for it, so it joins no digest."""
    Post.objects.create(person=person).items.create(review=review)
    jobs.registry[POSTING].hint()


def _plan_next() -> bool:
    if not (api.is_on() and Change.objects.exists()):
        return False
    with atomic():
        advisory_lock("slack planning")  # Two workers would each post the same review.
        changes = dict(Change.objects.order_by("pk").values_list("pk", "review_id")[:BATCH])
        Change.objects.filter(pk__in=changes).delete()
        refresh(Post.objects.filter(items__review__in=changes.values()))
        pending = Review.objects.filter(pk__in=changes.values(), state=State.PENDING, release_at=None)
        sweep.each(list(pending.order_by("created_at").values_list("pk", flat=True)), _announce)
    return True


@atomic()
def _announce(review_id: UUID) -> None:
    review = Review.objects.for_listing().get(pk=review_id)
    if review.channels and "slack" not in review.channels:
        return
    told: set[tuple[int | None, int | None]] = set(
        PostItem.objects.filter(review=review).values_list("post__person", "post__channel")
    )
    channels = list(SlackChannel.objects.filter(is_active=True, roles__in=review.open_seats).distinct())
    for channel in channels:
        if (None, channel.pk) not in told:
            _add(review, {"person": None, "channel": channel})
    for person in _wanting_a_message(review, channels):
        if (person.pk, None) not in told:
            _add(review, {"person": person, "channel": None})


def _wanting_a_message(review: Review, channels: list[SlackChannel]) -> list[User]:
    awaited = routing.awaited_voters(review)
    accounts = SlackAccount.objects.filter(person__in=awaited)
    unwilling = {each.person_id for each in accounts if each.is_undone or not each.wants_messages}
    quiet = {role.pk for each in channels if not each.direct_messages for role in each.roles.all()}

    def has_a_channel_instead(person: User) -> bool:
        own = {role for role in review.open_seats if directory.holds(person.pk, role)}
        return bool(own) and own <= quiet  # A deputy holds none of them, and may not be in the channel.

    return [
        each
        for each in awaited
        if each.email and each.pk not in unwilling and not has_a_channel_instead(each)
    ]


def _add(review: Review, addressee: Addressee) -> None:
    posts = Post.objects.filter(**addressee)
    if latest := _digest_due_at(review, posts):
        waiting = posts.filter(is_digest=True, ts="", due_at__gt=timezone.now(), due_at__lte=latest).first()
        if waiting and waiting.items.count() < digests.MAX_ITEMS and _claim(waiting):
            waiting.items.create(review=review)
            return
    post = Post.objects.create(**addressee, is_digest=bool(latest), due_at=latest or timezone.now())
    post.items.create(review=review)
    jobs.registry[POSTING].hint()


def _claim(digest: Post) -> bool:
    """False if a worker has taken it just now."""
    return bool(
        Post.objects.filter(pk=digest.pk, ts="", leased_until=None).update(revision=F("revision") + 1)
    )


def _digest_due_at(review: Review, posts: QuerySet[Post]) -> datetime | None:
    if review.urgent:
        return None
    now = timezone.now()
    delays = digests.burst_delays(PostItem.objects.filter(post__in=posts), now)
    return next((now + delay for delay in delays if digests.leaves_time(delay, review.expires_at)), None)


job = jobs.Job("secondkey.slack_plans", _plan_next, threads=1)


@sweep.register
def _look_for_changes() -> None:
    if api.is_on() and Change.objects.exists():
        job.hint()
