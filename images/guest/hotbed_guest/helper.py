"""Computes something in a throwaway fork, so that the fork server's own memory stays as it is."""

from __future__ import annotations

import marshal
import os
import socket
from collections.abc import Callable
from typing import Any


class Helper:
    """Forks at once, and does the work only when it is asked for the answer."""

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
        """None if the work failed."""
        self._connection.sendall(b"?")
        with self._connection.makefile("rb") as reader:
            data = reader.read()
        self.dismiss()
        return marshal.loads(data) if data else None

    def dismiss(self) -> None:
        self._connection.shutdown(socket.SHUT_WR)
        self._connection.close()
        os.waitpid(self._pid, 0)
