"""What a moderator is shown of a submission, on its review's page."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from accounts.models import User
from core import documents, exactjson
from marketplace import access
from marketplace.checks.declarations import faults_of
from marketplace.manifests import Part
from marketplace.models import Submission
from marketplace.services import installs
from reviews.models import Vote
from reviews.pages.evidence import MAX_DIFF_LINES, Diff, diff_lines
from workflows.language.graph import Graph
from workflows.pages.drawing import Drawing, draw, effort

MAX_DRAWING_EFFORT = 10_000  # A moderator needs this page to reject a huge graph, so it must load.
SENT_BACK = [Submission.State.CHANGES_REQUESTED, Submission.State.REJECTED, Submission.State.REVOKED]
AROUND = 2  # Unchanged lines kept on each side of a change.


class Shown(NamedTuple):
    part: Part
    drawing: Drawing | None
    changed: bool


def describe(submission: Submission, reader: User) -> dict[str, Any]:
    listing, manifest = submission.listing, submission.declared
    base = listing.approved.filter(version__lt=submission.version).first()
    previous = _previous_try(submission, base)
    earlier = {part.name: part.definition for part in base.declared.parts} if base else {}
    known = {(each["code"], each["message"]) for each in base.findings} if base else None
    faulty = [fault.path for fault in faults_of(manifest)]
    graphs = {
        part.name: Graph(part.definition["steps"]) for part in manifest.parts if not _is_among(part, faulty)
    }
    graphs = graphs if sum(map(effort, graphs.values())) <= MAX_DRAWING_EFFORT else {}
    return {
        "page": "marketplace/vetting.html",
        "submission": submission,
        "listing": listing,
        "base": base,
        "new_powers": manifest.powers_beyond(base.declared if base else None),
        "dropped_powers": base.declared.powers_beyond(manifest) if base else [],
        "findings": [
            (each, known is not None and (each["code"], each["message"]) not in known)
            for each in submission.findings
        ],
        "diffs": list(_diffs(base, submission)) if base else [],
        "previous": previous,
        "diffs_from_previous": list(_diffs(previous, submission, in_full=True)) if previous else [],
        "missing": list(installs.missing_here(manifest)) if manifest.runs_here else [],
        "parts": [
            Shown(
                part,
                draw(graphs[part.name]) if part.name in graphs else None,
                bool(base) and not exactjson.same(earlier.get(part.name), part.definition),
            )
            for part in manifest.parts
        ],
        "is_invalid": bool(faulty),
        "versions": history_of(submission.listing, reader),
        "can_open_listing": access.may_look(reader),
    }


def history_of(listing: Any, reader: User) -> list[tuple[Submission, list[Vote]]]:
    """Every version, with its votes if this reader may see internal notes."""
    versions = list(
        listing.submissions.select_related("submitter").defer("manifest", "description", "search_text")
    )
    votes = Vote.objects.filter(review__in=[each.review_id for each in versions]).select_related("voter")
    readable = (
        [] if access.moderation_refusal(reader, listing) else list(votes.exclude(review__recused=reader))
    )
    return [(each, [vote for vote in readable if vote.review_id == each.review_id]) for each in versions]


def _previous_try(submission: Submission, base: Submission | None) -> Submission | None:
    """Of the versions since `base`, the last that a moderator sent back, or else simply the last."""
    after = base.version if base else 0
    tries = submission.listing.submissions.filter(version__gt=after, version__lt=submission.version)
    return tries.filter(state__in=SENT_BACK).first() or tries.first()


def _is_among(part: Part, faulty: list[str]) -> bool:
    return any(f"{path}.".startswith(f"{part.path}.") for path in faulty)


def _diffs(base: Submission, submission: Submission, *, in_full: bool = False) -> Iterator[Diff]:
    before, after = (
        (_powers_and_news(each) if in_full else {}) | _texts(each) for each in (base, submission)
    )
    for title in before | after:
        old, new = before.get(title, "").splitlines(), after.get(title, "").splitlines()
        if before.get(title) == after.get(title):
            continue
        if len(old) + len(new) > 2 * MAX_DIFF_LINES:
            yield Diff(title, [("added", "It has changed, and is too long to compare. Read it whole below.")])
        else:
            yield Diff(title, list(_near_changes(list(diff_lines(old, new)))))


def _powers_and_news(submission: Submission) -> dict[str, str]:
    powers = "\n".join(power.text for power in submission.declared.powers)
    return {"What it may do": powers, "What is new": submission.changes}


def _texts(submission: Submission) -> dict[str, str]:
    parts = {
        f"The sub-agent {part.name}" if part.name else "The workflow": documents.to_yaml(part.definition)
        for part in submission.declared.parts
    }
    return parts | {
        "Name": submission.name,
        "Summary": submission.summary,
        "Categories": ", ".join(submission.categories),
        "Description": submission.description,
    }


def _near_changes(lines: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    changed = [index for index, (kind, _) in enumerate(lines) if kind != "same"]
    kept = {near for index in changed for near in range(index - AROUND, index + AROUND + 1)}
    for index, line in enumerate(lines):
        if index in kept:
            yield line
        elif index - 1 in kept or index == 0:
            yield "same", "…"
