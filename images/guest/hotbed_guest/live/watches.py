"""Watches a folder through inotify, and gives the service the changes whenever it asks."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import struct
import time

from ..link import Message
from ..user import libc
from . import disk, folders
from .connection import CHUNK_BYTES, Connection

_MODIFY, _ATTRIB, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x2, 0x4, 0x40, 0x80, 0x100, 0x200
_OVERFLOW, _IS_FOLDER = 0x4000, 0x40000000
_KINDS = {
    _CREATE: "created",
    _MOVED_TO: "created",
    _MODIFY: "written",
    _ATTRIB: "attributes",
    _MOVED_FROM: "moved",
    _DELETE: "removed",
}
_EVENT = struct.Struct("iIII")
_MAX_CHANGES = 20_000


class Watch:
    def __init__(self, request: Message) -> None:
        self._root = folders.check_enterable(request["path"])
        self._is_recursive = request["is_recursive"]
        self._events = libc.inotify_init1(os.O_NONBLOCK)
        # By inotify's number, each folder's path below the root, with a slash at its end.
        self._prefixes: dict[int, str] = {}
        self._changes: list[Message] = []
        self._add("", is_new=False)

    def serve(self, connection: Connection) -> None:
        """Each request says how long it may wait for a change."""
        connection.send("done")
        due = None
        while True:
            seconds = None if due is None else max(due - time.monotonic(), 0)
            if connection.fileno() in select.select([connection.fileno(), self._events], [], [], seconds)[0]:
                due = time.monotonic() + connection.receive_message()["seconds"]
            self._take_events()
            if due is not None and (self._changes or time.monotonic() >= due):
                connection.send("changes", changes=self._changes)
                self._changes, due = [], None

    def _add(self, prefix: str, is_new: bool) -> None:
        number = libc.inotify_add_watch(self._events, os.fsencode(f"{self._root}/{prefix}"), sum(_KINDS))
        if number < 0:
            os.listdir(f"{self._root}/{prefix}")
            raise OSError(errno.EMFILE, "The host allows no more watches")
        self._prefixes[number] = prefix
        for entry in os.scandir(f"{self._root}/{prefix}") if self._is_recursive else ():
            # These came before their folder was watched.
            if is_new:
                self._note("created", prefix + entry.name)
            if entry.is_dir(follow_symlinks=False):
                self._add_inner(prefix + entry.name, is_new)

    def _add_inner(self, name: str, is_new: bool) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            self._add(f"{name}/", is_new)

    def _take_events(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while data := memoryview(os.read(self._events, CHUNK_BYTES)):
                while data:
                    number, mask, _, length = _EVENT.unpack_from(data)
                    name = os.fsdecode(bytes(data[_EVENT.size : _EVENT.size + length]).rstrip(b"\0"))
                    data = data[_EVENT.size + length :]
                    self._take_event(self._prefixes.get(number, "") + name if name else "", mask)

    def _take_event(self, name: str, mask: int) -> None:
        if mask & _OVERFLOW or len(self._changes) >= _MAX_CHANGES:
            raise OSError(errno.E2BIG, f"More than {_MAX_CHANGES} changes were not fetched, so the watch has ended")
        if name and (kind := _KINDS.get(mask & ~_IS_FOLDER)):
            self._note(kind, name)
            if kind == "created" and mask & _IS_FOLDER and self._is_recursive:
                self._add_inner(name, is_new=True)

    def _note(self, kind: str, name: str) -> None:
        change: Message = {"kind": kind, "name": name}
        with contextlib.suppress(OSError):
            change["entry"] = disk.describe(f"{self._root}/{name}")
        self._changes.append(change)
