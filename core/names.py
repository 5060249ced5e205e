import unicodedata

import regex

INVISIBLE = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}\u2800]|(?!\s)\p{Cc}")


def normalise(name: str) -> str:
    """Give one spelling to all names that look the same on a page.

    Such names can differ in spaces, in invisible characters, and in how an accent is encoded.
    """
    if not (name.isascii() and name.isprintable()):
        name = unicodedata.normalize("NFKC", INVISIBLE.sub("", name))
    return " ".join(name.split())
