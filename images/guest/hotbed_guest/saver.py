"""The side of a save and of a restore that is in the session's own process.

It connects to the supervisor twice: once for the snapshot's bytes, and once for lines of JSON about its progress.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import io
import os
import random
import signal
import socket
import stat
import sys
import threading
import warnings
from json import dumps  # Bound now: the program may leave these modules patched.
from os import _exit, fork, waitpid
from socket import socket as make_socket
from typing import NoReturn

from . import user
from .link import Message
from .snapshot import Snapshots

# A long chain of objects, such as a parsed document, needs deep recursion.
_STACK_BYTES = 256 << 20
_MAX_DEPTH = 50_000
_BUFFER_BYTES = 256 << 10


class _Connection:
    def __init__(self, address: str) -> None:
        self.data, self.status = make_socket(socket.AF_UNIX), make_socket(socket.AF_UNIX)
        for end in (self.data, self.status):
            # The program may have set a default timeout.
            end.setblocking(True)
            end.connect(address)

    def report(self, **fields: object) -> None:
        self.status.sendall(dumps(fields).encode() + b"\n")

    def report_variable(self, name: str) -> None:
        self.report(variable=name)

    def close(self) -> None:
        self.data.close()
        self.status.close()


def restore(request: Message, snapshots: Snapshots, namespace: dict[str, object]) -> None:
    # The next step gets its streams anew.
    _point_at_nothing([1, 2])
    connection = _Connection(request["address"])
    with io.BufferedReader(io.FileIO(connection.data.fileno(), closefd=False), _BUFFER_BYTES) as stream:
        missing = snapshots.read(stream, namespace, request["skipped"], connection.report_variable)
    connection.report(missing=missing)
    connection.close()


def save(request: Message, snapshots: Snapshots, namespace: dict[str, object]) -> None:
    """Pickles in a copy of this process, so that nothing which the pickling does can be seen in this one."""
    # If memory runs out, the kernel must kill the copy. A pod may not allow a score this low.
    with contextlib.suppress(OSError):
        user.set_oom_score(500)
    # A fork reseeds the generator.
    generator = random.getstate()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    with contextlib.suppress(OSError):
        if not (child := _fork_quietly()):
            try:
                connection = _Connection(request["address"])
                # The second fork gives the copy to the supervisor, so the program never sees it among its children.
                if not fork():
                    random.setstate(generator)
                    _write_and_exit(connection, request, snapshots, namespace)
            finally:
                _exit(1)
        waitpid(child, 0)
        signal.sigtimedwait([signal.SIGCHLD], 0)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def end_save() -> None:
    with contextlib.suppress(OSError):
        user.set_oom_score(1000)


def _fork_quietly() -> int:
    """Newer versions of Python warn of a fork in a process that has threads."""
    if threading.active_count() == 1:
        return fork()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return fork()


def _write_and_exit(
    connection: _Connection, request: Message, snapshots: Snapshots, namespace: dict[str, object]
) -> NoReturn:
    def write() -> None:
        with io.BufferedWriter(io.FileIO(connection.data.detach(), "w"), _BUFFER_BYTES) as stream:
            snapshots.write(stream, namespace, request["skipped"], connection.report_variable)
        connection.report(missing=[])

    # A finalizer could remove the session's temporary files.
    gc.disable()
    user.set_oom_score(1000)
    _detach_descriptors(kept=[connection.data.fileno(), connection.status.fileno()])
    sys.setrecursionlimit(_MAX_DEPTH)
    threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=write)
    thread.start()
    thread.join()
    _exit(0)


def _detach_descriptors(kept: list[int]) -> None:
    """Keeps the copy away from the session's connections and file positions. A lazy picture can still read its file."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if descriptor not in kept and not _reopen_for_reading(descriptor):
                _point_at_nothing([descriptor])


def _reopen_for_reading(descriptor: int) -> bool:
    is_readable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
    if not is_readable or not stat.S_ISREG(os.fstat(descriptor).st_mode):
        return False
    with contextlib.suppress(OSError), open(f"/proc/self/fd/{descriptor}", "rb", buffering=0) as own:
        own.seek(os.lseek(descriptor, 0, os.SEEK_CUR))
        os.dup2(own.fileno(), descriptor)
        return True
    return False


def _point_at_nothing(descriptors: list[int]) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(nothing, descriptor)
    os.close(nothing)
