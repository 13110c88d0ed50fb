"""The operations on a live session's files. An attendant does them, and so only with the rights of the run's user."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import shutil
import stat
from collections.abc import Iterator

from .. import user
from ..link import Message
from . import folders
from .connection import CHUNK_BYTES, Connection

# A file's labels are extended attributes. They have the prefix that E2B's users know.
_LABEL_PREFIX = "user.e2b."
_MAX_ENTRIES = 50_000


def describe(path: str) -> Message:
    """A link has the kind of its target."""
    status = followed = os.lstat(path)
    target = None
    if stat.S_ISLNK(status.st_mode):
        target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
        with contextlib.suppress(OSError):
            followed = os.stat(path)
    if folders.is_link_to_scratch(path):
        status, target = followed, None
    return {
        "path": path,
        "kind": {stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}.get(stat.S_IFMT(followed.st_mode), "file"),
        "size": status.st_size,
        "mode": stat.S_IMODE(followed.st_mode),
        "permissions": stat.filemode(status.st_mode),
        "is_users": status.st_uid == user.UID,
        "modified_ns": min(max(status.st_mtime_ns, 0), 2**63 - 1),
        "target": target,
        "labels": _labels(path),
    }


def _labels(path: str | int) -> dict[str, str]:
    with contextlib.suppress(OSError):
        names = [name for name in os.listxattr(path) if name.startswith(_LABEL_PREFIX)]
        return {name.removeprefix(_LABEL_PREFIX): os.getxattr(path, name).decode(errors="replace") for name in names}
    return {}


def _stat(connection: Connection, request: Message) -> None:
    connection.send("entries", entries=[describe(folders.resolve(request["path"]))])


def _list(connection: Connection, request: Message) -> None:
    entries = list(itertools.islice(_walk(folders.resolve(request["path"]), request["depth"]), _MAX_ENTRIES + 1))
    if len(entries) > _MAX_ENTRIES:
        raise OSError(errno.E2BIG, f"There are more than {_MAX_ENTRIES} entries")
    connection.send("entries", entries=entries)


def _walk(folder: str, depth: int) -> Iterator[Message]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            yield describe(entry.path)
            if depth > 1 and entry.is_dir(follow_symlinks=False):
                yield from _walk(entry.path, depth - 1)


def _make_folder(connection: Connection, request: Message) -> None:
    path = folders.resolve(request["path"])
    if os.path.lexists(path) and not os.path.isdir(path):
        raise OSError(errno.ENOTDIR, "There is a file of that name", path)
    os.makedirs(path)
    connection.send("entries", entries=[describe(path)])


def _move(connection: Connection, request: Message) -> None:
    source, target = folders.resolve(request["path"]), folders.resolve(request["to"])
    os.lstat(source)
    _make_parents(target)
    os.rename(source, target)
    connection.send("entries", entries=[describe(target)])


def _remove(connection: Connection, request: Message) -> None:
    path = folders.resolve(request["path"])
    with contextlib.suppress(FileNotFoundError):
        (shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
    connection.send("entries", entries=[])


def _read(connection: Connection, request: Message) -> None:
    file = _open_regular(folders.resolve(request["path"]), os.O_RDONLY)
    while data := os.read(file, CHUNK_BYTES):
        connection.send_data(data)
    connection.send("done")


def _write(connection: Connection, request: Message) -> None:
    """The content follows the request, and a message ends it."""
    path = folders.resolve(request["path"])
    _make_parents(path)
    with open(_open_regular(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb") as file:
        # Those who watch for a new file count on an event for its attributes, between its creation and its content.
        with contextlib.suppress(OSError):
            os.fchown(file.fileno(), user.UID, user.UID)
        for name in _labels(file.fileno()):
            os.removexattr(file.fileno(), _LABEL_PREFIX + name)
        for name, text in request["labels"].items():
            os.setxattr(file.fileno(), _LABEL_PREFIX + name, text.encode())
        while isinstance(data := connection.receive(), bytes):
            file.write(data)
    connection.send("entries", entries=[describe(path)])


def _make_parents(path: str) -> None:
    with contextlib.suppress(FileExistsError):
        os.makedirs(os.path.dirname(path), exist_ok=True)


def _open_regular(path: str, flags: int) -> int:
    """A pipe or a device could keep the attendant waiting for ever."""
    file = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    if not stat.S_ISREG(mode := os.fstat(file).st_mode):
        raise OSError(errno.EISDIR, "Is a directory" if stat.S_ISDIR(mode) else "Is not a regular file", path)
    return file


OPERATIONS = {
    "stat": _stat,
    "list": _list,
    "make_folder": _make_folder,
    "move": _move,
    "remove": _remove,
    "read": _read,
    "write": _write,
}
