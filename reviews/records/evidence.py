"""One review's evidence: what was proposed and shown, who decided under which rule, and what came of it."""

import copy
from collections.abc import Iterator
from typing import Any

from django.utils import timezone

from accounts.models import User
from audit import chain
from audit.models import TEXT_DIGEST, Event, Link
from core import exactjson
from core.errors import Forbidden
from reviews import access
from reviews.models import EarlierFacts, PolicyVersion, Review
from reviews.policy.rules import DEFAULT
from reviews.records import decisions
from tools import secrets

FORMAT = "secondkey-evidence-1"
# Each of these gives the review a new `payload_hash`.
NEW_HASH = ("review.created", "review.edited", "review.refreshed", "review.redirected")


def check_may_read(reader: User) -> None:
    if not reader.reads_everything:
        raise Forbidden("Only an administrator or an auditor can read evidence.", code="auditor_only")


def of(review: Review, reader: User) -> dict[str, Any]:
    events, scrub = list(Event.objects.about(review)), decisions.scrubber_of(review).scrub
    with_notes = access.may_read_notes(review, reader)
    return {
        "format": FORMAT,
        "made_at": timezone.now().isoformat(),
        "made_for": reader.username,
        "review": decisions.described([review], reader)[0],
        "versions": list(_versions(review, events, scrub)),
        "voiding_facts": _facts(review.later_facts, review, scrub),
        "rules": list(_rules(events)),
        "votes": list(_votes(review, scrub, with_notes=with_notes)),
        "events": list(_events(events, scrub)),
        "chain": {"head": chain.head(), "faults": list(chain.faults_of(events))},
    }


def _versions(review: Review, events: list[Event], scrub: Any) -> Iterator[dict[str, Any]]:
    """Each thing that reviewers were shown. Facts can be fetched again within one version."""
    causes: dict[str, Event] = {}
    for event in events:
        if event.type in NEW_HASH and "payload_hash" in event.data:
            causes.setdefault(event.data["payload_hash"], event)
    edits = {edit.version: edit.arguments for edit in review.edits.all()}
    replaced = {each.payload_hash: each for each in review.replaced_facts.all()}
    then, hashes, fields = copy.copy(review), list(causes), review.secret_fields or []
    then.arguments = review.proposed_arguments
    for index, (payload_hash, event) in enumerate(causes.items()):
        before, then.version = then.arguments, event.data.get("version", 1)
        then.arguments = edits.get(then.version, before)
        facts: Review | EarlierFacts = next((replaced[h] for h in hashes[index:] if h in replaced), review)
        then.facts, then.fact_errors = facts.facts, facts.fact_errors
        shown = secrets.masked(then.arguments, fields)
        changes = exactjson.differences(secrets.masked_beside(before, then.arguments, fields), shown)
        yield {
            "version": then.version,
            "payload_hash": payload_hash,
            "event": event.type,
            "by": event.actor_name,
            "created_at": event.created_at.isoformat(),
            "arguments": scrub(shown),
            "changed": scrub([change["path"] for change in changes]),
            "facts": _facts(then.facts, review, scrub),
            "fact_errors": scrub(then.fact_errors),
            "hashed": _hashed(then, payload_hash),
        }


def _facts(facts: Any, review: Review, scrub: Any) -> Any:
    return scrub(secrets.masked({"facts": facts}, review.secret_fields or [])["facts"])


def _hashed(then: Review, payload_hash: str) -> str | None:
    """The text whose SHA-256 is the hash. None if it would show a secret, or can no longer be made."""
    if then.secret_fields or then.run_secrets:
        return None
    values = then.hashed_values()
    is_right = exactjson.digest(values, salt=then.salt) == payload_hash
    return then.salt + exactjson.dumps(values) if is_right else None


def _rules(events: list[Event]) -> Iterator[dict[str, Any]]:
    """Each rule that judged it, as it stood then."""
    seen = set()
    for event in events:
        if not (name := event.data.get("rule")):
            continue
        number = event.data.get("policy_version")
        in_force = PolicyVersion.objects.filter(created_at__lte=event.created_at)
        policy = (PolicyVersion.objects.filter(number=number) if number else in_force).first()
        if (name, policy) not in seen:
            seen.add((name, policy))
            yield {
                "name": name,
                "event": event.type,
                "policy_version": policy and policy.number,
                "policy_saved_by": policy and policy.created_by,
                "policy_saved_at": policy and policy.created_at.isoformat(),
                "definition": policy and _definition(name, policy.document),
            }


def _definition(name: str, policy: dict[str, Any]) -> Any:
    if name == DEFAULT:
        return policy.get("default")
    return next((rule for rule in policy.get("rules") or [] if rule.get("name") == name), None)


def _votes(review: Review, scrub: Any, *, with_notes: bool) -> Iterator[dict[str, Any]]:
    for vote in review.votes.select_related("voter"):
        yield {
            "by": vote.voter.username,
            "name": vote.voter.name or None,
            "decision": vote.decision,
            "version": vote.version,
            "shown_hash": vote.payload_hash,
            "via": vote.via,
            "void": vote.void or vote.version != review.version,
            "in_place_of": [str(each) for each in User.objects.filter(pk__in=vote.in_place_of or [])],
            "reason": scrub(vote.reason) or None,
            "internal_note": (with_notes and scrub(vote.internal_note)) or None,
            "created_at": vote.created_at.isoformat(),
        }


def _events(events: list[Event], scrub: Any) -> Iterator[dict[str, Any]]:
    proofs = chain.proofs(list(Link.objects.filter(event_id__in=[event.pk for event in events])))
    for event in events:
        text = scrub(event.text)
        can_be_checked = event.text and text == event.text
        yield {
            "id": event.pk,
            "type": event.type,
            "created_at": event.created_at.isoformat(),
            "actor": event.actor_name,
            "actor_kind": event.actor_kind,
            "data": event.details | (text or {}),
            "link": proofs.get(event.pk),
            TEXT_DIGEST: event.data.get(TEXT_DIGEST),
            "text_hashed": f"{event.text_salt}{exactjson.dumps(text)}" if can_be_checked else None,
            "text_removed_by": event.text_removed_by,
        }
