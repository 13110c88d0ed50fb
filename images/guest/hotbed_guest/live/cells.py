"""Has one of a live session's interpreters run a cell, and relays what it prints and reports."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import select
import signal
import sys
import termios
import time

from .. import memory, reports, user
from ..link import Message
from . import folders
from .attending import STOP, Attendant, signal_group
from .connection import CHUNK_BYTES, DATA, STDERR, Connection

_CHECK_EVERY_SECONDS = 0.05
# Output gathers for this long, so that the pieces of one `print` arrive together.
_GATHER_SECONDS = 0.02
_MIN_UNGATHERED_BYTES = 4096
_GRACE_SECONDS = 1.0


class Cell(Attendant):
    def __init__(
        self, connection: Connection, request: Message, meter: memory.Meter, pid: int, *descriptors: int
    ) -> None:
        super().__init__(connection, request, meter)
        stdout, stderr, self._control = descriptors
        self._outputs.update({stdout: DATA, stderr: STDERR})
        self._pid = pid
        self._report = reports.Report()
        self._is_interrupted = False

    def run(self) -> None:
        job = self._job()
        self._connection.send("started", pid=self._pid, attendant=os.getpid())
        self._start_timer()
        try:
            self._hand_over(job)
            self._follow()
        except EOFError:
            # Nobody would know when the cell has ended.
            signal_group(self._pid, signal.SIGKILL)
            raise
        signal.signal(STOP, signal.SIG_IGN)
        self._relay_rest()
        is_kept = self._report.exit_code is not None
        if not is_kept:
            signal_group(self._pid, signal.SIGKILL)
        exit_code = self._report.exit_code if is_kept else 128 + signal.SIGKILL
        self._send_end(exit_code, is_kept=is_kept, peak_memory_bytes=self._report.peak_bytes, **self._report.shown())

    def _job(self) -> Message:
        request = self._request
        stdin = request["stdin"]
        return {
            "folder": request["folder"] and folders.check_enterable(request["folder"]),
            "path": folders.write_script(f"{request['run']}.py", request["code"]),
            "stdin": None if stdin is None else folders.write_script(f"{request['run']}.stdin", stdin),
            "source": request["code"],
            "cells": request["cells"],
            "variables": request["variables"],
            "module_sources": [],
            "command": None,
            "is_cell": True,
            "keep_state": True,
            "may_return": False,
            "needs_help_with_inputs": False,
        }

    def _hand_over(self, job: Message) -> None:
        rest = memoryview(json.dumps(job).encode() + b"\n")
        while rest and self._is_alive():
            if select.select([], [self._control], [], _CHECK_EVERY_SECONDS)[1]:
                with contextlib.suppress(BlockingIOError, ConnectionError):
                    rest = rest[os.write(self._control, rest) :]

    def _follow(self) -> None:
        # When the output that is waiting in the pipes is to be sent.
        due = None
        while self._report.exit_code is None and self._report.is_open and self._is_alive():
            if self._is_stopped and not self._is_interrupted and not user.ignores(self._pid, signal.SIGINT):
                self._is_interrupted = True
                signal_group(self._pid, signal.SIGINT)
            watched = [self._control, self._connection.fileno(), *(self._outputs if due is None else ())]
            seconds = _CHECK_EVERY_SECONDS if due is None else max(due - time.monotonic(), 0)
            for descriptor in select.select(watched, [], [], seconds)[0]:
                if descriptor == self._control:
                    self._read_report()
                elif descriptor not in self._outputs:
                    self._connection.receive()
                elif due is None:
                    due = time.monotonic() + (0 if _is_well_filled(descriptor) else _GATHER_SECONDS)
            if due is not None and time.monotonic() >= due:
                due = None
                for output in list(self._outputs):
                    self._relay(output)

    def _read_report(self) -> None:
        try:
            self._report.add(os.read(self._control, CHUNK_BYTES))
        except BlockingIOError:
            pass
        except ConnectionError:
            self._report.add(b"")

    def _is_alive(self) -> bool:
        return os.path.exists(f"/proc/{self._pid}")

    def _stop(self) -> None:
        """The first time, the cell is to be interrupted. If it goes on all the same, its interpreter is killed."""
        if not self._is_stopped:
            self._is_stopped = True
            signal.setitimer(signal.ITIMER_REAL, _GRACE_SECONDS)
        elif not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal_group(self._pid, signal.SIGKILL)


def _is_well_filled(pipe: int) -> bool:
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder) >= _MIN_UNGATHERED_BYTES
