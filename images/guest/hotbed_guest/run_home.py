"""The `HOME` of a run, which starts as a copy of the image's template."""

from __future__ import annotations

import contextlib
import os
import shutil
import time

from . import user
from .constants import RUN_HOME

_TEMPLATE = "/opt/hotbed/home"
# The kernel takes file timestamps from this clock.
_CLOCK_REALTIME_COARSE = 5
_LONGEST_TICK_MS = 10

# The metadata of each entry as it was made, and each file's bytes.
_as_made: dict[str, tuple[tuple[int, ...], bytes | None]] = {}


def is_untouched() -> bool:
    """Any change alters an entry's ctime, except for a write through mmap on a tmpfs, so bytes are compared too."""
    with contextlib.suppress(OSError):
        return bool(_as_made) and all(
            _metadata(path) == metadata and (content is None or _read(path) == content)
            for path, (metadata, content) in _as_made.items()
        )
    return False


def is_as_made(path: str) -> bool:
    return path in _as_made and _as_made[path][0] == _metadata(path)


def make() -> None:
    contents: dict[str, bytes | None] = {}
    _copy(_TEMPLATE, RUN_HOME, contents)
    _as_made.clear()
    _as_made.update({path: (_metadata(path), content) for path, content in contents.items()})
    await_tick_after(max(os.lstat(path).st_ctime_ns for path in contents))


def await_tick_after(timestamp_ns: int) -> None:
    """A file that is changed again within the same tick of the clock would look unchanged."""
    for _ in range(_LONGEST_TICK_MS + 1):
        if time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) > timestamp_ns:
            return
        time.sleep(0.001)


def _copy(source: str, target: str, contents: dict[str, bytes | None]) -> None:
    os.mkdir(target)
    os.chown(target, user.UID, user.UID)
    contents[target] = None
    for entry in os.scandir(source) if os.path.isdir(source) else ():
        copy = f"{target}/{entry.name}"
        if entry.is_dir():
            _copy(entry.path, copy, contents)
        else:
            shutil.copyfile(entry.path, copy)
            os.chown(copy, user.UID, user.UID)
            contents[copy] = _read(copy)


def _metadata(path: str) -> tuple[int, ...]:
    status = os.lstat(path)
    return status.st_ino, status.st_mode, status.st_size, status.st_ctime_ns, status.st_mtime_ns, status.st_atime_ns


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()
