"""Errors that services raise. The API sends them as problem documents, and pages show their text."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

Path = tuple[str | int, ...]


class Fault(NamedTuple):
    """One thing that is wrong with an input, and the path to it."""

    path: str
    message: str
    hint: str = ""
    step: str = ""

    def __str__(self) -> str:
        place = f'{self.path} (step "{self.step}")' if self.step else self.path
        return f"{place}: {self.message} {self.hint}".removeprefix(": ").rstrip()

    def under(self, parent: str) -> "Fault":
        return self._replace(path=f"{parent}.{self.path}".strip(".").replace(".[", "["))

    def document(self) -> dict[str, str]:
        return {"path": self.path} | {name: value for name, value in self._asdict().items() if value}


class Problem(Exception):
    status = 500
    code = "server_error"
    retry_after: int | None = None

    def __init__(self, detail: str, *, code: str = "", faults: Sequence[Fault] = (), **extra: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.faults = faults
        self.extra = extra

    def document(self) -> dict[str, Any]:
        """This problem as RFC 9457 describes it."""
        errors = {"errors": [fault.document() for fault in self.faults]} if self.faults else {}
        return {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": self.detail,
            **errors,
            **self.extra,
        }


class Invalid(Problem):
    status = 400
    code = "invalid"

    @classmethod
    def listing(cls, faults: Sequence[Fault], *, code: str = "") -> "Invalid":
        return cls(" ".join(map(str, faults[:10])), code=code, faults=faults)

    @classmethod
    def at(cls, path: str, message: str, *, code: str = "") -> "Invalid":
        return cls.listing([Fault(path, message)], code=code)

    def as_lines(self) -> str:
        return "".join(f"\n  {fault}" for fault in self.faults) or f"\n  {self.detail}"

    def under(self, parent: str) -> "Invalid":
        """The same faults, placed inside a larger document."""
        faults = self.faults or [Fault("", self.detail)]
        return Invalid.listing([fault.under(parent) for fault in faults], code=self.code)


class Forbidden(Problem):
    status = 403
    code = "forbidden"


class NotFound(Problem):
    status = 404
    code = "not_found"


class TooSlow(Problem):
    status = 408
    code = "too_slow"


class Conflict(Problem):
    status = 409
    code = "conflict"


class BodyTooLarge(Problem):
    status = 413
    code = "body_too_large"

    def __init__(self, limit: int) -> None:
        super().__init__(f"The body is larger than the limit of {limit:,} bytes (SECONDKEY_MAX_BODY_BYTES).")


class AttachmentTooLarge(Problem):
    status = 413
    code = "body_too_large"

    def __init__(self, limit: int) -> None:
        super().__init__(
            f"The file is larger than the limit of {limit:,} bytes (SECONDKEY_MAX_ATTACHMENT_BYTES)."
        )


class TooMany(Problem):
    status = 429
    code = "too_many"
    retry_after = 30


class Unavailable(Problem):
    status = 503
    code = "unavailable"
    retry_after = 1


def dotted(path: Path) -> str:
    """("items", 0, "price") as "items[0].price"."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def suggest(word: str, choices: Iterable[str]) -> str:
    """Suggest the right name for a wrong one, as a sentence."""
    names = {name.casefold(): name for name in sorted(choices)}
    if nearest := difflib.get_close_matches(word[:200].casefold(), names, n=1):
        return f'Did you mean "{names[nearest[0]]}"?'
    if not names:
        return "None is defined."
    shown = list(names.values())[:20]
    return f"Known: {', '.join(shown)}{', ...' if len(names) > len(shown) else ''}."


def near_misses(words: Iterable[str], names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each word that differs from a name only in letter case or surrounding spaces, with that name."""
    exact = set(names)
    folded = {name.casefold(): name for name in sorted(exact)}
    for word in words:
        if word not in exact and (name := folded.get(word.strip().casefold())):
            yield word, name
