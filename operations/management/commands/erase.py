from collections.abc import Iterator
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.template.defaultfilters import pluralize

from audit.actors import COMMAND_LINE
from core.errors import Invalid
from operations.erasure.erasing import Erasure, erase
from reviews.models import Execution, Review
from workflows.models import Run

MOST_EVENTS_NAMED = 20
WHY_LEFT = {
    Execution.UNCLAIMED: "approved and not yet claimed",
    Execution.CLAIMED: "running",
    Execution.UNKNOWN: "its outcome is unknown",
}


class Command(BaseCommand):
    help = "Remove the content of every ended review and run that holds a text. It cannot be undone."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--matching", required=True, metavar="TEXT", help="In any letter case.")
        parser.add_argument(
            "--dry-run", action="store_true", help="Say what it would do, and change nothing."
        )

    def handle(self, *args: Any, matching: str, dry_run: bool, **options: Any) -> None:
        try:
            erasure = erase(matching, actor=COMMAND_LINE, dry_run=dry_run)
        except Invalid as error:
            raise CommandError(error.detail) from None
        for line in [*_erased(erasure, "Would erase" if dry_run else "Erased"), *_left(erasure)]:
            self.stdout.write(line)


def _erased(erasure: Erasure, verb: str) -> Iterator[str]:
    yield (
        f"{verb} {_count(len(erasure.reviews), 'review')} and {_count(len(erasure.runs), 'run')} "
        f"with their files, {_count(erasure.files, 'unused upload')}, "
        f"{_count(erasure.mails, 'saved mail')} and {_count(erasure.other_texts, 'other text')}."
    )
    yield from (f"  review {each}" for each in erasure.reviews)
    yield from (f"  run {each}" for each in erasure.runs)
    if erasure.observations:
        yield f"{verb} {_count(erasure.observations, 'observation')}."


def _left(erasure: Erasure) -> Iterator[str]:
    if erasure.left_reviews or erasure.left_runs:
        yield "Left, since they have not ended. Decide, cancel or settle each, and then erase again:"
        yield from (f"  review {each.pk} ({_why_review(each)}) {each.url}" for each in erasure.left_reviews)
        yield from (f"  run {each.pk} ({_why_run(each)}) {each.url}" for each in erasure.left_runs)
    if ids := erasure.fixed_events:
        named = ", ".join(map(str, ids[:MOST_EVENTS_NAMED])) + (", ..." if ids[MOST_EVENTS_NAMED:] else "")
        yield f"The text must stay in {_count(len(ids), 'event')}, where the chain covers it: {named}"
    if erasure.set_up:
        yield "The text is also in what people set up or published, which an erasure does not change:"
        yield from (f"  {each._meta.verbose_name} {each.pk}" for each in erasure.set_up)


def _why_review(review: Review) -> str:
    return "pending" if review.is_pending else WHY_LEFT[review.execution]


def _why_run(run: Run) -> str:
    return run.state if run.is_open else "a step is running, or its outcome is unknown"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{pluralize(number)}"
