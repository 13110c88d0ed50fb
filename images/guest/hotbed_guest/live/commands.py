"""Runs a shell command, on pipes or on a terminal, and keeps all that it starts within its time cap."""

from __future__ import annotations

import contextlib
import os
import resource
import select
import signal
import time

from .. import user
from ..link import Message
from ..streams import LAST_WORDS_SECONDS
from . import shells
from .attending import STOP, Attendant, signal_group
from .connection import Connection

_PR_SET_CHILD_SUBREAPER = 36


class Command(Attendant):
    def run(self) -> None:
        self._stdin: int | None = None
        self._unwritten = memoryview(b"")
        self._exit_code: int | None = None
        self._has_children = False
        # Orphans become this process's children, so none can leave the run.
        user.libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._signals, noted = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(noted, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        shell = self._stand_by() if self._request["type"] == "stand_by" else self._start_shell()
        self._stdin, self._outputs = shell.stdin, shell.outputs
        try:
            # In this order, the service knows that no code has run if it is never told of the start.
            self._connection.send("started", pid=self._pid, attendant=os.getpid())
            shell.give(self._request["code"])
            self._follow()
        except EOFError:
            self._stop()
        self._connection.close()
        self._close_stdin()
        # What the command has left in the background goes on until the time cap, and its output is dropped.
        while self._has_children:
            for descriptor in select.select([self._signals, *self._outputs], [], [])[0]:
                self._reap() if descriptor == self._signals else self._read(descriptor)

    def _start_shell(self) -> shells.Shell:
        self._exit_code, self._has_children, self._is_stopped = None, True, False
        shell = shells.Shell(self._request)
        self._pid = shell.pid
        self._start_timer()
        return shell

    def _stand_by(self) -> shells.Shell:
        """Expects a command like the one in the request, and returns the shell for the one that really comes."""
        expected, shell = None, None
        with contextlib.suppress(OSError):
            if expected := shells.setup_of(self._request):
                shell = self._start_shell()
        try:
            self._request = self._connection.receive_message()
            self._meter.reset()
            self._reap()
            if shell and self._exit_code is None and shells.setup_of(self._request) == expected:
                self._start_timer()
                return shell
        except (EOFError, OSError):
            self._stop()
            raise
        if shell:
            self._stop()
            shell.discard()
        return self._start_shell()

    def _follow(self) -> None:
        connection = self._connection
        while self._exit_code is None:
            reading = [self._signals, *self._outputs, *([] if self._unwritten else [connection.fileno()])]
            writing = [self._stdin] if self._unwritten and self._stdin is not None else []
            readable, writable, _ = select.select(reading, writing, [])
            if writable:
                self._write_stdin(writable[0])
            for descriptor in readable:
                if descriptor == self._signals:
                    self._reap()
                elif descriptor in self._outputs:
                    self._relay(descriptor)
                else:
                    self._take(connection.receive())
        deadline = time.monotonic() + LAST_WORDS_SECONDS
        while self._has_children and self._outputs and (seconds := deadline - time.monotonic()) > 0:
            for output in select.select(list(self._outputs), [], [], seconds)[0]:
                self._relay(output)
        self._relay_rest()
        self._send_end(self._exit_code, peak_memory_bytes=resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)

    def _take(self, frame: Message | bytes) -> None:
        if self._stdin is None:
            return
        if isinstance(frame, bytes):
            self._unwritten = memoryview(frame)
        elif frame["type"] == "resize":
            shells.resize(self._stdin, frame)
        else:
            self._close_stdin()

    def _write_stdin(self, stdin: int) -> None:
        try:
            self._unwritten = self._unwritten[os.write(stdin, self._unwritten) :]
        except BlockingIOError:
            pass
        except OSError:
            self._close_stdin()

    def _close_stdin(self) -> None:
        if self._stdin is not None:
            os.close(self._stdin)
        self._stdin, self._unwritten = None, memoryview(b"")

    def _reap(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self._signals, 4096)
        try:
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == self._pid:
                    code = os.waitstatus_to_exitcode(reaped[1])
                    self._exit_code = code if code >= 0 else 128 - code
        except ChildProcessError:
            self._has_children = False

    def _stop(self) -> None:
        """Kills all descendants. Each one that dies hands its children to this process."""
        self._is_stopped = self._exit_code is None
        while self._has_children:
            for child in (pid for pid in user.all_pids([]) if user.parent_of(pid) == os.getpid()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
                signal_group(child, signal.SIGKILL)
            time.sleep(0.001)
            self._reap()
        # The wait that this has interrupted must end too.
        signal.raise_signal(signal.SIGCHLD)


def send_signal(connection: Connection, request: Message) -> None:
    """Without a signal's number, this tells the run's attendant to stop it."""
    if request["number"] is None:
        os.kill(request["attendant"], STOP)
    else:
        signal_group(request["pid"], request["number"])
    connection.send("done")
