"""The wording of the marketplace's emails. Each gives the reason and the next step, and no internal note.

Most have an audit event as their subject, so they say what happened then, whatever has happened since.
"""

from functools import partial
from typing import NamedTuple

from django.conf import settings

from accounts import invitations
from accounts.models import User
from audit.models import Event
from core import display, durations
from core.links import base_url, link
from marketplace.checks.findings import in_words
from marketplace.models import Installation, Listing, Report, Submission
from marketplace.services import installs
from notifications.notices import Content, letter, register

KICKER = "Marketplace"
MAX_FINDINGS = 10


class Wording(NamedTuple):
    title: str
    news: str
    next_step: str


SUBMISSIONS = {
    "approved": Wording(
        "Approved: {}",
        "A moderator approved it.",
        "It is in the catalogue now. Any change, even to the description, needs a new version.",
    ),
    "changes_requested": Wording(
        "Changes requested: {}",
        "A moderator asks for changes before it can be listed.",
        "Make the changes and resubmit it. The form starts from this version.",
    ),
    "rejected": Wording(
        "Rejected: {}",
        "A moderator rejected it, so it is not listed.",
        "If you can meet the objection, submit a new version.",
    ),
    "expired": Wording(
        "Expired: {}",
        "It expired without a decision, which is no judgement on it.",
        "Resubmit it, as it is or changed, to put it back in the queue.",
    ),
    "cancelled": Wording(
        "Cancelled: {}", "A moderator took it out of the queue.", "You can submit a new version."
    ),
    "revoked": Wording(
        "Revoked: {}",
        "A moderator revoked its approval. It has left the catalogue, and stopped wherever it is installed.",
        "Submit a version that corrects this.",
    ),
}


def decided(wording: Wording, event_id: str, person: User) -> Content:
    event = Event.objects.get(pk=event_id)
    submission = Submission.objects.get(pk=event.subject_id)
    listing, news, next_step = submission.listing, wording.news, wording.next_step
    if listing.quarantined_at:
        next_step = "The listing is in quarantine, so nothing of it is public until a moderator lifts that."
    elif listing.live and listing.live.version < submission.version:
        news += f" The catalogue shows version {listing.live.version}."
    return letter(
        wording.title.format(submission.review.summary),
        KICKER,
        news,
        reason=event.details.get(
            "reason", "" if event.type == "submission.approved" else "No reason was given."
        ),
        next_step=next_step,
        button=("Open your submission", submission.url),
    )


@register("submission.received")
def received(event_id: str, person: User) -> Content:
    submission = Submission.objects.get(pk=Event.objects.get(pk=event_id).subject_id)
    findings, longest = submission.findings, durations.in_words(settings.SECONDKEY_SUBMISSION_TIMEOUT)
    found = f"have findings ({in_words(findings)})" if findings else "found nothing"
    fix = " You can correct these now, by submitting again." if findings else ""
    return letter(
        f"Received: {submission.review.summary}",
        KICKER,
        f"It is held until a moderator has read it, as every version is. The automatic checks {found}.",
        items=[
            display.without_secrets(f"{each['path']}: {each['message']}".lstrip(": "))
            for each in findings[:MAX_FINDINGS]
        ],
        next_step=f"You will get an email with the decision, within {longest}.{fix}",
        button=("Open your submission", submission.url),
    )


@register("listing.quarantined")
def quarantined(event_id: str, person: User) -> Content:
    event = Event.objects.get(pk=event_id)
    listing = Listing.objects.get(pk=event.subject_id)
    return letter(
        f"Quarantined: {listing}",
        KICKER,
        "A moderator has taken every version out of the catalogue, and stopped it wherever it was installed.",
        reason=event.details.get("reason", ""),
        next_step="Submit a version that corrects this. Only a moderator can lift the quarantine.",
        button=("Open your listing", link("marketplace:mine", listing.slug)),
    )


@register("listing.restored")
def restored(event_id: str, person: User) -> Content | None:
    event = Event.objects.get(pk=event_id)
    listing = Listing.objects.get(pk=event.subject_id)
    if listing.quarantined_at:
        return None  # It is in quarantine again, and another email says so.
    news = "It has no approved version, so it is still not listed, and cannot run."
    if listing.live:
        news = f"Version {listing.live.version} is listed again."
    own = [each for each in listing.installations.filter(removed_at=None) if person in each.contacts]
    if own:
        button = ("Open the installation", base_url() + own[0].get_absolute_url())
    else:
        button = ("Open your listing", link("marketplace:mine", listing.slug))
    return letter(
        f"Quarantine lifted: {listing}",
        KICKER,
        news,
        reason=event.details.get("reason", ""),
        items=[_after_quarantine(each) for each in own],
        next_step="Runs and reviews that the quarantine cancelled stay cancelled.",
        button=button,
    )


def _after_quarantine(installation: Installation) -> str:
    if installation.state == "active":
        return f"{installation} can run again."
    version = installation.submission.version
    return f"{installation} stays stopped, because version {version} was revoked. {_way_out(installation)}"


def _way_out(installation: Installation) -> str:
    """What to do with an installation whose version is revoked."""
    if installation.listing.quarantined_at:
        return "Its listing is in quarantine too, so it cannot move to another version yet."
    if not (preview := installs.preview_upgrade(installation)):
        return "No approved version is left to move to."
    if preview.refusal:
        return f"It cannot move to version {preview.submission.version}. {preview.refusal}"
    return f"To use it again, move to version {preview.submission.version}."


@register("listing.maintainer_added")
def maintainer_added(listing_id: str, person: User) -> Content | None:
    if not (listing := Listing.objects.maintained_by(person).filter(pk=listing_id).first()):
        return None
    return letter(
        f"You now maintain {listing}",
        KICKER,
        "You can submit and withdraw its versions, and write to the moderators. You get its emails too.",
        next_step="If you did not expect this, remove yourself on its page.",
        button=("Open your listing", link("marketplace:mine", listing.slug)),
    )


@register("installation.halted")
def halted(event_id: str, person: User) -> Content:
    event = Event.objects.get(pk=event_id)
    installation = Installation.objects.get(pk=event.subject_id)
    version = event.data.get("version")
    if not version:
        cause, next_step = "put its listing in quarantine", "It can run again if the quarantine is lifted."
        if installation.submission.state == Submission.State.REVOKED:
            next_step = "Its version is revoked too, so lifting the quarantine would not let it run."
    elif version != installation.submission.version:
        cause, next_step = (
            f"revoked version {version}",
            "You have moved on from it, so new runs are not affected.",
        )
    else:
        cause, next_step = f"revoked version {version}", _way_out(installation)
    return letter(
        f"Stopped: {installation} was {'revoked' if version else 'quarantined'}",
        KICKER,
        f"A moderator {cause}. Its open runs and reviews are cancelled, and its unused approvals are void.",
        reason=event.details.get("reason", ""),
        next_step=f"{next_step} Check what it has done so far.",
        button=("Open the installation", base_url() + installation.get_absolute_url()),
    )


@register("listing.reported")
def reported(report_id: str, person: User) -> Content | None:
    report = Report.objects.get(pk=report_id)
    if report.closed_at or report.listing.insiders.contains(person):
        return None
    return letter(
        f"Reported: {report.listing}",
        KICKER,
        f"{report.reporter} reported version {report.version}. Their words, unchecked:",
        reason=display.glimpse(report.reason, 1000),
        next_step="Revoke the version, quarantine the listing, or close the report.",
        button=("Open the listing", link("admin:marketplace_listing_change", report.listing_id)),
    )


@register("person.signed_up")
def signed_up(person_id: str, person: User) -> Content:
    return letter(
        "Finish signing up",
        KICKER,
        f'Someone signed up as "{person}" with this address. If that was not you, ignore this email.',
        next_step="The link works once, for three days.",
        button=("Choose a password", invitations.password_link(person)),
    )


for state, each in SUBMISSIONS.items():
    register(f"submission.{state}")(partial(decided, each))
