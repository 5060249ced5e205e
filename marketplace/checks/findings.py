from collections import Counter
from typing import NamedTuple

from core import display
from marketplace.models import Severity


class Finding(NamedTuple):
    severity: Severity
    path: str
    message: str
    hint: str = ""

    def document(self) -> dict[str, str]:
        """A finding may quote the submission, so shorten its text and show any hidden characters."""
        texts = {
            name: display.one_line(getattr(self, name)[:2000], 400) for name in ("path", "message", "hint")
        }
        return {"severity": self.severity.value} | texts


def in_words(findings: list[dict[str, str]]) -> str:
    counts = Counter(finding["severity"] for finding in findings)
    return ", ".join(f"{counts[severity]} {severity}" for severity in Severity if counts[severity]) or "none"
