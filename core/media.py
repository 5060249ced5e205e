"""What kind of file some bytes are. Only their content counts, never a name or a declared type."""

import codecs
import re
from base64 import b64decode

import filetype

# Browsers draw these and run nothing in them. SVG can hold script, so it is not one.
IMAGES = {"image/png", "image/apng", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/bmp"}
PDF = "application/pdf"
UNKNOWN = "application/octet-stream"
HEAD_BYTES = 8192
DATA_IMAGE = re.compile(r"data:image/(?:png|jpe?g|gif|webp|avif|bmp);base64,([A-Za-z0-9+/]++)={0,2}")


def type_of(content: bytes) -> str:
    head = content[:HEAD_BYTES]
    found = filetype.guess_mime(head) if head else None
    is_text = _is_text(head)
    # Some signatures are only two or three letters, as in a text that begins with "BMW" or "GIF".
    if found and not (is_text and found in IMAGES):
        return found
    return "text/plain" if is_text else UNKNOWN


def can_be_shown(media_type: str) -> bool:
    return media_type in IMAGES or media_type == PDF


def is_data_image(text: str) -> bool:
    """Whether this is a whole data: URL that holds an image."""
    match = DATA_IMAGE.fullmatch(text)
    start = match[1][:400] if match else ""
    return type_of(b64decode(start[: len(start) // 4 * 4])) in IMAGES


def _is_text(head: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return False
    return bool(head) and b"\0" not in head
