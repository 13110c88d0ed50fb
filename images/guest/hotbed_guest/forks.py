"""The supervisor's handles to a fork server and to the processes that it forks."""

from __future__ import annotations

import json
import os
import signal
import socket

from . import user
from .forkserver import EVENT, EXITED, FORK, FORK_WHILE_BUSY, FORKED
from .link import Message


class Interpreter:
    """A process that takes jobs. The server at the other end of `requests` is asked to fork it."""

    def __init__(self, requests: socket.socket, request: bytes) -> None:
        stdout, stderr = os.pipe(), os.pipe()
        for reading, _ in (stdout, stderr):
            # The run's user must own the pipes, or it could not open /dev/stdout.
            os.fchown(reading, user.UID, user.UID)
            os.set_blocking(reading, False)
        self.control, theirs = socket.socketpair()
        socket.send_fds(requests, [request], [stdout[1], stderr[1], theirs.fileno()])
        os.close(stdout[1])
        os.close(stderr[1])
        theirs.close()
        self.stdout, self.stderr = stdout[0], stderr[0]
        self.pid = 0

    def start(self, job: Message) -> None:
        self.control.setblocking(True)
        self.control.sendall(json.dumps(job).encode() + b"\n")
        self.control.setblocking(False)

    def close(self) -> None:
        os.close(self.stdout)
        os.close(self.stderr)
        self.control.close()


class Fork(Interpreter):
    def __init__(self, server: ForkServer, is_host_busy: bool) -> None:
        super().__init__(server.events, FORK_WHILE_BUSY if is_host_busy else FORK)
        self.server = server
        self.exit_code: int | None = None
        self.peak_kib = 0

    def kill_everything(self) -> None:
        if self.exit_code is None:
            # This succeeds only until the fork has read its job. After that, `signal_all` reaches it.
            user.kill_guarded(self.pid)
        user.signal_all(signal.SIGKILL)


class ForkServer:
    def __init__(self, pid: int, events: socket.socket) -> None:
        self.pid = pid
        self.events = events
        # A server has at most one fork, which either waits for a job or runs it.
        self.fork: Fork | None = None

    def request_fork(self, is_host_busy: bool) -> None:
        """Does not wait for the fork. A later event sets its pid."""
        self.fork = Fork(self, is_host_busy)

    def await_fork(self) -> Fork:
        if not self.fork:
            self.request_fork(is_host_busy=True)
        assert self.fork
        while not self.fork.pid:
            self.take_event()
        return self.fork

    def end_fork(self) -> None:
        """Waits until the fork has exited, or its memory and its open deleted files would count against a run."""
        if not self.fork:
            return
        fork = self.await_fork()
        if fork.exit_code is None:
            user.kill_guarded(fork.pid)
        while fork.exit_code is None:
            self.take_event()
        fork.close()
        self.fork = None

    def close(self) -> None:
        """The server exits soon after."""
        self.end_fork()
        self.events.close()

    def processes(self) -> list[int]:
        return [self.pid, self.fork.pid] if self.fork else [self.pid]

    def take_event(self) -> None:
        data = self.events.recv(EVENT.size)
        if not data:
            raise EOFError("a fork server has died")
        event, pid, exit_code, peak_kib = EVENT.unpack(data)
        assert self.fork
        if event == FORKED:
            self.fork.pid = pid
        elif event == EXITED:
            self.fork.exit_code, self.fork.peak_kib = exit_code, peak_kib
