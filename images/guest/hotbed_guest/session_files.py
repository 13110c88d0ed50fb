"""Lists the files of a session for a save, and makes them again from one. The session is paused, or not yet started.

A file's *stamp* names one version of its content. The service asks only for those that it has not stored.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import stat
import zlib
from collections.abc import Callable, Iterator
from urllib.parse import quote, unquote

from . import names, run_home, scratch, user
from .constants import CHUNK_BYTES
from .link import Link, Message
from .session import Session
from .working_copies import WorkingCopies

_KINDS = {stat.S_IFDIR: "folder", stat.S_IFREG: "file", stat.S_IFLNK: "link"}


class SessionFiles:
    def __init__(self, session: Session, copies: WorkingCopies) -> None:
        self._session, self._copies = session, copies
        # The stamp that each restored file had when it was saved, by the one that it has here.
        self._saved_stamps: dict[str, str] = {}

    def walk(self, check_for_stop: Callable[[], None]) -> Iterator[Message]:
        """A folder comes before its content."""
        mapped_inodes = self._mapped_inodes()
        folders = [scratch.ROOT]
        while folders:
            for found in os.scandir(folders.pop()):
                status = found.stat(follow_symlinks=False)
                kind = _KINDS.get(stat.S_IFMT(status.st_mode))
                is_from_template = kind == "file" and run_home.is_as_made(found.path)
                if not kind or is_from_template or scratch.is_guests_own(found.path):
                    continue
                entry: Message = {
                    "path": _escape(found.path),
                    "kind": kind,
                    "mode": status.st_mode & 0o1777,
                    "is_roots": status.st_uid != user.UID,
                }
                if kind == "folder":
                    folders.append(found.path)
                elif kind == "link":
                    entry["target"] = _escape(os.readlink(found.path))
                else:
                    entry.update(self._describe_file(found.path, status, mapped_inodes))
                    if not entry["is_roots"] and not _are_mapped_writes_dated():
                        entry["stamp"] += f"/{_checksum(found.path, check_for_stop):x}"
                yield entry

    def _describe_file(self, path: str, status: os.stat_result, mapped_inodes: dict[int, str]) -> Message:
        self._session.note_seen(status)
        stamp = _stamp(status)
        return {
            "size": status.st_size,
            "modified_ns": str(status.st_mtime_ns),
            "stamp": mapped_inodes.get(status.st_ino) or self._saved_stamps.get(stamp, stamp),
            "is_working_copy": self._copies.is_untouched(path, status),
        }

    def _mapped_inodes(self) -> dict[int, str]:
        """A write through shared memory may leave a file's times as they are, so each such file gets a new stamp."""
        stamps = {}
        for pid in self._session.processes():
            with contextlib.suppress(OSError), user.inspecting(), open(f"/proc/{pid}/maps", "rb") as maps:
                rows = (line.split() for line in maps if b" rw-s " in line)
                stamps.update({int(row[4]): os.urandom(16).hex() for row in rows})
        return stamps

    def restore(self, link: Link, entries: list[Message]) -> None:
        """The content of each stamp follows on the link, in the order of the entries."""
        paths_by_stamp: dict[str, list[str]] = {}
        restored = []
        for entry in entries:
            path = unescape(entry["path"])
            # The code may have used the name of a file that the guest has only in this sandbox.
            if scratch.is_guests_own(path):
                path = path.replace(f"{scratch.ROOT}/", f"{scratch.ROOT}/restored", 1)
            same_files = paths_by_stamp.setdefault(entry["stamp"], []) if entry["kind"] == "file" else []
            _make(link, path, entry, same_files)
            if entry["kind"] == "file":
                same_files.append(path)
                restored.append((path, entry, same_files))

        # Each further link to a file has changed its ctime, so this comes last.
        for path, entry, same_files in restored:
            status = os.lstat(path)
            self._saved_stamps[_stamp(status)] = entry["stamp"].partition("/")[0]
            self._session.is_news(path, status)
            if entry["is_working_copy"]:
                self._copies.adopt(path, status, same_files)
            self._copies.needs_help |= entry["is_roots"] and names.as_typed(path) != path


def _make(link: Link, path: str, entry: Message, same_files: list[str]) -> None:
    # The home folder has its template already.
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
        elif entry["kind"] != "folder":
            shutil.rmtree(path)
    if same_files:
        os.link(same_files[0], path)
        return
    if entry["kind"] == "folder":
        os.makedirs(path, exist_ok=True)
    elif entry["kind"] == "link":
        os.symlink(unescape(entry["target"]), path)
    else:
        with open(path, "xb", buffering=0) as file:
            link.receive_file(file.fileno(), entry["size"])
        os.utime(path, ns=(int(entry["modified_ns"]),) * 2)
    if entry["kind"] != "link":
        os.chmod(path, entry["mode"])
    if not entry["is_roots"]:
        os.chown(path, user.UID, user.UID, follow_symlinks=False)


def _stamp(status: os.stat_result) -> str:
    """Root's files are the inputs and scripts. Only a new link to one changes its ctime."""
    changed_ns = status.st_ctime_ns if status.st_uid == user.UID else 0
    return f"{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}-{changed_ns:x}"


@functools.cache
def _are_mapped_writes_dated() -> bool:
    """On ext4, the first write through a new mapping changes the file's times. On a tmpfs, none does."""
    with open("/proc/mounts") as mounts:
        return f" {scratch.ROOT} ext4 " in mounts.read()


def _checksum(path: str, check_for_stop: Callable[[], None]) -> int:
    checksum = 0
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(CHUNK_BYTES):
            checksum = zlib.crc32(piece, checksum)
            check_for_stop()
    return checksum


def _escape(path: str) -> str:
    """A name need not be UTF-8, but a message must."""
    return quote(os.fsencode(path))


def unescape(path: str) -> str:
    return unquote(path, errors="surrogateescape")
