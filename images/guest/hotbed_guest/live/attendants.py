"""Forks an attendant for each of the service's requests, and an interpreter for each further context.

Like a fork server, this one never sees a request itself. An attendant has the rights of the run's user, but that user
can neither signal nor trace it.
"""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import socket
from typing import NoReturn

from .. import forkserver, learning, memory
from ..link import Message
from . import cells, commands, disk, watches
from .connection import Connection

# A request for the attendant of a cell is followed by the pid of its interpreter, in digits.
ATTEND, INTERPRET, ANSWER = b"a", b"i", b"?"


def serve(supervisor: socket.socket, settings: Message) -> forkserver.Run:
    """Returns only in a new interpreter, once that has received its first job."""
    meter = memory.Meter(settings)
    forkserver.set_up(settings)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, descriptors = forkserver.next_request(supervisor)
        if request == ANSWER:
            supervisor.send(ANSWER)
            continue
        try:
            if not os.fork():
                break
        except OSError as error:
            if request != INTERPRET:
                with contextlib.closing(Connection(descriptors.pop(0))) as connection, contextlib.suppress(EOFError):
                    _refuse(connection, error)
        for descriptor in descriptors:
            os.close(descriptor)

    supervisor.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if request != INTERPRET:
        _attend(Connection(descriptors[0]), [int(request[1:] or 0), *descriptors[1:]], meter)
    os.write(descriptors[2], os.getpid().to_bytes(4, "big"))
    return forkserver.await_job(descriptors, settings, learning.State(), is_host_busy=True)


def _attend(connection: Connection, interpreter: list[int], meter: memory.Meter) -> NoReturn:
    try:
        request = connection.receive_message()
        try:
            if request["type"] in ("command", "stand_by"):
                commands.Command(connection, request, meter).run()
            elif request["type"] == "cell":
                cells.Cell(connection, request, meter, *interpreter).run()
            elif request["type"] == "signal":
                commands.send_signal(connection, request)
            elif request["type"] == "watch":
                watches.Watch(request).serve(connection)
            else:
                disk.OPERATIONS[request["type"]](connection, request)
        except OSError as error:
            _refuse(connection, error)
        except ValueError as error:
            _refuse(connection, OSError(errno.EINVAL, str(error)))
    finally:
        os._exit(0)


def _refuse(connection: Connection, error: OSError) -> None:
    subject = f": {os.fsdecode(error.filename).removesuffix('/.')}" if isinstance(error.filename, (str, bytes)) else ""
    connection.send("refused", errno=error.errno or errno.EIO, message=f"{error.strerror or error}{subject}")
