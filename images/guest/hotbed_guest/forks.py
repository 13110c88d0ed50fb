"""The supervisor's handles to the fork server and to the processes that it forks."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket

from . import user
from .forkserver import EVENT, EXITED, FORKED
from .link import Message


class Fork:
    def __init__(self, stdout: int, stderr: int, control: socket.socket) -> None:
        self.stdout, self.stderr, self.control = stdout, stderr, control
        self.pid = 0
        self.exit_code: int | None = None
        self.peak_kib = 0

    def start(self, job: Message) -> None:
        self.control.setblocking(True)
        self.control.sendall(json.dumps(job).encode() + b"\n")
        self.control.setblocking(False)

    def kill_everything(self) -> None:
        if self.exit_code is None:
            # This succeeds only while the fork is still root. After that, `signal_all` reaches it.
            with contextlib.suppress(PermissionError, ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        user.signal_all(signal.SIGKILL)

    def close(self) -> None:
        os.close(self.stdout)
        os.close(self.stderr)
        self.control.close()


class ForkServer:
    def __init__(self, pid: int, events: socket.socket) -> None:
        self.pid = pid
        self.events = events

    def request_fork(self) -> Fork:
        """Requests a fork without waiting for it; a later event sets its pid. Only one fork exists at a time."""
        stdout, stderr = os.pipe(), os.pipe()
        for reading, _ in (stdout, stderr):
            # The run's user must own the pipes, or it could not open /dev/stdout.
            os.fchown(reading, user.UID, user.UID)
            os.set_blocking(reading, False)
        ours, theirs = socket.socketpair()
        socket.send_fds(self.events, [b"f"], [stdout[1], stderr[1], theirs.fileno()])
        os.close(stdout[1])
        os.close(stderr[1])
        theirs.close()
        self._fork = Fork(stdout[0], stderr[0], ours)
        return self._fork

    def take_event(self) -> None:
        data = self.events.recv(EVENT.size)
        if not data:
            raise EOFError("the fork server has died")
        event, pid, exit_code, peak_kib = EVENT.unpack(data)
        if event == FORKED:
            self._fork.pid = pid
        elif event == EXITED and pid == self._fork.pid:
            self._fork.exit_code, self._fork.peak_kib = exit_code, peak_kib
