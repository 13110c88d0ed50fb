"""Monitors a run from start to end: relays its output, and checks whether it has exceeded a limit."""

from __future__ import annotations

import contextlib
import os
import time

from . import memory, scratch, stacks, user
from .constants import CHUNK_BYTES
from .forks import Fork
from .link import STDERR, STDOUT, Link, Message
from .reports import Report
from .session import Interrupt, Session
from .streams import LAST_WORDS_SECONDS
from .tree import Tree
from .tunnels import Tunnels

_CHECK_EVERY_SECONDS = 0.05
_INTERRUPT_EVERY_SECONDS = 0.005
# Frames are held back for this long, so that a short job is reported in one write. Each write wakes three processes.
_QUIET_SECONDS = 0.003
# A run counts as waiting if it uses less than `_WAITING_SHARE` of one core over `_WAITING_SECONDS`.
_WAITING_SHARE = 0.1
_WAITING_SECONDS = 0.2
# The largest size to which a pipe can be enlarged.
_MAX_PIPE_BYTES = 1 << 20


class Watch:
    def __init__(
        self, link: Link, tree: Tree, fork: Fork, meter: memory.Meter, tunnels: Tunnels, storage_bytes: int
    ) -> None:
        self._link, self._tree, self._fork, self._meter = link, tree, fork, meter
        self._tunnels, self._storage_bytes = tunnels, storage_bytes
        self._pipes = {fork.stdout: STDOUT, fork.stderr: STDERR}
        self._report = Report()
        self._stacks = ""
        self._stop: Message | None = None
        self._peak_bytes = self._peak_storage_bytes = 0
        self._breach: str | None = None
        self._began = time.monotonic()
        self._quiet_seconds = 0.0
        self._is_waiting = False
        # When the CPU time was last sampled, and its value then.
        self._last_usage: tuple[float, float] | None = None

    def until_ended(self, session: Session | None, is_shell: bool) -> Message:
        """Waits for the run to end, kills or pauses its processes, and returns the fields of the `ended` message."""
        try:
            self._follow(session)
            if is_shell and not session and not self._stop and not self._breach:
                self._relay_last_words()
        except EOFError:
            # The fork server died. A run can cause that by lowering its own OOM score and then exhausting memory.
            if not self._meter.killer():
                raise
        self._breach = self._breach or self._find_breach()
        is_unharmed = self._fork.exit_code is None and not self._breach
        is_kept = False
        if session and self._report.exit_code is not None and is_unharmed:
            is_kept = session.pause(session.started_by_step) if self._stop else session.pause()
        if not is_kept:
            has_ended_itself = self._report.exit_code is not None or self._fork.exit_code is not None
            self._fork.kill_everything()
            user.wait_until_gone(self._tree.processes())
            if has_ended_itself:
                self._tunnels.pass_on_last_words()

        # Send the remaining output even without credit, or a stalled reader would delay the run's final status.
        for pipe in list(self._pipes):
            self._relay(pipe, _MAX_PIPE_BYTES)
        while self._read_report():
            pass
        if self._stacks:
            self._link.send_data(STDERR, self._stacks.encode())
        exit_code = self._fork.exit_code if self._report.exit_code is None else self._report.exit_code
        return {
            "exit_code": None if self._stop else exit_code,
            "breach": self._breach,
            "is_kept": is_kept,
            "quiet_microseconds": min(int(self._quiet_seconds * 1e6), 0xFFFF),
            "peak_memory_bytes": max(self._peak_bytes, self._report.peak_bytes, self._fork.peak_kib << 10),
            "peak_storage_bytes": self._peak_storage_bytes,
            **self._report.shown(),
        }

    def _follow(self, session: Session | None) -> None:
        control, events = self._fork.control.fileno(), self._fork.server.events.fileno()
        next_check = self._began + _CHECK_EVERY_SECONDS
        interrupt = None
        while self._report.exit_code is None and self._fork.exit_code is None and not self._breach:
            if self._stop and not (interrupt and interrupt.press()):
                if self._stop["shows_stacks"]:
                    self._read_report()
                    self._stacks = stacks.collect(self._fork.control, self._fork.pid)
                return
            is_quiet = self._quiet_seconds < _QUIET_SECONDS
            if not is_quiet:
                self._link.flush()
            watched = [pipe for pipe, channel in self._pipes.items() if self._link.credit[channel] > 0]
            watched += [self._link.reading, events, *([control] if self._report.is_open else [])]
            until = self._began + _QUIET_SECONDS if is_quiet else next_check
            patience = _INTERRUPT_EVERY_SECONDS if interrupt else max(0, until - time.monotonic())
            readable = self._tunnels.wait(watched, patience)
            if is_quiet:
                self._quiet_seconds = time.monotonic() - self._began
            for descriptor in readable:
                if descriptor == control:
                    self._read_report()
                elif descriptor == events:
                    self._fork.server.take_event()
                elif descriptor in self._pipes:
                    self._relay(descriptor, min(CHUNK_BYTES, self._link.credit[self._pipes[descriptor]]))
                elif isinstance(message := self._link.receive(), dict) and message["type"] == "stop":
                    self._stop = message
                    interrupt = Interrupt(session) if session else None
            if time.monotonic() >= next_check:
                next_check = time.monotonic() + _CHECK_EVERY_SECONDS
                user.reap_orphans()
                self._peak_bytes = max(self._peak_bytes, self._meter.used_bytes())
                if self._meter.is_half_full():
                    self._tree.shed(kept=self._fork.server)
                self._breach = self._find_breach() or ("processes" if self._meter.has_too_many_processes() else None)
                self._report_activity()

    def _relay_last_words(self) -> None:
        deadline = time.monotonic() + LAST_WORDS_SECONDS
        while self._pipes and (seconds := deadline - time.monotonic()) > 0:
            self._link.flush()
            watched = [pipe for pipe, channel in self._pipes.items() if self._link.credit[channel] > 0]
            for descriptor in self._tunnels.wait([*watched, self._link.reading], seconds):
                if descriptor in self._pipes:
                    self._relay(descriptor, min(CHUNK_BYTES, self._link.credit[self._pipes[descriptor]]))
                else:
                    self._link.receive()

    def _report_activity(self) -> None:
        """Reports when the run starts or stops waiting, so that the service can let another run use the CPU."""
        now = time.monotonic()
        if self._last_usage and now - self._last_usage[0] < _WAITING_SECONDS:
            return
        used = self._meter.processor_seconds()
        if used is None:
            return
        if self._last_usage:
            then, used_then = self._last_usage
            is_waiting = used - used_then < _WAITING_SHARE * (now - then)
            if is_waiting != self._is_waiting:
                self._is_waiting = is_waiting
                self._link.send("activity", is_waiting=is_waiting)
        self._last_usage = now, used

    def _find_breach(self) -> str | None:
        used_bytes, is_full = scratch.measure(self._storage_bytes)
        self._peak_storage_bytes = max(self._peak_storage_bytes, used_bytes)
        return self._meter.killer() or ("storage" if is_full else None)

    def _relay(self, pipe: int, most: int) -> None:
        with contextlib.suppress(BlockingIOError):
            if data := os.read(pipe, most):
                self._link.send_data(self._pipes[pipe], data)
            else:
                del self._pipes[pipe]

    def _read_report(self) -> bool:
        try:
            data = self._fork.control.recv(CHUNK_BYTES) if self._report.is_open else b""
        except BlockingIOError:
            return False
        except ConnectionError:
            data = b""
        self._report.add(data)
        return self._report.is_open
