"""What the attendants of a command and of a cell have in common."""

from __future__ import annotations

import contextlib
import os
import signal

from .. import memory, scratch
from ..link import Message
from .connection import CHUNK_BYTES, Connection

# Tells an attendant that its run must stop. Its own timer sends this too, at the time cap.
STOP = signal.SIGALRM
# The largest size to which a pipe can be enlarged.
_MAX_PIPE_BYTES = 1 << 20


class Attendant:
    def __init__(self, connection: Connection, request: Message, meter: memory.Meter) -> None:
        self._connection, self._request, self._meter = connection, request, meter
        # The kind of frame for each of the run's outputs that is still open.
        self._outputs: dict[int, int] = {}
        self._is_stopped = False
        meter.reset()

    def _start_timer(self) -> None:
        """A signal, because the attendant may be waiting for a reader that has stalled."""
        signal.signal(STOP, lambda *_: self._stop())
        signal.setitimer(signal.ITIMER_REAL, self._request["seconds"])

    def _stop(self) -> None:
        raise NotImplementedError

    def _read(self, output: int) -> bytes:
        try:
            data = os.read(output, CHUNK_BYTES)
        except BlockingIOError:
            return b""
        except OSError:
            # This is how a terminal ends.
            data = b""
        if not data:
            del self._outputs[output]
        return data

    def _relay(self, output: int) -> bool:
        kind = self._outputs[output]
        if data := self._read(output):
            self._connection.send_data(data, kind)
        return bool(data)

    def _relay_rest(self) -> None:
        """Bounded, since a process that was left behind may go on writing."""
        for output in list(self._outputs):
            for _ in range(_MAX_PIPE_BYTES >> 12):
                if not self._relay(output):
                    break

    def _send_end(self, exit_code: int | None, **more: object) -> None:
        used_bytes, is_full = scratch.measure(self._request["storage_bytes"])
        # The session's other processes share its caps, so only a run that has failed can be their victim.
        killer = self._meter.killer() if exit_code == 128 + signal.SIGKILL else None
        breach = None if self._is_stopped else killer or ("storage" if exit_code and is_full else None)
        exit_code = None if self._is_stopped else exit_code
        self._connection.send("ended", exit_code=exit_code, breach=breach, peak_storage_bytes=used_bytes, **more)


def signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)
