"""The files that a run names: its starter's uploads, and those that its steps made."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import Q

from attachments import access, services
from attachments.models import Attachment
from attachments.services import MAX_NAMED, NewFile
from core import exactjson, placeholders
from core.api.routing import UUID_PATTERN
from core.errors import Invalid
from reviews.files import with_masked_names
from reviews.models import Review
from tools.secrets import Scrubber
from workflows.models import Run, load_version
from workflows.secret_values import SecretValues
from workflows.steps.base import Values

ID = re.compile(UUID_PATTERN)
MAX_IDS_IN_INPUT = 10_000
NOT_ITS_OWN = "A step can name only an upload of whoever started the run, or a file that the run made."

access.register(
    Run, access.Holder(lambda caller: Run.objects.visible_to(caller), lambda run: SecretValues(run).values)
)


def keep_those_in_input(run: Run) -> None:
    """Name the uploads in a new run's input now, since the step that shows them may be days away."""
    versions = [run.cached_version, *(load_version(UUID(each)) for each in run.pinned.values())]
    if any(version.shows_files for version in versions):
        texts = (each for each in exactjson.scalars(run.input) if isinstance(each, str))
        ids = list(islice(filter(ID.fullmatch, texts), MAX_IDS_IN_INPUT))
        services.name_any(Attachment.objects.filter(_uploaded_by_starter(run), pk__in=ids), run)


def keep_made(run: Run, file: NewFile) -> None:
    file.attachment.made_in = run.root_id
    services.store(file)
    services.mention([file.attachment.pk], [run])


def keep_held(review: Review, file: NewFile) -> None:
    """Only the review of the call's result names it, until `release`."""
    services.store(file)
    services.mention([file.attachment.pk], [review])


def release(review: Review, run: Run) -> None:
    """Give the run the held file, unless an edit took it out of the result."""
    kept = [
        each["id"] for each in review.attachments or [] if each["id"] in exactjson.scalars(review.arguments)
    ]
    if kept:
        Attachment.objects.filter(pk__in=kept).update(made_in=run.root_id)
        services.mention(kept, [run])


def name_on(review: Review, run: Run, template: Any, values: Values) -> None:
    """Raises Invalid, which fails the step: nobody should approve without the file that they were to see."""
    ids = list(_ids_in(placeholders.render(template, values)))
    if len(ids) > MAX_NAMED:
        raise Invalid.at("attachments", f"More than the limit of {MAX_NAMED} files.")
    if ids:
        own = Attachment.objects.filter(_uploaded_by_starter(run) | Q(made_in=run.root_id))
        review.attachments = services.name_all(ids, allowed=own, holders=[review, run], refusal=NOT_ITS_OWN)


def shown_on_page(run: Run) -> list[dict[str, Any]] | None:
    named = Attachment.objects.filter(mentions__holder_id=run.pk).order_by("created_at")[:MAX_NAMED]
    files = [each.described() for each in named]
    return files and with_masked_names(files, Scrubber(SecretValues(run).values).scrub)


def _uploaded_by_starter(run: Run) -> Q:
    if run.agent_id:
        return Q(agent=run.agent_id)
    return Q(person=run.starter_id) if run.starter_id else Q(pk=None)


def _ids_in(value: Any) -> Iterator[UUID]:
    """A placeholder may give an id, a whole attachment, a list of either, or null for none."""
    if isinstance(value, list):
        for item in value:
            yield from _ids_in(item)
    elif value is not None:
        text = value.get("id") if isinstance(value, dict) else value
        if not (isinstance(text, str) and ID.fullmatch(text)):
            raise Invalid.at("attachments", "Expected the id of an attachment, or a list of them.")
        yield UUID(text)
