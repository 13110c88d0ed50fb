"""Computes a value in a temporary fork, so that the fork server's own memory is not changed."""

from __future__ import annotations

import marshal
import os
import socket
from collections.abc import Callable
from typing import Any


class Helper:
    """Forks immediately, but does the work only when `answer` is called."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._connection, theirs = socket.socketpair()
        self._pid = os.fork()
        if not self._pid:
            try:
                self._connection.close()
                if theirs.recv(1):
                    theirs.sendall(marshal.dumps(work()))
            finally:
                os._exit(0)
        theirs.close()

    def answer(self) -> Any:
        """Returns the result of the work, or None if it failed."""
        self._connection.sendall(b"?")
        with self._connection.makefile("rb") as reader:
            data = reader.read()
        self.dismiss()
        return marshal.loads(data) if data else None

    def dismiss(self) -> None:
        self._connection.shutdown(socket.SHUT_WR)
        self._connection.close()
        os.waitpid(self._pid, 0)
