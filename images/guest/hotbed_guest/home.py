"""Unpacks a hook's home folder from a tar archive before a call, and packs it again afterwards.

The supervisor keeps the latest archives in its memory, so that only the changes to a large one cross the stream. The
last folder also stays in place, in case the next call is the same hook's.
"""

from __future__ import annotations

import base64
import contextlib
import errno
import io
import os
import stat
import tarfile
from typing import Any

from . import scratch, user
from .constants import HOME_ARCHIVE, HOOK_HOME
from .link import Message

_MAX_CACHED_BYTES = 32 << 20
_MAX_CACHED_HOMES = 8
_COPY_BYTES = 64 << 10
_LARGE_FILE_BYTES = 64 << 10
_BLOCK_BYTES = 4096
_MAX_PATCH_BYTES = 256 << 10

# Archives by their version, the least recently used first.
_cache: dict[str, bytearray] = {}


def cached_versions() -> list[str]:
    return list(_cache)


def unpack(job: Message) -> None:
    """Unpacks and seeds the home folder as the unprivileged user, because the hook controls the archive's links."""
    version, path = job["home"]["version"], f"{job['input_dir']}/{HOME_ARCHIVE}"
    if os.path.exists(path) and os.path.getsize(path) <= _MAX_CACHED_BYTES:
        with open(path, "rb") as sent:
            _remember(version, bytearray(sent.read()))
    is_in_place = scratch.take_back(HOOK_HOME, version)
    with user.acting():
        if not is_in_place and (version in _cache or os.path.exists(path)):
            source = io.BytesIO(_cache[version]) if version in _cache else open(path, "rb")
            with source, tarfile.TarFile(fileobj=source, copybufsize=_COPY_BYTES) as archive:
                archive.extraction_filter = lambda member, _: member
                archive.extractall(HOOK_HOME)
        for name, text in [*dict.fromkeys(job["home"]["folders"]).items(), *job["home"]["files"].items()]:
            try:
                _seed(f"{HOOK_HOME}/{name}", text)
            except OSError as error:
                # Any other error means that the hook has put its own file at this path, so the seed is skipped.
                if error.errno == errno.ENOSPC:
                    raise


def _seed(path: str, text: str | None) -> None:
    os.makedirs(path if text is None else os.path.dirname(path), exist_ok=True)
    if text is not None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        with open(path, "xb") as file:
            file.write(text.encode())
        os.chmod(path, 0o755 if text.startswith("#!") else 0o644)


def is_full() -> bool:
    space = os.statvfs(HOOK_HOME)
    # Count the files' lengths too: a sparse file takes no space here, but takes its full length in an archive.
    is_too_long = sum(status.st_size for _, status in _entries()) > space.f_blocks * space.f_frsize
    return not space.f_bavail or bool(space.f_files and not space.f_favail) or is_too_long


def pack(job: Message) -> Message | None:
    """Returns the changes to the archive if they are few. Otherwise the archive becomes the job's only output."""
    archive = _Overwriter(_cache.pop(job["home"]["version"], bytearray()))
    entries = _entries()
    path = f"{job['output_dir']}/{HOME_ARCHIVE}"
    if sum(status.st_size for _, status in entries) > _MAX_CACHED_BYTES:
        with open(path, "xb") as file:
            _write_archive(file, entries)
        return None
    _write_archive(archive, entries)
    is_changed = archive.finish()
    version = job["home"]["next_version" if is_changed else "version"]
    _remember(version, archive.content)
    # An archive leaves sockets out, and so would the next call's home.
    if not any(stat.S_ISSOCK(status.st_mode) for _, status in entries):
        scratch.hold(HOOK_HOME, version)
    if len(archive.changed_blocks) * _BLOCK_BYTES > _MAX_PATCH_BYTES:
        with open(path, "xb") as file:
            file.write(archive.content)
        return None
    blocks = ((start, archive.content[start : start + _BLOCK_BYTES]) for start in sorted(archive.changed_blocks))
    pieces = [(start, base64.b64encode(block).decode()) for start, block in blocks]
    return {"size": len(archive.content), "pieces": pieces} if is_changed else None


class _Overwriter:
    """A file that is written over its old content, and notes where the two differ. New memory would cost far more."""

    def __init__(self, content: bytearray) -> None:
        self.content = content
        self.changed_blocks: set[int] = set()
        self._position = 0

    def tell(self) -> int:
        return self._position

    def write(self, data: bytes) -> None:
        start, end = self._position, self._position + len(data)
        self._position = end
        if self.content.startswith(data, start):
            return
        for block in range(start - start % _BLOCK_BYTES, end, _BLOCK_BYTES):
            first = max(block, start)
            if not self.content.startswith(data[first - start : block + _BLOCK_BYTES - start], first):
                self.changed_blocks.add(block)
        self.content[start:end] = data

    def finish(self) -> bool:
        """Returns whether anything has changed."""
        has_shrunk = len(self.content) > self._position
        del self.content[self._position :]
        return has_shrunk or bool(self.changed_blocks)


def _entries() -> list[tuple[str, os.stat_result]]:
    """Folders come first, and then large files from the oldest on, so that a growing log moves little else."""
    paths = (f"{folder}/{name}" for folder, folders, files in os.walk(HOOK_HOME) for name in folders + files)

    def place(entry: tuple[str, os.stat_result]) -> tuple[bool, bool, int, str]:
        path, status = entry
        is_file = not stat.S_ISDIR(status.st_mode)
        is_large = is_file and status.st_size >= _LARGE_FILE_BYTES
        return is_file, not is_large, int(status.st_mtime) if is_large else 0, path

    return sorted(((path, os.lstat(path)) for path in paths), key=place)


def _write_archive(file: Any, entries: list[tuple[str, os.stat_result]]) -> None:
    with tarfile.TarFile(mode="w", fileobj=file, format=tarfile.GNU_FORMAT, copybufsize=_COPY_BYTES) as archive:
        for path, _ in entries:
            archive.add(path, path[len(HOOK_HOME) + 1 :], recursive=False)


def _remember(version: str, archive: bytearray) -> None:
    _cache[version] = archive
    while len(_cache) > _MAX_CACHED_HOMES or sum(map(len, _cache.values())) > _MAX_CACHED_BYTES:
        del _cache[next(iter(_cache))]
