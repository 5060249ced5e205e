"""Checks of a whole installation. Each yields what it found."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from celery import current_app
from django.conf import settings
from django.core import mail
from django.db import connection
from django.utils import timezone

from accounts.models import MARKETPLACE_ADMINS, Agent, User
from core import connecting, exactjson
from core.variables import ENV_PREFIX
from marketplace.models import Submission
from notifications import backlog
from notifications.models import Receiver
from operations import database, health
from reviews.models import Review, Stop
from reviews.policy import versions
from reviews.search import trigrams
from slack_app import api as slack
from slack_app import installing
from tools.models import Database, Tool
from workflows.configuration import approver_shortages, stalled_schedules

OK, WARNING, FAILED = "ok", "warning", "FAILED"
MAX_SKEW_SECONDS = 2  # Well inside a lease.


class Finding(NamedTuple):
    level: str
    text: str


def examine(mail_to: str = "") -> Iterator[tuple[str, Finding]]:
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "database": _database,
        "broker": _broker,
        "sweep": _sweep,
        "mail": lambda: _mail(mail_to),
        "notices": _notices,
        **({"slack": _slack} if slack.is_on() else {}),
        "roles": _roles,
        "settings": _settings,
    }
    has_database = True
    for name, check in checks.items():
        try:
            findings = (
                list(check())
                if has_database or name in ("broker", "mail")
                else [Finding(WARNING, "Not checked.")]
            )
        except Exception as error:
            findings = [Finding(FAILED, " ".join(f"{type(error).__name__}: {error}".split()))]
        has_database &= not (name == "database" and findings[0].level == FAILED)
        yield from ((name, finding) for finding in findings)


def _database() -> Iterator[Finding]:
    if connection.vendor == "postgresql" and database.shares_sessions():
        yield Finding(
            FAILED,
            "A pooler such as PgBouncer is in transaction mode. Use session mode, or connect directly.",
        )
        return
    if not database.is_migrated():
        yield Finding(FAILED, 'It is not migrated. Run "secondkey serve" or "secondkey migrate".')
        return
    yield Finding(OK, f"{connection.display_name}, migrated.")
    if not trigrams.is_installed():
        fix = 'Have its owner run "CREATE EXTENSION pg_trgm", then run "secondkey migrate".'
        fix = fix if connection.vendor == "postgresql" else "It needs SQLite 3.34 or later."
        yield Finding(WARNING, f"Search has no index, so it is slow with a long history. {fix}")
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT clock_timestamp(), current_setting('fsync'), current_setting('synchronous_commit')"
            )
            now, *durability = cursor.fetchone()
        if "off" in durability:
            yield Finding(FAILED, "fsync or synchronous_commit is off, so a crash can lose a claim.")
        if abs(skew := (timezone.now() - now).total_seconds()) > MAX_SKEW_SECONDS:
            yield Finding(
                FAILED,
                f"This machine's clock is {skew:+.0f} s from the database's. Leases need them in step.",
            )


def _broker() -> Iterator[Finding]:
    if not settings.SECONDKEY_BROKER_URL:
        yield Finding(OK, 'None is set, so "secondkey serve" does the background work itself.')
        return
    with current_app.connection_for_write() as broker:
        broker.ensure_connection(max_retries=0, timeout=5)
        yield Finding(OK, f"Connected to {broker.as_uri()}.")


def _sweep() -> Iterator[Finding]:
    age = health.sweep_age()
    if age is not None and age <= health.STALE_SECONDS:
        yield Finding(OK, f"It ran {age:.0f} s ago.")
    elif settings.SECONDKEY_BROKER_URL:
        yield Finding(FAILED, 'None has run lately. Are "secondkey worker" and "secondkey beat" running?')
    else:
        yield Finding(WARNING, 'None has run lately. Is "secondkey serve" running?')


def _mail(to: str) -> Iterator[Finding]:
    if "smtp" not in settings.EMAIL_BACKEND:
        yield Finding(
            WARNING, f"EMAIL_URL is not set, so mail only goes to {settings.SECONDKEY_HOME / 'mail'}."
        )
        return
    with mail.get_connection() as server:
        if to:
            mail.send_mail(
                "Secondkey's mail works", "secondkey doctor sent this.", None, [to], connection=server
            )
    yield Finding(
        OK, f"Connected to {settings.EMAIL_HOST}:{settings.EMAIL_PORT}{f', and wrote to {to}' if to else ''}."
    )


def _notices() -> Iterator[Finding]:
    warnings = [
        f"{count} by {channel} could not be sent yet. Outbox, in the admin, has the errors."
        for channel, count in backlog.failing_by_channel().items()
    ]
    if (late := backlog.late_seconds()) > health.STALE_SECONDS:
        warnings.append(f"One has been due for {late:.0f} s.")
    yield from [Finding(WARNING, text) for text in warnings] or [Finding(OK, "None is late or failing.")]


def _slack() -> Iterator[Finding]:
    findings = [Finding(FAILED if each.is_fatal else WARNING, each.text) for each in installing.examine()]
    yield from findings or [Finding(OK, "The app is installed, with every scope that it needs.")]


def _roles() -> Iterator[Finding]:
    problems = [*versions.approver_shortages(), *approver_shortages()]
    if settings.SECONDKEY_SIGN_UP or Submission.objects.exists():
        problems += versions.shortages("The marketplace", {MARKETPLACE_ADMINS: 1})
    if stranded := Review.objects.stranded().count():
        problems.append(f"Nobody at hand can decide {stranded} pending review(s).")
    yield from [Finding(FAILED, text) for text in problems] or [Finding(OK, "Every route has enough people.")]
    yield from (Finding(FAILED, text) for text in stalled_schedules())
    if unreachable := User.objects.filter(is_active=True, email="", groups__isnull=False).distinct():
        yield Finding(
            WARNING, f"These hold a role, and have no email address: {', '.join(map(str, unreachable))}."
        )


def _settings() -> Iterator[Finding]:
    configured = [each.runs for model in (Agent, Tool) for each in model.objects.all()]
    configured += [tool.facts for tool in Tool.objects.all()]
    urls = [each.url for each in Database.objects.all()]
    urls += [each.url for each in Receiver.objects.filter(is_active=True)]
    texts = (str(leaf) for _, leaf in exactjson.leaves([configured, urls]))
    named = {text.removeprefix(ENV_PREFIX) for text in texts if text.startswith(ENV_PREFIX)}
    warnings = [
        f"{name} is named by a tool or a receiver, and is not set here. Workers need it."
        for name in sorted(named)
        if not os.environ.get(name)
    ]
    warnings += [
        f"{name} names no certificates that can be read." for name in connecting.unreadable_ca_variables()
    ]
    if not settings.SECURE_SSL_REDIRECT:
        warnings.append("SECONDKEY_BASE_URL is not https, so keys and passwords travel in the clear.")
    if settings.SECONDKEY_BROKER_URL and not os.environ.get("SECONDKEY_SECRET_KEY"):
        warnings.append("SECONDKEY_SECRET_KEY is not set. Every machine needs the same one.")
    warnings += [f"The stop switch is on for {stop}." for stop in Stop.objects.all()]
    yield from [Finding(WARNING, text) for text in warnings] or [Finding(OK, "Nothing to remark on.")]
