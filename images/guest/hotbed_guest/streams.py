"""Gives each run of a session working standard streams, whatever the earlier runs did to them."""

from __future__ import annotations

import contextlib
import fcntl
import io
import os
import sys
import time
from typing import Any

_OUTPUTS = {"stdout": 1, "stderr": 2}
# A high number, so that the copies do not collide with the descriptors of the files that the program opens.
_FIRST_COPY = 1001

# After a shell has exited, its helpers get this long to finish their output, as `tee` must in `exec > >(tee log)`.
LAST_WORDS_SECONDS = 0.5


def attach_stdin(path: str | None) -> None:
    descriptor = os.open(path or os.devnull, os.O_RDONLY)
    if descriptor:
        os.dup2(descriptor, 0)
        os.close(descriptor)
    os.set_inheritable(0, True)


class Streams:
    def __init__(self) -> None:
        self._copies = {name: fcntl.fcntl(own, fcntl.F_DUPFD_CLOEXEC, _FIRST_COPY) for name, own in _OUTPUTS.items()}
        self._given = {name: getattr(sys, name) for name in ("stdin", *_OUTPUTS)}
        # Collecting a stream closes what it wraps, which a logging handler or the new stream may still use.
        self._replaced: list[object] = []

    def renew_outputs(self) -> None:
        for name, descriptor in _OUTPUTS.items():
            # The program may have closed the copy too.
            with contextlib.suppress(OSError):
                os.dup2(self._copies[name], descriptor)
                if not self._is_intact(name):
                    errors = "backslashreplace" if name == "stderr" else "surrogateescape"
                    file = io.FileIO(descriptor, "w", closefd=False)
                    self._give(name, io.TextIOWrapper(file, "utf-8", errors, write_through=True))

    def renew_stdin(self, path: str | None, previous_path: str | None) -> None:
        if path or previous_path or not self._is_intact("stdin"):
            attach_stdin(path)
            # A new object, because the old one may have buffered what the previous run did not read.
            self._give("stdin", io.TextIOWrapper(io.BufferedReader(io.FileIO(0, closefd=False)), "utf-8"))

    def _is_intact(self, name: str) -> bool:
        stream = self._given[name]
        is_usable = stream.buffer is not None and not stream.closed
        return is_usable and getattr(sys, name, None) is stream

    def _give(self, name: str, stream: Any) -> None:
        self._replaced += [getattr(sys, name, None), self._given[name]]
        self._given[name] = stream
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def await_last_words() -> None:
    """Waits a little while another process has the same stdout or stderr as this one."""
    deadline = time.monotonic() + LAST_WORDS_SECONDS
    own, own_pid = _outputs_of("self"), str(os.getpid())
    while time.monotonic() < deadline:
        if not any(own & _outputs_of(pid) for pid in os.listdir("/proc") if pid.isdigit() and pid != own_pid):
            return
        time.sleep(0.002)


def _outputs_of(pid: str) -> set[str]:
    try:
        return {os.readlink(f"/proc/{pid}/fd/{number}") for number in (1, 2)}
    except OSError:
        return set()
