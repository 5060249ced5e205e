"""What an erasure leaves in place of an id that a caller chose, so that a repeat is still recognised."""

import hashlib
import re

PREFIX = "erased:"


def of(chosen_id: str) -> str:
    # No secret goes into it. Otherwise a new secret key would let an erased call run again.
    return PREFIX + hashlib.sha256(chosen_id.encode(errors="surrogatepass")).hexdigest()


def is_one(text: str) -> bool:
    return bool(re.fullmatch(PREFIX + "[0-9a-f]{64}", text))
