"""A picture's own hash inside its file, which tells one that thermoseg wrote from one of the user's."""

import hashlib
import zlib

PNG_END = 12  # the bytes of the chunk that must come last


def signed(picture: bytes, form: str) -> bytes:
    end = len(picture) - (PNG_END if form == "png" else 0)
    return picture[:end] + _signature(picture, form) + picture[end:]


def is_signed(content: bytes, form: str) -> bool:
    """Whether this is what `signed` gave, with no byte changed."""
    end = len(content) - (PNG_END if form == "png" else 0)
    start = end - len(_signature(b"", form))
    return start > 0 and signed(content[:start] + content[end:], form) == content


def _signature(picture: bytes, form: str) -> bytes:
    """A comment, in the format's own way."""
    text = b"thermoseg " + hashlib.sha256(picture).hexdigest().encode()
    if form == "png":
        data = b"Comment\0" + text
        return len(data).to_bytes(4) + b"tEXt" + data + zlib.crc32(b"tEXt" + data).to_bytes(4)
    return b"<!-- " + text + b" -->\n" if form == "svg" else b"% " + text + b"\n"
