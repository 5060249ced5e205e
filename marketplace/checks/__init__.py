"""Automatic checks. They read a submission and report on it: they never run it, and never decide."""

import logging
from collections.abc import Callable, Iterator
from itertools import islice

from marketplace.checks import declarations, gates, names, text
from marketplace.checks.findings import Finding
from marketplace.models import Severity, Submission

logger = logging.getLogger(__name__)

MAX_FINDINGS_A_CHECK = 50
CHECKS: dict[str, Callable[[Submission], Iterator[Finding]]] = {
    "invalid_definition": declarations.invalid_definitions,
    "undeclared": declarations.undeclared,
    "unused": declarations.unused,
    "url_from_input": declarations.urls_from_input,
    "no_approval": gates.acts_without_approval,
    "weak_gate": gates.weak_gates,
    "for_each": gates.repeats,
    "secret": text.secrets,
    "hidden_characters": text.hidden_characters,
    "similar_name": names.similar_names,
}


def run(submission: Submission) -> list[dict[str, str]]:
    """Run every check on an unsaved submission, and return the findings, most severe first."""
    found = [(code, finding) for code in CHECKS for finding in _run_one(code, submission)]
    found.sort(key=lambda each: list(Severity).index(each[1].severity))
    return [{"code": code} | finding.document() for code, finding in found]


def _run_one(code: str, submission: Submission) -> list[Finding]:
    try:
        findings = list(islice(CHECKS[code](submission), MAX_FINDINGS_A_CHECK + 1))
    except Exception as error:
        # Report the crash as a finding. With no finding, the check would seem to have passed.
        logger.exception("The check %s crashed.", code)
        message = f"This check crashed ({type(error).__name__}), so it says nothing about the submission."
        return [Finding(Severity.HIGH, "", message, "A moderator must look for this by eye.")]
    if len(findings) > MAX_FINDINGS_A_CHECK:
        message = f"This check stopped after {MAX_FINDINGS_A_CHECK} findings. Graver ones may follow."
        findings[-1] = Finding(Severity.HIGH, "", message)
    return findings
