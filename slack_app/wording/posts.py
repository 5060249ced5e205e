"""What a post says now, to the person or the channel that it went to."""

from collections.abc import Iterator

from core.display import one_line
from core.links import link
from reviews import access, masking, quorum, routing, standing
from reviews.models import Review, State
from reviews.options import Option
from slack_app import api, buttons, matching
from slack_app.models import Post
from slack_app.wording import blocks, details, forms, status
from slack_app.wording.blocks import Block, Message
from tools.registry import tool_named

MAX_LISTED = 15
NO_DETAILS = "This channel does not show what is asked."
ONLY_ON_ITS_PAGE = "It can be decided only on its page."
STYLES = {"approve": {"style": "primary"}, "reject": {"style": "danger"}}
WITHDRAWN = Message("No longer shown here", [blocks.line("This review is no longer shown here.")])


def of(post: Post, *, brief: bool = False) -> Message:
    """`brief` leaves out the details."""
    if post.person and post.member_id != matching.linked_member(post.person):
        return WITHDRAWN
    if post.items.count() > 1:
        return _digest(post)
    review = Review.objects.defer("checkpoint", "result").get(pk=post.items.get().review_id)
    if post.person and not access.may_see(review, post.person):
        return WITHDRAWN
    return _single(post, review, brief)


def stray() -> Message:
    said = "This copy is not kept up to date."
    return Message(said, [blocks.line(said), blocks.hint(blocks.markup(_inbox_link()))])


def _inbox_link() -> str:
    return f"<{link('admin:index')}|Open your inbox>"


def details_in(post: Post, review: Review) -> details.Details:
    """A click is checked against this too, so that a button that was never offered does nothing."""
    if review.admin_only or not api.takes_votes():
        return details.Details([], ONLY_ON_ITS_PAGE)
    if not _shows_calls(post):
        return details.Details([], NO_DETAILS)
    shown = details.of(review, with_facts=access.may_read_facts(review, post.person))
    if review.traits.is_answered and not forms.can_hold_the_answer(review):
        return shown._replace(gap=shown.gap or "Its form does not fit Slack's.")
    return shown


def _shows_calls(post: Post) -> bool:
    return post.channel is None or (post.channel.is_active and post.channel.show_details)


def _summary(post: Post, review: Review) -> str:
    if not _shows_calls(post) or review.purged_at:
        # An agent words a tool's name, unless it is registered.
        tool = f": {review.tool}" if review.traits.is_call and tool_named(review.tool) else ""
        return f"{review.traits.source or f'From {review.agent_name}'}{tool}"
    return details.safe(_as_read(post, review).summary, review)


def _as_read(post: Post, review: Review) -> Review:
    if review.facts is not None and access.may_read_facts(review, post.person) and not review.admin_only:
        return masking.with_facts(masking.for_people(review))
    return review


def _single(post: Post, review: Review, brief: bool) -> Message:
    headline, summary = status.headline(review), _summary(post, review)
    content = [{"type": "header", "text": blocks.label(headline, 150)}, blocks.line(summary)]
    shown = details.Details([], details.TOO_LONG) if brief or review.purged_at else details_in(post, review)
    if review.purged_at:
        content.append(blocks.line("Its content has been removed."))
    elif _shows_calls(post):
        content += [blocks.hint(blocks.label(_origin(post, review), 600)), *shown.blocks]
        content += _remarks(post, review)
    content += [{"type": "divider"}, blocks.line(status.of(review))]
    footer = f"<{review.url}|Open in Secondkey>"
    if review.is_pending:
        footer = f"{status.deadline(review, post.posted_at or post.created_at)} {footer}"
        if shown.gap and not review.release_at:
            where = "" if shown.gap == ONLY_ON_ITS_PAGE else " So it cannot be approved from this message."
            content.append(blocks.line(shown.gap + where))
        if shown.gap != ONLY_ON_ITS_PAGE and (offered := list(_buttons(post, review, shown.gap))):
            content.append({"type": "actions", "elements": offered})
    content.append(blocks.hint(blocks.markup(footer)))
    # A phone's lock screen shows this, so it has no facts.
    notice = details.safe(review.summary, review) if post.person and not review.purged_at else summary
    return Message(blocks.escaped(one_line(f"{headline}: {notice}", 300)), content)


def _origin(post: Post, review: Review) -> str:
    who = "Proposed by" if review.traits.is_from_agent else "From"
    whose = (
        f" {review.traits.requester_prefix} {one_line(review.on_behalf_of, 100)}"
        if review.on_behalf_of
        else ""
    )
    why = _as_read(post, review).rule_reason
    return details.safe(f"{who} {review.agent_name}{whose}. {why}", review)


def _remarks(post: Post, review: Review) -> Iterator[Block]:
    if not review.is_pending:
        # The reason for withholding a result can quote it, and its requester may be in the channel.
        if (
            review.reason
            and review.decided_by_kind == "person"
            and not review.traits.is_hidden_from_requester
        ):
            yield blocks.line(one_line(f"Reason: {details.safe(review.reason, review)}", 500))
        return
    if post.person and post.person in routing.awaited_voters(review):
        for cause in standing.causes(review, post.person):
            yield blocks.line(one_line(f"{cause.sentence} {cause.quote}", 400))
    elif review.version > 1:
        yield blocks.line("It has changed since it was proposed.")
    if warnings := list(status.warnings(review)):
        yield blocks.line(f"⚠ {' '.join(warnings)}")
    if review.options and not review.release_at:
        said = [f"{each['label']}: {each['consequence']}" for each in review.options[:4]]
        yield blocks.hint(*(blocks.label(details.safe(each, review), 300) for each in said))


def _buttons(post: Post, review: Review, gap: str) -> Iterator[Block]:
    if post.person and access.vote_refusal(review, post.person):
        return
    shown = buttons.Shown(review.pk, review.payload_hash, post.pk)
    voters = [vote.voter for vote in quorum.counted_votes(review)]
    has_approved = post.person in voters
    if has_approved or (voters and post.channel):
        yield blocks.button(buttons.UNDO, "Undo my approval", shown)
    if review.release_at:
        return
    if post.channel and gap in (NO_DETAILS, details.HAS_FACTS):
        yield blocks.button(buttons.SHOW, "Show it to me", shown, style="primary")
    if gap == NO_DETAILS:
        return
    options = buttons.options_of(review)
    for action, option in options.items():
        if option.outcome != "approve" or not (gap or has_approved):
            yield _button(review, action, option, shown)
    if buttons.REJECT in options and not options[buttons.REJECT].needs_reason:
        yield blocks.button(buttons.EXPLAIN, f"{options[buttons.REJECT].label} with a reason…", shown)
    if not gap and forms.can_edit(review):
        yield blocks.button(buttons.EDIT, "Edit…", shown)


def _button(review: Review, action: str, option: Option, shown: buttons.Shown) -> Block:
    more: Block = dict(STYLES.get(option.outcome, {}))
    if buttons.opens_a_form(action, option):
        return blocks.button(
            action, "Answer…" if action == buttons.ANSWER else f"{option.label}…", shown, **more
        )
    if option.outcome == "approve" and review.version > 1:
        # An update can replace the call just as its reader reaches for the button.
        more["confirm"] = {
            "title": blocks.plain("It has changed"),
            "text": blocks.plain(f"This is version {review.version}. Have you read it as it is now?"),
            "confirm": blocks.label(option.label, 30),
            "deny": blocks.plain("Go back"),
        }
    return blocks.button(action, option.label, shown, **more)


def _digest(post: Post) -> Message:
    """It lists those that are due soonest, and the next move up as they are decided."""
    reviews = Review.objects.filter(pk__in=post.items.values("review"))
    pending = reviews.waiting_for(post.person) if post.person else reviews.filter(state=State.PENDING)
    waiting, total = pending.count(), reviews.count()
    title = f"{total} reviews are waiting"
    if waiting != total:
        title = f"{waiting or 'None'} of {total} reviews still {'waits' if waiting <= 1 else 'wait'}"
    content: list[Block] = [{"type": "header", "text": blocks.plain(title)}]
    for review in pending.for_listing().order_by("expires_at", "pk")[:MAX_LISTED]:
        content.append({"type": "section", "text": blocks.label(_summary(post, review), 200)})
        if api.takes_votes() and not review.admin_only:
            shown = buttons.Shown(review.pk, review.payload_hash, post.pk)
            content[-1]["accessory"] = blocks.button(buttons.SHOW, "Show it to me", shown)
    more = f"{waiting - MAX_LISTED} more are not listed yet. " if waiting > MAX_LISTED else ""
    content.append(blocks.hint(blocks.markup(more + _inbox_link())))
    return Message(title, content)
