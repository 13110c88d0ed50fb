"""Runs a shell command, on pipes or on a terminal, and keeps all that it starts within its time cap."""

from __future__ import annotations

import contextlib
import fcntl
import os
import resource
import select
import signal
import struct
import termios
import time
from typing import NoReturn

from .. import installs, program, user
from ..link import Message
from . import folders
from .attending import STOP, Attendant, signal_group
from .connection import DATA, STDERR, Connection

_PR_SET_CHILD_SUBREAPER = 36
# Linux takes no longer argument.
_MAX_ARGUMENT_BYTES = 120 << 10


class Command(Attendant):
    def run(self) -> None:
        self._stdin: int | None = None
        self._unwritten = memoryview(b"")
        self._exit_code: int | None = None
        self._has_children = True
        # Orphans become this process's children, so none can leave the run.
        user.libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._signals, noted = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(noted, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._start()
        try:
            self._follow()
        except EOFError:
            self._stop()
        self._connection.close()
        self._close_stdin()
        # What the command has left in the background goes on until the time cap, and its output is dropped.
        while self._has_children:
            for descriptor in select.select([self._signals, *self._outputs], [], [])[0]:
                self._reap() if descriptor == self._signals else self._read(descriptor)

    def _start(self) -> None:
        request = self._request
        folder = folders.check_enterable(request["folder"] or "~")
        command = ["/bin/bash", "-l", "-c", request["code"]]
        if len(request["code"].encode()) > _MAX_ARGUMENT_BYTES:
            command[2:] = [folders.write_script(f"{request['run']}.sh", request["code"])]
        streams = self._open_terminal() if request["terminal"] else self._open_pipes()
        for descriptor in (*self._outputs, *([] if self._stdin is None else [self._stdin])):
            os.set_blocking(descriptor, False)

        begun, beginning = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            _become(command, streams, folder, request)
        self._start_timer()
        for descriptor in {*streams, beginning}:
            os.close(descriptor)
        # A signal may follow at once, and must find the process in its own group.
        os.read(begun, 1)

    def _open_terminal(self) -> list[int]:
        self._stdin, theirs = os.openpty()
        _resize(self._stdin, self._request["terminal"])
        self._outputs[os.dup(self._stdin)] = DATA
        return [theirs] * 3

    def _open_pipes(self) -> list[int]:
        request = self._request
        if request["keeps_stdin_open"]:
            stdin, self._stdin = os.pipe()
        elif request["stdin"] is None:
            stdin = os.open(os.devnull, os.O_RDONLY)
        else:
            stdin = os.open(folders.write_script(f"{request['run']}.stdin", request["stdin"]), os.O_RDONLY)
        stdout, stderr = os.pipe(), os.pipe()
        self._outputs.update({stdout[0]: DATA, stderr[0]: STDERR})
        return [stdin, stdout[1], stderr[1]]

    def _follow(self) -> None:
        connection = self._connection
        connection.send("started", pid=self._pid, attendant=os.getpid())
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
        self._relay_rest()
        self._send_end(self._exit_code, peak_memory_bytes=resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)

    def _take(self, frame: Message | bytes) -> None:
        if self._stdin is None:
            return
        if isinstance(frame, bytes):
            self._unwritten = memoryview(frame)
        elif frame["type"] == "resize":
            _resize(self._stdin, frame)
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


def _become(command: list[str], streams: list[int], folder: str, request: Message) -> NoReturn:
    try:
        os.setsid()
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        if request["terminal"]:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        user.become()
        os.chdir(folder)
        if installs.is_allowed:
            installs.activate()
        os.environ.update({**folders.variables(), **request["variables"], "PWD": folder})
        os.environ["HOTBED_PATH"] = os.environ.get("PATH", os.defpath)
        program.become_command(command)
    except (OSError, ValueError) as error:
        os.write(2, f"The command could not start: {error}\n".encode())
    finally:
        os._exit(126)


def _resize(terminal: int, size: Message) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", size["rows"], size["columns"], 0, 0))


def send_signal(connection: Connection, request: Message) -> None:
    """Without a signal's number, this tells the run's attendant to stop it."""
    if request["number"] is None:
        os.kill(request["attendant"], STOP)
    else:
        signal_group(request["pid"], request["number"])
    connection.send("done")
