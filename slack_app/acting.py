"""What a click does. A vote goes through the same service as one on the review's page."""

from accounts.models import User
from audit.models import Event
from core import display
from core.errors import Conflict, Forbidden, Invalid, NotFound
from reviews import access
from reviews.models import Review
from reviews.options import Option
from reviews.services import decisions, locking
from reviews.services.changes import already_decided
from slack_app import api, buttons, matching, planning
from slack_app.models import Click, Post
from slack_app.wording import details, forms, posts

VIA = "slack"
STALE = "The review has changed since that message was written. Read it again, then decide."


def act_on(click: Click) -> None:
    """Raises a Problem that says why not."""
    if not api.takes_votes():
        raise Forbidden("Voting in Slack is turned off. Use the review's page.")
    try:
        person = matching.person_who_made(click)
    except Forbidden as unknown:
        raise Forbidden(f"Your click does not count. {unknown.detail}") from None
    post = Post.objects.filter(pk=click.post_id, items__review=click.review_id).first()
    if not (post and click.review_id):
        raise NotFound("Secondkey no longer keeps this message up to date. Use the review's page.")
    if _is_overtaken(click, person):
        return
    planning.refresh(Post.objects.filter(pk=post.pk))  # A click is at times the first sign that it is stale.
    review = locking.up_to_date(Review.objects.get(pk=click.review_id))
    if refusal := access.vote_refusal(review, person):
        raise refusal
    if click.action == buttons.UNDO:
        decisions.undo(review.pk, actor=person, via=VIA)
    elif click.action == buttons.SHOW:
        _check_is_pending(review)
        planning.post_to(person, review)
    else:
        _choose(click, post, review, person)


def explain(click: Click, why: str) -> str:
    """Slack has closed the form by now, so the reply hands back what was typed into it."""
    texts = [display.exposed(text) for text in (click.typed or {}).values() if isinstance(text, str) and text]
    return "\n".join([why, *(["What the form held:", *texts] if texts else [])])


def _choose(click: Click, post: Post, review: Review, person: User) -> None:
    if (option := buttons.option_behind(review, click.action)) is None:
        raise Invalid("That is not one of this review's options.")
    if click.payload_hash != review.payload_hash:
        _check_is_pending(review)
        raise Conflict(STALE)
    if review.is_pending:
        _check_was_offered(post, review, option)
    if click.typed is None and buttons.opens_a_form(click.action, option):
        _check_is_pending(review)
        _open_form(click, review, option)
        return
    given = {} if click.typed is None else forms.read(review, click.action, click.typed)
    ballot = decisions.Ballot(decision=option.value, payload_hash=click.payload_hash, via=VIA, **given)
    decisions.decide(review.pk, ballot, actor=person)


def _check_is_pending(review: Review) -> None:
    if not review.is_pending:
        raise already_decided(review)


def _check_was_offered(post: Post, review: Review, option: Option) -> None:
    gap = posts.details_in(post, review).gap
    if post.items.count() > 1:
        gap = "A digest does not show the call."
    if gap == posts.ONLY_ON_ITS_PAGE or (gap and option.outcome == "approve"):
        raise Forbidden(f"{gap} Use its page: {review.url}")


def _open_form(click: Click, review: Review, option: Option) -> None:
    shown = buttons.Shown(review.pk, click.payload_hash, click.post_id)
    view = forms.view(review, click.action, option, shown, details.safe(review.summary, review))
    try:
        api.call("views_open", trigger_id=click.trigger_id, view=view)
    except api.SlackError as error:
        # Slack allows three seconds from the click, so a later attempt could not work.
        raise Conflict(f"The form did not open ({error}). Press again, or use {review.url}") from None


def _is_overtaken(click: Click, person: User) -> bool:
    """Whether it must not count, since it could cancel an undo.

    A worker may have died between the vote and noting that. Or the person, while the click waited for Slack,
    has voted on the page and taken that back.
    """
    about = {"subject_type": "review", "subject_id": str(click.review_id), "actor_id": str(person.pk)}
    for event in Event.objects.filter(**about, actor_kind="person", created_at__gte=click.created_at):
        if event.data.get("via") != VIA:
            if event.type == "review.undone":
                return True
        elif click.started_at and event.created_at >= click.started_at:
            return True
    return False
