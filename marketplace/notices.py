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
        reason=event.data.get(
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
        reason=event.data["reason"],
        next_step="Submit a version that corrects this. Only a moderator can lift the quarantine.",
        button=("Open your listing", link("marketplace:mine", listing.slug)),
    )


@register("listing.restored")
def restored(event_id: str, person: User) -> Content:
    event = Event.objects.get(pk=event_id)
    listing = Listing.objects.get(pk=event.subject_id)
    return letter(
        f"Quarantine lifted: {listing}",
        KICKER,
        "Its approved versions are listed, and can run, again.",
        reason=event.data.get("reason", ""),
        next_step="Runs and reviews that the quarantine cancelled stay cancelled.",
        button=("Open the listing", listing.url if listing.is_public else link("marketplace:catalogue")),
    )


@register("installation.halted")
def halted(event_id: str, person: User) -> Content:
    event = Event.objects.get(pk=event_id)
    installation = Installation.objects.get(pk=event.subject_id)
    version = event.data.get("version")
    if not version:
        cause, next_step = "put its listing in quarantine", "It can run again if the quarantine is lifted."
    elif version != installation.submission.version:
        cause, next_step = (
            f"revoked version {version}",
            "You have moved on from it, so new runs are not affected.",
        )
    elif other := installation.upgrade:
        cause, next_step = f"revoked version {version}", f"To use it again, move to version {other.version}."
    else:
        cause, next_step = f"revoked version {version}", "No approved version is left to move to."
    return letter(
        f"Stopped: {installation} was {'revoked' if version else 'quarantined'}",
        KICKER,
        f"A moderator {cause}. Its open runs and reviews are cancelled, and its unused approvals are void.",
        reason=event.data["reason"],
        next_step=f"{next_step} Check what it has done so far.",
        button=("Open the installation", base_url() + installation.get_absolute_url()),
    )


@register("listing.reported")
def reported(report_id: str, person: User) -> Content | None:
    report = Report.objects.get(pk=report_id)
    if report.closed_at:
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
