"""Puts a cell's inputs into its working folder too, where a notebook has them. One that stays as it is is no output."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Collection

from . import names, user
from .link import Message

# Copies take time and storage, so the smallest inputs are copied, up to these limits, and the others are linked.
_MAX_COPIED_BYTES = 16 << 20
_MAX_TOTAL_BYTES = 64 << 20
_MAX_SHARE_OF_STORAGE = 1 / 16
_MIN_COST_BYTES = 64 << 10
# A copy is dated a little earlier than its input, so that any write changes its date, even within one clock tick.
_BACKDATED_NS = 10**9


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


class WorkingCopies:
    """The supervisor calls this only while the run's processes are paused or not yet started."""

    def __init__(self) -> None:
        self._placed: dict[str, tuple[int, int, int]] = {}
        # By the path of its input.
        self._links: dict[str, str] = {}
        # Whether an input is linked or has an unusual name, so that the code needs help to open it.
        self.needs_help = False

    def is_untouched(self, path: str, status: os.stat_result) -> bool:
        """Merely reading a database makes SQLite keep an index and an empty log beside it, so those count too."""
        is_sqlites = path.endswith("-shm") or (path.endswith("-wal") and not status.st_size)
        return self._placed.get(path) == _identity(status) or (is_sqlites and path.rpartition("-")[0] in self._placed)

    def adopt(self, path: str, status: os.stat_result, same_files: list[str]) -> None:
        """Takes note of a restored working copy. If it is a link, its input is among `same_files`."""
        self._placed[path] = _identity(status)
        self._links.update((other, path) for other in same_files if other != path)
        self.needs_help |= status.st_uid != user.UID

    def release(self, input_path: str) -> None:
        """Removes the link to an input that is being replaced, which would keep the old bytes on the disk."""
        if link := self._links.pop(input_path, None):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                if self.is_untouched(link, os.lstat(link)):
                    os.unlink(link)

    def place(self, job: Message, given: list[str], unchanged: Collection[str]) -> None:
        """`unchanged` are those of the given inputs that the session already had, with the same bytes."""
        statuses = {name: os.lstat(f"{job['input_dir']}/{name}") for name in given}
        room = min(_MAX_TOTAL_BYTES, job["storage_bytes"] * _MAX_SHARE_OF_STORAGE)
        folders = {""}
        for name, working_name in self._working_names(job, sorted(given, key=lambda name: statuses[name].st_size)):
            source, target = f"{job['input_dir']}/{name}", f"{job['output_dir']}/{working_name}"
            status = statuses[name]
            if stat.S_ISDIR(status.st_mode):
                _make_folders(job["output_dir"], working_name, folders)
                continue
            _make_folders(job["output_dir"], os.path.dirname(working_name), folders)
            if job["keep_state"] and os.path.lexists(target):
                if name in unchanged:
                    continue
                _remove(target)
            room -= max(status.st_size, _MIN_COST_BYTES)
            if status.st_size <= _MAX_COPIED_BYTES and room >= 0:
                _copy(source, target, status)
            else:
                (os.symlink if name in job["mounted_inputs"] else os.link)(source, target)
                self._links[source] = target
                self.needs_help = True
            self._placed[target] = _identity(os.lstat(target))

    def _working_names(self, job: Message, given: list[str]) -> list[tuple[str, str]]:
        """An unusual name is spelt as people type it, unless the code has its exact spelling or that would clash."""
        unusual = {name: usual for name in given if (usual := names.as_typed(name)) != name}
        if unusual:
            self.needs_help = True
            paths = {path for name in given for path in names.with_folders(name)}
            would_clash = len(set(map(names.as_typed, paths))) < len(paths)
            code = job["texts"][job["path"]]
            unusual = {name: usual for name, usual in unusual.items() if not would_clash and name not in code}
        return [(name, unusual.get(name, name)) for name in given]


def _make_folders(root: str, path: str, known: set[str]) -> None:
    """Replaces whatever a session's code has put in a folder's place, so that no link of its making is followed."""
    if path in known:
        return
    _make_folders(root, os.path.dirname(path), known)
    folder = f"{root}/{path}"
    if os.path.islink(folder) or not os.path.isdir(folder):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(folder)
        os.mkdir(folder)
        os.chown(folder, user.UID, user.UID, follow_symlinks=False)
    known.add(path)


def _remove(path: str) -> None:
    (shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)


def _copy(source: str, target: str, status: os.stat_result) -> None:
    with open(source, "rb", buffering=0) as original, open(target, "xb", buffering=0) as copy:
        while os.sendfile(copy.fileno(), original.fileno(), None, _MAX_COPIED_BYTES):
            pass
        os.fchown(copy.fileno(), user.UID, user.UID)
        os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns - _BACKDATED_NS))
