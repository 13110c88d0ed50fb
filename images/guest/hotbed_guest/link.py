"""The guest's end of the stream to the service. src/guest/frame.rs defines the format."""

from __future__ import annotations

import fcntl
import json
import os
import select
import struct
import time
from collections.abc import Callable
from typing import Any

from .constants import CHUNK_BYTES, FIRST_TUNNEL, MIN_COST_BYTES, WINDOW_BYTES

CONTROL, STDOUT, STDERR, FILES = range(4)
MESSAGE, DATA, CREDIT, OPEN, SHUT, RESET = range(6)

_HEADER = struct.Struct(">IBH")
_LENGTH_BYTES = 4
_WORTH_SPLICING_BYTES = 64 << 10
_SET_PIPE_SIZE = 1031
# Shorter than the time that the container engine needs to empty an enlarged pipe.
_DRAIN_SECONDS = 0.0005

Message = dict[str, Any]


def _enlarge(pipe: int) -> bool:
    """Enlarges a pipe, which reduces context switches between the guest and the engine. Returns whether it worked."""
    try:
        fcntl.fcntl(pipe, _SET_PIPE_SIZE, 4 * CHUNK_BYTES)
    except OSError:
        return False
    return True


def _write_all(descriptor: int, rest: memoryview) -> None:
    while rest:
        rest = rest[os.write(descriptor, rest) :]


class Stopped(Exception):
    """The service has given up on what it was sending, or on what it had asked for."""


class Link:
    def __init__(self, reading: int, writing: int) -> None:
        self.reading = reading
        self._writing = writing
        self._outgoing = bytearray()
        self._incoming = memoryview(bytearray(CHUNK_BYTES))
        self.credit: dict[int, int] = {}
        self.on_tunnel_frame: Callable[[int, int, bytes], None] = lambda *_: None
        self.renew_credit()
        _enlarge(reading)
        self._has_large_pipe = _enlarge(writing)

    def renew_credit(self) -> None:
        """Resets the flow-control credit for a new job, so that one run's stalled reader cannot delay the next run."""
        self.credit.update(dict.fromkeys((STDOUT, STDERR, FILES), WINDOW_BYTES))
        self._owed = 0

    def receive(self, file: int | None = None) -> Message | bytes | int | None:
        """Waits for one frame, and returns its message or its bytes.

        Credit frames and tunnel frames are handled here, and the result is None. If `file` is given, the bytes of an
        input file are written to it, and the result is their count.
        """
        length, kind, channel = _HEADER.unpack(self._read(_HEADER.size))
        count = length + _LENGTH_BYTES - _HEADER.size
        if file is not None and (kind, channel) == (DATA, FILES):
            self._pour(count, file)
            return int(count)
        payload = self._read(count)
        if channel >= FIRST_TUNNEL:
            self.on_tunnel_frame(kind, channel, payload)
            return None
        if kind == CREDIT:
            self.credit[channel] += int.from_bytes(payload, "big")
            return None
        return json.loads(payload) if kind == MESSAGE else payload

    def receive_next(self, file: int | None = None) -> Message | bytes | int:
        while (frame := self.receive(file)) is None:
            pass
        return frame

    def receive_file(self, file: int, size: int) -> None:
        while size:
            count = self.receive_next(file)
            if not isinstance(count, int):
                raise Stopped
            size -= count
            self.repay(count)

    def receive_message(self) -> Message:
        message = self.receive_next()
        if not isinstance(message, dict) or message["type"] == "stop":
            raise Stopped
        return message

    def repay(self, count: int) -> None:
        """Gives the service back its credit for a frame of input, in batches."""
        self._owed += max(count, MIN_COST_BYTES)
        if self._owed >= WINDOW_BYTES // 4:
            self.grant(FILES, self._owed)
            self._owed = 0

    def send(self, kind: str, **fields: object) -> None:
        text = json.dumps({"type": kind, **fields}, ensure_ascii=False)
        self.queue(MESSAGE, CONTROL, text.encode(errors="replace"))

    def send_data(self, channel: int, data: bytes) -> None:
        self.credit[channel] -= max(len(data), MIN_COST_BYTES)
        self.queue(DATA, channel, data)

    def send_from(self, file: int, count: int) -> None:
        """Sends the next `count` bytes of an output file. Large chunks use sendfile, which avoids copying them."""
        self.credit[FILES] -= max(count, MIN_COST_BYTES)
        self._outgoing += _HEADER.pack(count + _HEADER.size - _LENGTH_BYTES, DATA, FILES)
        if count >= _WORTH_SPLICING_BYTES or len(self._outgoing) >= CHUNK_BYTES:
            self.flush()
        while count:
            if self._outgoing:
                piece = os.read(file, count)
                self._outgoing += piece
                moved = len(piece)
            else:
                # Sleep instead of blocking on a full pipe, or this process would be woken each time the engine reads a
                # few pages.
                if self._has_large_pipe and not select.select([], [self._writing], [], 0)[1]:
                    time.sleep(_DRAIN_SECONDS)
                moved = os.sendfile(self._writing, file, None, count)
            if not moved:
                raise EOFError("an output shrank while it was read")
            count -= moved

    def grant(self, channel: int, count: int) -> None:
        self.queue(CREDIT, channel, count.to_bytes(4, "big"))
        self.flush()

    def flush(self) -> None:
        while self._outgoing:
            del self._outgoing[: os.write(self._writing, self._outgoing)]

    def queue(self, kind: int, channel: int, payload: bytes = b"") -> None:
        self._outgoing += _HEADER.pack(len(payload) + _HEADER.size - _LENGTH_BYTES, kind, channel)
        if len(self._outgoing) + len(payload) < CHUNK_BYTES:
            self._outgoing += payload
            return
        # Large payloads go out without being copied.
        self.flush()
        _write_all(self._writing, memoryview(payload))

    def _pour(self, count: int, file: int) -> None:
        """Copies `count` bytes from the stream to a file.

        splice is not used, because it would lock the engine out of the pipe while the file is being written.
        """
        while count:
            length = os.readv(self.reading, [self._incoming[:count]]) or os._exit(0)
            _write_all(file, self._incoming[:length])
            count -= length

    def _read(self, count: int) -> bytes:
        pieces = []
        while count:
            piece = os.read(self.reading, count)
            if not piece:
                # The service has closed the stream. When process 1 exits, the kernel kills all other processes.
                os._exit(0)
            pieces.append(piece)
            count -= len(piece)
        return b"".join(pieces)
