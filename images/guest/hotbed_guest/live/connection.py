"""An attendant's end of its tunnel. src/runner/live/connection.rs defines the format."""

from __future__ import annotations

import json
import socket
import struct

from ..link import Message

MESSAGE, DATA, STDERR = range(3)
CHUNK_BYTES = 64 << 10

_HEADER = struct.Struct(">IB")


class Connection:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)

    def fileno(self) -> int:
        return self._socket.fileno()

    def receive(self) -> Message | bytes:
        """Raises EOFError once the service has left."""
        length, kind = _HEADER.unpack(self._read(_HEADER.size))
        payload = self._read(length - 1)
        return json.loads(payload) if kind == MESSAGE else payload

    def receive_message(self) -> Message:
        message = self.receive()
        assert isinstance(message, dict)
        return message

    def send(self, kind: str, **fields: object) -> None:
        self.send_data(json.dumps({"type": kind, **fields}, ensure_ascii=False).encode(errors="replace"), MESSAGE)

    def send_data(self, data: bytes, kind: int = DATA) -> None:
        try:
            self._socket.sendall(_HEADER.pack(len(data) + 1, kind) + data)
        except ConnectionError:
            raise EOFError from None

    def close(self) -> None:
        self._socket.close()

    def _read(self, count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            try:
                piece = self._socket.recv(count - len(data))
            except ConnectionError:
                piece = b""
            if not piece:
                raise EOFError
            data += piece
        return bytes(data)
