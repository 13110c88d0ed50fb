"""The supervisor's side of making a new fork server from another. No run is alive meanwhile."""

from __future__ import annotations

import json
import os
import select
import signal
import socket
import time
from collections.abc import Collection

from . import memory, scratch, user
from .constants import CHUNK_BYTES, HOOK_HOME
from .forks import ForkServer
from .forkserver import BRANCH
from .link import Link, Message
from .tunnels import Tunnels

_CHECK_EVERY_SECONDS = 0.05


class Interrupted(Exception):
    """The service needs the sandbox for a job."""


class Branching:
    def __init__(self, link: Link, tunnels: Tunnels, meter: memory.Meter) -> None:
        self._link, self._tunnels, self._meter = link, tunnels, meter
        self.is_interruptible = False

    def branch(
        self, parent: ForkServer, lesson: Message, deadline: float, own_processes: Collection[int]
    ) -> tuple[ForkServer, Message] | None:
        """Returns the new server and its report, or None if the lesson fails or takes too much time or memory."""
        parent.end_fork()
        scratch.take_back(HOOK_HOME, version=None)
        events, their_events = socket.socketpair(type=socket.SOCK_SEQPACKET)
        channel, their_channel = socket.socketpair()
        output, their_output = os.pipe()
        socket.send_fds(parent.events, [BRANCH], [their_events.fileno(), their_channel.fileno(), their_output])
        their_events.close()
        their_channel.close()
        os.close(their_output)
        report = None
        try:
            channel.sendall(json.dumps(lesson).encode() + b"\n")
            report = self._await_report(channel, output, deadline)
        finally:
            if not report:
                _abandon(channel, events)
            channel.close()
            os.close(output)
            trace = self._remove_traces(own_processes)
        if not report:
            return None
        return ForkServer(report["pid"], events), {**report, "side_effect": report["side_effect"] or trace}

    def _await_report(self, channel: socket.socket, output: int, deadline: float) -> Message | None:
        text, has_printed = b"", False
        listeners = self._tunnels.listeners()
        watched = [channel.fileno(), output, *listeners, *([self._link.reading] if self.is_interruptible else [])]
        while not text.endswith(b"\n"):
            if time.monotonic() > deadline or self._meter.is_half_full():
                return None
            for descriptor in select.select(watched, [], [], _CHECK_EVERY_SECONDS)[0]:
                # Connections are served only for a run.
                if descriptor in listeners:
                    return None
                if descriptor == self._link.reading:
                    if isinstance(self._link.receive(), dict):
                        raise Interrupted
                    continue
                piece = os.read(descriptor, CHUNK_BYTES)
                if descriptor != output and not piece:
                    return None
                if descriptor != output:
                    text += piece
                elif piece:
                    has_printed = True
                else:
                    watched.remove(output)
        os.set_blocking(output, False)
        report: Message = json.loads(text)
        return {**report, "side_effect": "it prints"} if has_printed or _has_data(output) else report

    def _remove_traces(self, own_processes: Collection[int]) -> str | None:
        """Names one of the things that the lesson left outside its own process."""
        has_processes = bool(user.processes(ignored=own_processes))
        user.signal_all(signal.SIGKILL)
        user.wait_until_gone(own_processes)
        traces = {
            "it starts processes": has_processes,
            "it connects": self._tunnels.close_all(),
            "it writes files": scratch.wipe(),
        }
        return next((trace for trace, is_found in traces.items() if is_found), None)


def _has_data(pipe: int) -> bool:
    try:
        return bool(os.read(pipe, 1))
    except BlockingIOError:
        return False


def _abandon(channel: socket.socket, events: socket.socket) -> None:
    """Returns once the new server has exited. It may not have begun its lesson yet, so one signal is not enough."""
    channel.close()
    events.shutdown(socket.SHUT_WR)
    while not select.select([events], [], [], 0.001)[0]:
        user.signal_all(signal.SIGKILL)
    events.close()
