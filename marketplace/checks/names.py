"""Checks for a name that could be mistaken for another listing's."""

import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher

from marketplace.checks.findings import Finding
from marketplace.models import Listing, Severity, Submission

CLOSE = 0.87
# Digits, Cyrillic and Greek letters, each with the Latin letter that it passes for.
LOOK_ALIKES = str.maketrans(
    "01i35\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u0455\u0458\u03bf\u03b1\u03bd\u03b9\u0131",
    "ollesaeopcyxlsjoavll",
)


def similar_names(submission: Submission) -> Iterator[Finding]:
    # Compare only with approved listings. Otherwise a finding could reveal another submitter's draft.
    approved = Listing.objects.filter(live__isnull=False).exclude(slug=submission.listing.slug)
    others = approved.exclude(pk__in=Listing.objects.maintained_by(submission.submitter))
    own = {"slug": _skeleton(submission.listing.slug), "name": _skeleton(submission.name)}
    for slug, name in others.values_list("slug", "live__name"):
        theirs = {_skeleton(slug), _skeleton(name)}
        if place := next((key for key in own if any(_is_close(own[key], each) for each in theirs)), None):
            message = f'This is close to the existing listing "{name}" ({slug}).'
            yield Finding(Severity.MEDIUM, place, message, "Choose one that nobody could mistake for it.")


def _skeleton(name: str) -> str:
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))
    return letters.translate(LOOK_ALIKES).replace("rn", "m").replace("vv", "w")


def _is_close(left: str, right: str) -> bool:
    matcher = SequenceMatcher(None, left, right)
    return bool(left) and matcher.quick_ratio() >= CLOSE and matcher.ratio() >= CLOSE
