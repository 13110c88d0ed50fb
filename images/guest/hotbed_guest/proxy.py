"""Retries failed connections through the proxy.

urllib3 and http.client need this, because they ignore the proxy variables and a sandbox has no DNS resolver.
"""

from __future__ import annotations

import errno
import functools
import os
import socket
from collections.abc import Callable
from typing import Any

from .imports import Patches

Connect = Callable[..., socket.socket]

_MAX_ANSWER_BYTES = 8192


def install(proxy: tuple[str, int]) -> Patches:
    def patch(module: Any) -> None:
        module.create_connection = _falling_back_to(proxy, module.create_connection)

    patch(socket)
    return {"urllib3.util.connection": patch}


def _falling_back_to(proxy: tuple[str, int], connect: Connect) -> Connect:
    own_names = {"::1", *os.environ["no_proxy"].split(",")}

    @functools.wraps(connect)
    def create_connection(address: tuple[str, int], *arguments: Any, **options: Any) -> socket.socket:
        try:
            return connect(address, *arguments, **options)
        except OSError:
            if not address[0] or address[0] in own_names or address[0].startswith("127."):
                raise
        return _ask_for(connect(proxy, *arguments, **options), *address)

    return create_connection


def _ask_for(connection: socket.socket, host: str, port: int) -> socket.socket:
    name = f"[{host.strip('[]')}]".encode() if ":" in host else host.encode("idna")
    answer = b""
    try:
        connection.sendall(b"CONNECT %b:%d HTTP/1.1\r\n\r\n" % (name, int(port)))
        # Read one byte at a time, because a server that speaks first may send data right after the proxy's response.
        while not answer.endswith(b"\r\n\r\n") and len(answer) < _MAX_ANSWER_BYTES and (byte := connection.recv(1)):
            answer += byte
        code, _, reason = answer.decode("latin-1").partition("\r\n")[0].partition(" ")[2].partition(" ")
        if code != "200":
            raise ConnectionRefusedError(errno.ECONNREFUSED, reason)
    except BaseException:
        connection.close()
        raise
    return connection
