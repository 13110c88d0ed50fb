"""The supervisor's side of saving a session and of restoring one. src/runner/saves describes the messages."""

from __future__ import annotations

import collections
import contextlib
import itertools
import json
import os
import select
import signal
import socket
import time
from collections.abc import Callable

from . import memory, user
from .constants import CHUNK_BYTES
from .forks import ForkServer
from .link import FILES, Link, Message, Stopped
from .session import Session
from .session_files import SessionFiles, unescape
from .tunnels import Tunnels

_CHECK_EVERY_SECONDS = 0.01
# How long one variable may take without moving a byte. Loading may have to import a library from a cold disk.
_SAVE_PATIENCE_SECONDS = 10
_RESTORE_PATIENCE_SECONDS = 45
_ENTRIES_PER_MESSAGE = 200
_MAX_STATUS_BYTES = 4 << 20
_MAX_MISSING = 1000
_MAX_NAME_CHARACTERS = 200


class _Failure(Exception):
    pass


class _Worker:
    """The process that pickles or unpickles the variables. Nothing that it says is trusted."""

    def __init__(self, tunnels: Tunnels, patience_seconds: float) -> None:
        self._tunnels, self._patience_seconds = tunnels, patience_seconds
        self.address = f"\0hotbed-{os.urandom(16).hex()}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self.address)
        self._listener.listen()
        self._connections: list[socket.socket] = []
        self._unread_status = b""
        self.variable: str | None = None
        # Set once it has finished.
        self.missing: list[str] | None = None
        self.note_progress()

    @property
    def data(self) -> socket.socket | None:
        return self._connections[0] if self._connections else None

    def note_progress(self) -> None:
        self._deadline = time.monotonic() + self._patience_seconds

    def wait(self, others: list[int], seconds: float = _CHECK_EVERY_SECONDS) -> list[int]:
        """Takes in the worker's news, and returns those of the other descriptors that can be read."""
        if time.monotonic() > self._deadline:
            raise _Failure(f"it made no progress for {self._patience_seconds} s")
        own = self._connections[1] if len(self._connections) > 1 else self._listener
        readable = self._tunnels.wait([*others, *([own.fileno()] if self.missing is None else [])], seconds)
        if own.fileno() in readable and own is self._listener:
            self._connections.append(own.accept()[0])
            self._connections[-1].setblocking(False)
        elif own.fileno() in readable:
            self._read_status(own)
        return [descriptor for descriptor in readable if descriptor in others]

    def _read_status(self, status: socket.socket) -> None:
        try:
            piece = status.recv(CHUNK_BYTES)
            *lines, self._unread_status = (self._unread_status + piece).split(b"\n")
            if not piece or len(self._unread_status) > _MAX_STATUS_BYTES:
                raise _Failure("its process ended")
            for report in map(json.loads, lines):
                if "variable" in report:
                    self.variable = str(report["variable"])[:_MAX_NAME_CHARACTERS]
                if "missing" in report:
                    self.missing = [str(name)[:_MAX_NAME_CHARACTERS] for name in report["missing"][:_MAX_MISSING]]
        except (ConnectionError, ValueError, TypeError, RecursionError) as error:
            raise _Failure("its process ended") from error
        self.note_progress()

    def close(self) -> None:
        for end in (self._listener, *self._connections):
            end.close()


class Saves:
    def __init__(
        self,
        link: Link,
        tunnels: Tunnels,
        meter: memory.Meter,
        server: ForkServer,
        session: Session,
        files: SessionFiles,
    ) -> None:
        self._link, self._tunnels, self._meter = link, tunnels, meter
        self._server, self._session, self._files = server, session, files

    def save(self, request: Message) -> None:
        self._session.check_paused()
        # The copy that the last save made is among them.
        user.reap_orphans()
        self._link.renew_credit()
        failure = None
        with contextlib.closing(_Worker(self._tunnels, _SAVE_PATIENCE_SECONDS)) as worker:
            try:
                try:
                    self._send_variables(worker, request["skipped"])
                finally:
                    self._pause(self._session.started_by_save)
                worker.variable = None
                self._send_files()
            except Stopped:
                failure = "it was stopped"
            except (_Failure, OSError) as error:
                failure = "it ran out of memory" if self._meter.killer() else str(error)
        # The next step is not to blame for a copy that the kernel has killed.
        self._meter.reset()
        self._link.send("saved", failure=failure, variable=worker.variable)
        self._link.flush()

    def _send_variables(self, worker: _Worker, skipped: list[str]) -> None:
        link, main = self._link, [self._session.main_pid]
        most_bytes = self._meter.nearly_full_bytes()
        self._server.await_fork().start({"save": {"address": worker.address, "skipped": skipped}})
        user.signal_each(main, signal.SIGCONT)
        has_ended = False
        while not has_ended or worker.missing is None:
            has_credit = link.credit[FILES] > 0
            if not has_credit:
                link.flush()
                worker.note_progress()
            data = [worker.data.fileno()] if worker.data and has_credit and not has_ended else []
            for descriptor in worker.wait([link.reading, *data]):
                if descriptor == link.reading:
                    self._receive_credit()
                elif piece := os.read(descriptor, min(CHUNK_BYTES, link.credit[FILES])):
                    link.send_data(FILES, piece)
                    worker.note_progress()
                else:
                    has_ended = True
            # It is the copy that connects, so the main process has done its part.
            if worker.data and main:
                user.signal_each([main.pop()], signal.SIGSTOP)
            # Under Kubernetes, the kernel would kill the whole sandbox.
            if self._meter.used_bytes() > most_bytes:
                raise _Failure("it ran out of memory")

    def _send_files(self) -> None:
        link, entries = self._link, []
        walk = self._files.walk(self._check_for_stop)
        while batch := list(itertools.islice(walk, _ENTRIES_PER_MESSAGE)):
            entries += batch
            link.send("entries", entries=batch)
            self._check_for_stop()
        link.send("listed")
        link.flush()
        for place in link.receive_message()["places"]:
            left = entries[place]["size"]
            with open(os.open(unescape(entries[place]["path"]), os.O_RDONLY | os.O_NOFOLLOW), "rb", 0) as file:
                while left:
                    self._check_for_stop()
                    count = min(left, CHUNK_BYTES, link.credit[FILES])
                    link.send_from(file.fileno(), count)
                    left -= count

    def _check_for_stop(self) -> None:
        """Also waits for credit."""
        link = self._link
        while link.credit[FILES] <= 0 or select.select([link.reading], [], [], 0)[0]:
            link.flush()
            self._receive_credit()

    def _receive_credit(self) -> None:
        if self._link.receive() is not None:
            raise Stopped

    def restore_variables(self, request: Message, job: Message) -> bool:
        """Starts the session's process. If this returns False, the sandbox cannot be used."""
        with contextlib.closing(_Worker(self._tunnels, _RESTORE_PATIENCE_SECONDS)) as worker:
            self._server.await_fork().start(
                {**job, "restore": {"address": worker.address, "skipped": request["skipped"]}}
            )
            try:
                self._pass_on_variables(worker, request["variable_bytes"])
            except _Failure as error:
                killer = self._meter.killer()
                failure = "it ran out of memory" if killer else str(error)
                variable = None if killer == "host_memory" else worker.variable
                self._link.send("restored", failure=failure, variable=variable)
                return False
        self._pause(list)
        self._link.send("restored", missing=worker.missing)
        self._link.flush()
        return True

    def _pass_on_variables(self, worker: _Worker, left: int) -> None:
        link = self._link
        # Each frame's length, and what has not been passed on of it.
        frames: collections.deque[tuple[int, memoryview]] = collections.deque()
        while left or worker.missing is None:
            if frames and worker.data and select.select([], [worker.data], [], _CHECK_EVERY_SECONDS)[1]:
                length, rest = frames.popleft()
                try:
                    rest = rest[worker.data.send(rest) :]
                except ConnectionError:
                    rest = rest[:0]
                if rest:
                    frames.appendleft((length, rest))
                else:
                    link.repay(length)
                worker.note_progress()
            seconds = 0 if frames and worker.data else _CHECK_EVERY_SECONDS
            if worker.wait([link.reading], seconds) and isinstance(piece := link.receive(), bytes):
                frames.append((len(piece), memoryview(piece)))
                left -= len(piece)

    def _pause(self, find_unwanted: Callable[[], list[int]]) -> None:
        if not self._session.pause(find_unwanted):
            raise RuntimeError("the session's processes did not stop")
