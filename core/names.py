import re
import unicodedata

import regex

INVISIBLE = regex.compile(
    r"[\p{Cf}\p{Default_Ignorable_Code_Point}\u2800\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f]+"
)
ODD_SPACE = re.compile(r"\s{2,}|[^\S ]")
# Normalising takes quadratic time over a pile of accents, and can make a text 18 times as long.
PILE_OF_ACCENTS = regex.compile(r"[\p{M}\uff9e\uff9f]{31}")
MAX_NORMALISED_CHARS = 10_000


def normalise(name: str) -> str:
    """Give one spelling to all names that look the same on a page.

    Such names can differ in spaces, in invisible characters, and in how an accent is encoded.
    """
    if name.isascii() and name.isprintable():
        return _single_spaced(name) if " " in name else name
    name = _single_spaced(INVISIBLE.sub("", name))
    if len(name) > MAX_NORMALISED_CHARS or PILE_OF_ACCENTS.search(name):
        return name
    return _single_spaced(unicodedata.normalize("NFKC", name))


def fold(text: str) -> str:
    """The form in which text is searched and compared in any letter case: "Åsa" and "åsa" give the same.

    Store the folded text, and fold the query too. SQLite's own comparisons know only the letters A to Z.
    """
    folded = " ".join(filter(None, map(normalise, text.split()))).casefold()
    return folded.replace("i\u0307", "i")  # The Turkish İ folds to an i with a second dot.


def _single_spaced(text: str) -> str:
    return ODD_SPACE.sub(" ", text).strip()
