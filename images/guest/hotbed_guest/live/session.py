"""The supervisor's part in a live session. It hands each request to an attendant, and keeps the interpreters."""

from __future__ import annotations

import json
import os
import signal
import socket
import time

from .. import memory, scratch, user
from ..forks import ForkServer, Interpreter
from ..link import Link, Message
from ..session import Session
from ..tunnels import Tunnels
from . import folders
from .attendants import ANSWER, ATTEND, INTERPRET

_CHECK_EVERY_SECONDS = 0.25
_REPORT_USAGE_EVERY_SECONDS = 5.0
# The attendant of a cell that has reached its time cap acts first.
_GRACE_SECONDS = 2.0
# Past the time cap, an interpreter that keeps waking is killed.
_MAX_CHECKS_AWAKE = 20


class LiveSession:
    def __init__(
        self,
        link: Link,
        tunnels: Tunnels,
        meter: memory.Meter,
        attendants: ForkServer,
        server: ForkServer,
        session: Session,
        first_job: Message,
    ) -> None:
        self._link, self._tunnels, self._meter = link, tunnels, meter
        self._attendants, self._server, self._session = attendants, server, session
        self._setup = {**first_job, "only_sets_up": True}
        # The interpreters of the contexts other than the default one, which is the fork server's fork.
        self._others: dict[str, Interpreter] = {}
        # What the cells have left running is covered by the time cap of the last one.
        self._cells_deadline = 0.0
        self._checks_awake = 0
        self._last_usage = time.monotonic(), meter.processor_seconds() or 0

    def serve(self, storage_bytes: int) -> None:
        """Lets the session run, until the service wants it paused."""
        link = self._link
        folders.make_workspace()
        user.signal_guarded(signal.SIGCONT)
        self._session.resume()
        self._checks_awake = 0
        next_check = next_report = time.monotonic()
        while True:
            while self._tunnels.dialled:
                self._attend(*self._tunnels.dialled.popleft())
            if time.monotonic() >= next_check:
                next_check = time.monotonic() + _CHECK_EVERY_SECONDS
                self._check()
            if time.monotonic() >= next_report:
                next_report = time.monotonic() + _REPORT_USAGE_EVERY_SECONDS
                self._report_usage(storage_bytes)
            link.flush()
            if self._tunnels.wait([link.reading], _CHECK_EVERY_SECONDS) and isinstance(order := link.receive(), dict):
                if order["type"] == "stop":
                    break
                self._end_context(order["context"])
        self._pause()

    def end(self) -> None:
        """Kills the attendants, and leaves the fork servers running."""
        server = self._attendants.pid
        user.signal_guarded(signal.SIGCONT)
        # The server may have requests that it has yet to fork for.
        self._attendants.events.send(ANSWER)
        if not self._attendants.events.recv(1):
            raise EOFError("the attendants' server has died")
        while attendants := [pid for pid in user.all_pids([]) if user.parent_of(pid) == server]:
            user.signal_all(signal.SIGKILL)
            for pid in attendants:
                user.kill_guarded(pid)
            time.sleep(0.001)
        for interpreter in self._others.values():
            interpreter.close()

    def _pause(self) -> None:
        # A save needs this one.
        self._interpreter(None)
        # The attendants come first, so that none starts a process or changes a file afterwards.
        user.signal_guarded(signal.SIGSTOP)
        if not self._session.pause():
            raise RuntimeError("the session's processes did not stop")
        self._link.send("paused")
        self._link.flush()

    def _attend(self, connection: socket.socket, opening: bytes) -> None:
        request, descriptors = ATTEND, [connection.fileno()]
        if opening:
            cell = json.loads(opening)
            interpreter = self._interpreter(cell["context"])
            self._cells_deadline = max(self._cells_deadline, time.monotonic() + cell["seconds"] + _GRACE_SECONDS)
            user.signal_each(self._interpreter_pids(), signal.SIGCONT)
            self._checks_awake = 0
            request += b"%d" % interpreter.pid
            descriptors += [interpreter.stdout, interpreter.stderr, interpreter.control.fileno()]
        socket.send_fds(self._attendants.events, [request], descriptors)
        connection.close()

    def _interpreter(self, context: str | None) -> Interpreter:
        """Starts one if the context has none that is alive."""
        known = self._server.fork if context is None else self._others.get(context)
        if known and os.path.exists(f"/proc/{known.pid}"):
            return known
        self._end_context(context)
        if context is None:
            interpreter: Interpreter = self._server.await_fork()
            self._session.main_pid = interpreter.pid
        else:
            interpreter = self._others[context] = Interpreter(self._attendants.events, INTERPRET)
            interpreter.pid = int.from_bytes(interpreter.control.recv(4), "big")
        interpreter.start(self._setup)
        # It ignores this signal once it is ready for a cell or a save.
        deadline = time.monotonic() + _GRACE_SECONDS
        while not user.ignores(interpreter.pid, signal.SIGINT) and time.monotonic() < deadline:
            time.sleep(0.001)
        return interpreter

    def _end_context(self, context: str | None) -> None:
        interpreter = self._server.fork if context is None else self._others.pop(context, None)
        if not interpreter:
            return
        user.signal_each([-interpreter.pid], signal.SIGKILL)
        if context is None:
            self._server.end_fork()
        else:
            interpreter.close()

    def _interpreter_pids(self) -> list[int]:
        return [self._session.main_pid, *(interpreter.pid for interpreter in self._others.values())]

    def _check(self) -> None:
        user.reap_orphans()
        if self._meter.has_too_many_processes():
            user.signal_all(signal.SIGKILL)
        if time.monotonic() < self._cells_deadline:
            return
        interpreters = self._interpreter_pids()
        awake = [pid for pid in interpreters if user.is_any_awake([pid])]
        self._checks_awake += bool(awake)
        user.signal_each(awake, signal.SIGSTOP if self._checks_awake < _MAX_CHECKS_AWAKE else signal.SIGKILL)
        strays = [pid for pid in self._session.processes() if pid not in interpreters and not self._is_attended(pid)]
        user.signal_each(strays, signal.SIGKILL)

    def _is_attended(self, pid: int) -> bool:
        """Whether it belongs to a command, whose attendant has its own timer."""
        server = self._attendants.pid
        return any(user.parent_of(other) == server and not user.is_users(other) for other in user.ancestors(pid))

    def _report_usage(self, storage_bytes: int) -> None:
        (then, used_then), now, used = self._last_usage, time.monotonic(), self._meter.processor_seconds() or 0
        self._last_usage = now, used
        self._link.send(
            "usage",
            cores=(used - used_then) / (now - then),
            memory_bytes=self._meter.used_bytes(),
            storage_bytes=scratch.measure(storage_bytes)[0],
        )
