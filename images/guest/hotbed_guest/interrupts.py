"""Lets SIGINT interrupt a session's steps, but never the guest's own work between them."""

from __future__ import annotations

import ctypes
import signal

from .user import libc

# Room for any platform's `struct sigaction`, which begins with the handler.
_Action = ctypes.c_size_t * 32
_IGNORE = _Action(int(signal.SIG_IGN))
_SIGINT = int(signal.SIGINT)
_sigaction = libc.sigaction


class Interruptible:
    """Outside its `with` block, the signal is ignored. Unlike `signal.signal`, this keeps a handler written in C."""

    def __init__(self) -> None:
        self._codes_own = _Action()
        self.__exit__()

    def __enter__(self) -> None:
        _sigaction(_SIGINT, self._codes_own, None)

    def __exit__(self, *_: object) -> None:
        _sigaction(_SIGINT, _IGNORE, self._codes_own)
