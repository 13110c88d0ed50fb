"""Reports what a run displays. A display past the limits is left out whole, because a cut could split a secret."""

from __future__ import annotations

import os
from collections.abc import Callable
from json import dumps  # Bound now: the program may leave `json` patched.

from .constants import MAX_DISPLAY_BYTES, MAX_DISPLAYS

_report: Callable[[str, str], None] | None = None
_room_count = _room_bytes = 0
script_path = ""
# Set in a live session, where an object is displayed in all of its formats, and is neither printed nor saved.
show_all_formats: Callable[..., None] | None = None


def begin(report: Callable[[str, str], None], path: str) -> None:
    global _report, script_path, _room_count, _room_bytes
    _report, script_path = report, path
    _room_count, _room_bytes = MAX_DISPLAYS, MAX_DISPLAY_BYTES


def add(kind: str, **fields: object) -> bool:
    """Returns whether there was room for the display."""
    global _room_count, _room_bytes
    text = dumps({"type": kind, **fields}, ensure_ascii=False, separators=(",", ":"))
    size = len(text.encode(errors="replace"))
    if not _report or not _room_count or size > _room_bytes:
        return False
    _room_count -= 1
    _room_bytes -= size
    _report("display", text)
    return True


def add_image(path: str) -> None:
    add("image", path=os.path.relpath(path, os.environ["OUTPUT_DIR"]))
