"""Checks for credentials and hidden characters in any text of a submission."""

import html
import re
from collections.abc import Iterator
from typing import Any

from core import display, placeholders
from core.errors import Path, dotted
from marketplace.checks.findings import Finding
from marketplace.models import Severity, Submission

KEY_FORMATS = {
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY",
    "an AWS key": r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    "a GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{30}|github_pat_\w{30})",
    "a Slack token": r"\bxox[abeprs]-[0-9][\w-]{10}|hooks\.slack\.com/services/T\w+/B\w+/\w{16}",
    "a Google key": r"\bAIza[\w-]{35}",
    "a Stripe key": r"\b[rs]k_(?:live|test)_[A-Za-z0-9]{16}",
    "a model provider's key": r"(?<![\w-])sk-(?=[\w-]{0,60}[0-9])[\w-]{20}",
    "a Secondkey key": r"\bs(?:key|mcp|tok)_[0-9a-f]{48}",
    "a signing secret": r"\bwhsec_[\w+/]{20}",
    "a JSON Web Token": r"(?<![\w-])eyJ[\w-]{10,2000}\.eyJ[\w-]{10}",
    "a bearer token": r"\bBearer (?=[\w.~+/-]{0,60}[0-9])[\w.~+/-]{16}",
    "a password in a URL": r"://[^\s/:@{]{1,100}:[^\s/@{]{1,200}@",
    "a key in a URL": r"(?i:[?&](?:api_?key|access_token|token|secret|password)=)[\w.~%-]{12}",
}
KEY = re.compile("|".join(f"({pattern})" for pattern in KEY_FORMATS.values()), re.ASCII)
SECRET_FIELD = re.compile(
    r"(?:secret|token|password|passwd|passphrase|authorization|cookie|(?:api|access|private|auth|subscription|functions).?key)\Z",
    re.IGNORECASE,
)
SHORTEST_SECRET = 8
UNITS = "\u03bc\u03a9\u2126"  # Micro and ohm.


def secrets(submission: Submission) -> Iterator[Finding]:
    for path, text in _texts(submission.content):
        if match := KEY.search(text):
            yield _secret(
                path, f"This holds what looks like {list(KEY_FORMATS)[(match.lastindex or 1) - 1]}."
            )
    for path, text in placeholders.texts(submission.manifest):
        is_literal = len(text) >= SHORTEST_SECRET and "{{" not in text and not text.startswith("env:")
        if is_literal and SECRET_FIELD.search(str(path[-1])) and not KEY.search(text):
            yield _secret(("manifest", *path), "A field that is named like a credential has a fixed value.")


def hidden_characters(submission: Submission) -> Iterator[Finding]:
    for path, text in _texts(submission.content):
        # Markdown turns an entity into the character itself.
        text = html.unescape(text) if path == ("description",) else text
        if hidden := display.HIDDEN.search(text):
            message = f"This holds the invisible character {display.code_point(hidden[0])}."
            yield Finding(Severity.HIGH, dotted(path), message, "Remove it.")
        elif display.mark_look_alikes(text, lambda letter: letter * (letter in UNITS)) != text:
            message = "A Latin word here has a letter from another script that passes for a Latin one."
            yield Finding(Severity.MEDIUM, dotted(path), message, "Type the word again.")


def _secret(path: Path, message: str) -> Finding:
    return Finding(Severity.HIGH, dotted(path), message, "Revoke it, and take it out.")


def _texts(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Yield every string, keys included.

    A key gets its parent's path, because the key itself may be the secret.
    """
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(key, path)
            yield from _texts(item, (*path, "…" if KEY.search(str(key)) else key))
