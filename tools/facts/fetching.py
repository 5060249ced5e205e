"""Asking a tool's sources. This runs with no lock or database connection, and returns its errors."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connections
from django.utils import timezone

from core import display, documents, exactjson, lookups, outbound, placeholders
from core.deadlines import Deadline
from core.errors import Invalid
from core.outbound import CallError, Refused
from core.variables import ENV_PREFIX, resolve
from secondkey import values
from tools import registry, secrets
from tools.facts import declarations, urls
from tools.models import Tool
from tools.runners import python, sql
from tools.runners.base import Invocation

logger = logging.getLogger(__name__)

LONGEST_SECONDS = 25  # For all the facts of one call. The SDK waits 30 s for an answer.
MOST_WAITING = 200  # On one tool's sources, in one process.

Sources = Mapping[str, Mapping[str, Any]]

_places: dict[str, threading.Semaphore] = defaultdict(partial(threading.Semaphore, MOST_WAITING))


class Fetched(NamedTuple):
    values: dict[str, Any]
    errors: dict[str, str]
    sources: dict[str, str]  # Where each was asked for, in words.
    at: datetime


class _Request(NamedTuple):
    tool: str
    sources: Sources
    arguments: dict[str, Any]
    approved: Mapping[str, Any]
    databases: Mapping[str, str]


def for_call(tool: Tool, arguments: dict[str, Any]) -> Fetched:
    """All its facts. See `core.lookups` for how a transaction gets them."""
    return _look_up(_Request(tool.name, tool.facts, arguments, {}, registry.database_urls()))


def again(tool: Tool, arguments: dict[str, Any], approved: Mapping[str, Any], names: list[str]) -> Fetched:
    """Only these facts. Placeholders read the `approved` facts, so each source is asked as before."""
    sources = {name: tool.facts[name] for name in names}
    return _look_up(_Request(tool.name, sources, arguments, approved, registry.database_urls()))


def _look_up(request: _Request) -> Fetched:
    return lookups.result(exactjson.digest(list(request)), partial(_fetch_all, request))


def _fetch_all(request: _Request) -> Fetched:
    labels = {name: declarations.label_of(source) for name, source in request.sources.items()}
    fetched = Fetched({}, {}, labels, timezone.now())
    end, room = time.monotonic() + LONGEST_SECONDS, settings.SECONDKEY_MAX_BODY_BYTES
    for name, source in request.sources.items():
        facts = {**fetched.values, **request.approved}
        seconds = min(declarations.seconds_for(source), end - time.monotonic())
        try:
            text = _fetch_in_time(request, source, facts, seconds)
            if len(text) > room:
                raise _too_large()
            fetched.values[name], room = exactjson.parse(text), room - len(text)
        except (CallError, Invalid) as error:
            fetched.errors[name] = display.as_error(str(error))
        except Exception as error:
            logger.exception("A fact's source failed in a way that nothing expects.")
            fetched.errors[name] = f"The server could not ask its source ({type(error).__name__})."
    return fetched


def _fetch_in_time(
    request: _Request, source: Mapping[str, Any], facts: dict[str, Any], seconds: float
) -> str:
    for reference in placeholders.references(declarations.template_of(source)):
        if reference.parts[0] == "facts" and reference.parts[1] not in facts:
            raise Refused(f'It needs the fact "{reference.parts[1]}", which is missing.')
    if seconds <= 0:
        raise Refused(
            f"The facts before it took all of the {LONGEST_SECONDS} s that a call's facts may take."
        )
    # A Python function that never returns keeps its place, so such threads cannot pile up.
    if not (place := _places[request.tool]).acquire(blocking=False):
        raise Refused(f"{MOST_WAITING} other calls are still waiting for this tool's sources.")

    def fetch() -> str:
        try:
            return _fetch(request, source, facts, seconds)
        finally:
            place.release()
            if "python" in source:
                connections.close_all()  # Any that the function opened on this thread.

    if "http" in source:
        return fetch()  # It keeps its own time limit, and so needs no further thread.
    try:
        return Deadline(seconds).wait_for(fetch)
    except TimeoutError:
        raise Refused(f"There was no answer within the time limit of {seconds:.3g} s.") from None


def _fetch(request: _Request, source: Mapping[str, Any], facts: dict[str, Any], seconds: float) -> str:
    """The fact as JSON text."""
    known = {"args": request.arguments, "facts": facts}
    if "http" in source:
        return _get(source["http"], known, seconds)
    if "sql" in source:
        query = source["sql"] | {"params": placeholders.render(declarations.template_of(source), known)}
        found = sql.run(request.databases[declarations.database_of(source)], Invocation(query, "", seconds))
        if "rows" not in found:
            raise _too_large()
        return exactjson.dumps(found)
    found = python.call(source["python"], request.arguments, facts=values.plain(facts))
    try:
        return exactjson.dumps(values.to_json(found, "Its result"))
    except TypeError as error:
        raise Refused(str(error)) from None


def _get(http: Mapping[str, Any], known: Mapping[str, Any], seconds: float) -> str:
    url = resolve(http["url"]) if http["url"].startswith(ENV_PREFIX) else urls.filled(http["url"], known)
    given = {name: resolve(value) for name, value in http.get("headers", {}).items()}
    headers = {"Accept": "application/json", **given}
    reply = outbound.send("GET", url, headers=headers, body=None, timeout=seconds, trusted=True)
    try:
        reply.check()
    except CallError as error:
        # An error page may quote the credential that it refused.
        sent = [value.split()[-1] for value in given.values() if value.strip()]
        raise Refused(secrets.scrubbed(str(error), sent)) from None
    if not reply.is_whole:
        raise _too_large()
    return documents.decode(reply.body)


def _too_large() -> Refused:
    limit = settings.SECONDKEY_MAX_BODY_BYTES
    return Refused(f"A call's facts may have {limit:,} bytes in all (SECONDKEY_MAX_BODY_BYTES).")
