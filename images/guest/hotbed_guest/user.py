"""The unprivileged user that every run is, and the end of its processes."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Collection

UID = 61000
libc = ctypes.CDLL(None)

_PR_SET_DUMPABLE = 4
_prctl = libc.prctl


def become() -> None:
    # The kernel then picks the run, not the supervisor, when memory runs out.
    adjustment = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    os.write(adjustment, b"1000")
    os.close(adjustment)
    os.setgroups([])
    os.setresgid(UID, UID, UID)
    os.setresuid(UID, UID, UID)
    # A change of user closes /proc/self, and so /dev/stdout, to the process itself.
    _prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)


def kill_all() -> None:
    """Signals as the user: kill(-1) then reaches all of its processes at once, and no fork slips past."""
    os.setresuid(UID, UID, 0)
    try:
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
    finally:
        os.setresuid(0, 0, 0)


def reap_orphans() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def wait_until_gone(ignored: Collection[int] = ()) -> None:
    while any(_is_ours(name) for name in os.listdir("/proc") if name.isdigit() and int(name) not in ignored):
        time.sleep(0.001)
        reap_orphans()


def _is_ours(pid: str) -> bool:
    try:
        with open(f"/proc/{pid}/status", "rb", buffering=0) as status:
            return b"\nUid:\t%d\t" % UID in status.read(4096)
    except (FileNotFoundError, ProcessLookupError):
        return False
