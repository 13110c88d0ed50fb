"""File names that look alike. macOS decomposes accents, and puts a narrow space into the names of screenshots."""

from __future__ import annotations

import itertools
import os
import unicodedata
from collections.abc import Iterator

_PLAIN_SPACES = str.maketrans(dict.fromkeys("\u00a0\u2007\u2009\u202f", " "))


def as_typed(name: str) -> str:
    return name if name.isascii() else unicodedata.normalize("NFC", name).translate(_PLAIN_SPACES)


def with_folders(path: str) -> Iterator[str]:
    return itertools.accumulate(path.split("/"), os.path.join)


def find_lookalike(path: str) -> str | None:
    """Returns the existing path that looks like this one, if there is one."""
    found = "/"
    for part in os.path.abspath(path).split("/")[1:]:
        if not os.path.lexists(os.path.join(found, part)):
            entries = os.listdir(found) if os.access(f"{found}/.", os.R_OK) else []
            alike = [entry for entry in entries if as_typed(entry) == as_typed(part)]
            if len(alike) != 1:
                return None
            part = alike[0]
        found = os.path.join(found, part)
    return found
