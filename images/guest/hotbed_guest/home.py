"""Unpacks a hook's home folder from a tar archive before a call, and packs it again afterwards.

The supervisor keeps the latest archives in its memory, so that only the changes to a large one cross the stream.
"""

from __future__ import annotations

import base64
import contextlib
import errno
import io
import itertools
import os
import stat
import tarfile
from collections.abc import Iterator
from typing import IO

from . import user
from .constants import HOME_ARCHIVE, HOOK_HOME
from .link import Message

_MAX_CACHED_BYTES = 32 << 20
_MAX_CACHED_HOMES = 8
_COPY_BYTES = 1 << 20
_LARGE_FILE_BYTES = _STRETCH_BYTES = 64 << 10
_BLOCK_BYTES = 4096
_MAX_PATCH_BYTES = 256 << 10

# Archives by their version, the least recently used first.
_cache: dict[str, bytes] = {}


def cached_versions() -> list[str]:
    return list(_cache)


def unpack(job: Message) -> None:
    """Unpacks and seeds the home folder as the unprivileged user, because the hook controls the archive's links."""
    version, path = job["home"]["version"], f"{job['input_dir']}/{HOME_ARCHIVE}"
    if os.path.exists(path) and os.path.getsize(path) <= _MAX_CACHED_BYTES:
        with open(path, "rb") as sent:
            _remember(version, sent.read())
    with user.acting():
        if version in _cache or os.path.exists(path):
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
    """Returns the changes to the archive if they are few. If they are many, the archive becomes the job's only output."""
    old = _cache.pop(job["home"]["version"], b"")
    entries = _entries()
    path = f"{job['output_dir']}/{HOME_ARCHIVE}"
    if sum(status.st_size for _, status in entries) > _MAX_CACHED_BYTES:
        with open(path, "xb") as file:
            _write_archive(file, entries)
        return None
    buffer = io.BytesIO()
    _write_archive(buffer, entries)
    new = buffer.getvalue()
    is_changed = new != old
    _remember(job["home"]["next_version" if is_changed else "version"], new)
    blocks = list(itertools.islice(_changed_blocks(old, new), _MAX_PATCH_BYTES // _BLOCK_BYTES + 1))
    if len(blocks) * _BLOCK_BYTES > _MAX_PATCH_BYTES:
        with open(path, "xb") as file:
            file.write(new)
        return None
    pieces = [(start, base64.b64encode(new[start : start + _BLOCK_BYTES]).decode()) for start in blocks]
    return {"size": len(new), "pieces": pieces} if is_changed else None


def _entries() -> list[tuple[str, os.stat_result]]:
    """Folders come first, and then large files from the oldest on, so that a growing log moves little else."""
    paths = (f"{folder}/{name}" for folder, folders, files in os.walk(HOOK_HOME) for name in folders + files)

    def place(entry: tuple[str, os.stat_result]) -> tuple[bool, bool, int, str]:
        path, status = entry
        is_file = not stat.S_ISDIR(status.st_mode)
        is_large = is_file and status.st_size >= _LARGE_FILE_BYTES
        return is_file, not is_large, int(status.st_mtime) if is_large else 0, path

    return sorted(((path, os.lstat(path)) for path in paths), key=place)


def _write_archive(file: IO[bytes], entries: list[tuple[str, os.stat_result]]) -> None:
    with tarfile.TarFile(mode="w", fileobj=file, format=tarfile.GNU_FORMAT, copybufsize=_COPY_BYTES) as archive:
        for path, _ in entries:
            archive.add(path, path[len(HOOK_HOME) + 1 :], recursive=False)


def _changed_blocks(old: bytes, new: bytes) -> Iterator[int]:
    def differing(start: int, end: int, step: int) -> Iterator[int]:
        return (at for at in range(start, min(end, len(new)), step) if old[at : at + step] != new[at : at + step])

    for stretch in differing(0, len(new), _STRETCH_BYTES):
        yield from differing(stretch, stretch + _STRETCH_BYTES, _BLOCK_BYTES)


def _remember(version: str, archive: bytes) -> None:
    _cache[version] = archive
    while len(_cache) > _MAX_CACHED_HOMES or sum(map(len, _cache.values())) > _MAX_CACHED_BYTES:
        del _cache[next(iter(_cache))]
