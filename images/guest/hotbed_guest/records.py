"""A stream of records whose lengths are not known ahead. A reader can skip the rest of one that it cannot use.

A record is a series of pieces, each with its length before it, and ends with an empty piece.
"""

from __future__ import annotations

import contextlib
import io
import pickle
from collections.abc import Iterator
from typing import Any

_LENGTH_BYTES = 8
_SKIPPED_AT_ONCE = 1 << 20


class Writer:
    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream

    def write(self, data: bytes | pickle.PickleBuffer) -> None:
        if piece := pickle.PickleBuffer(data).raw():
            self._stream.write(len(piece).to_bytes(_LENGTH_BYTES, "big"))
            self._stream.write(piece)

    def end_record(self) -> None:
        self._stream.write(bytes(_LENGTH_BYTES))


class _Record(io.RawIOBase):
    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self._left_of_piece, self.has_ended = stream, 0, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._left_of_piece and not self.has_ended:
            self._left_of_piece = int.from_bytes(self._stream.read(_LENGTH_BYTES), "big")
        count = self._stream.readinto(memoryview(buffer)[: self._left_of_piece]) if self._left_of_piece else 0
        self._left_of_piece -= count
        self.has_ended = not count
        return count


@contextlib.contextmanager
def next_record(stream: io.BufferedIOBase) -> Iterator[io.BufferedReader]:
    record = _Record(stream)
    try:
        yield io.BufferedReader(record)
    finally:
        record.readinto(bytearray(1))
        while not record.has_ended:
            record.readinto(bytearray(_SKIPPED_AT_ONCE))
