"""The unprivileged user that every run executes as: switching to it, and signalling and reaping its processes."""

from __future__ import annotations

import contextlib
import ctypes
import os
import time
from collections.abc import Collection, Iterator

UID = 61000
libc = ctypes.CDLL(None)

_PR_SET_DUMPABLE = 4
_prctl = libc.prctl


def become() -> None:
    # This makes the kernel kill the run, and not the supervisor, when memory runs out.
    adjustment = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    os.write(adjustment, b"1000")
    os.close(adjustment)
    os.setgroups([])
    os.setresgid(UID, UID, UID)
    os.setresuid(UID, UID, UID)
    # Changing user makes a process non-dumpable, which denies it access to /proc/self and so to /dev/stdout.
    _prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)


@contextlib.contextmanager
def acting() -> Iterator[None]:
    os.setresuid(UID, UID, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


def signal_all(number: int) -> None:
    """Signals all of the user's processes.

    kill(-1) as that user reaches them at once, so none can escape by forking.
    """
    with acting(), contextlib.suppress(ProcessLookupError):
        os.kill(-1, number)


def reap_orphans() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def wait_until_gone(ignored: Collection[int] = ()) -> None:
    while any(map(_is_ours, _processes(ignored))):
        time.sleep(0.001)
        reap_orphans()


def processes() -> list[int]:
    return sorted(map(int, filter(_is_ours, _processes(()))))


def is_any_awake(ignored: Collection[int]) -> bool:
    for pid in _processes(ignored):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                with open(f"/proc/{pid}/task/{thread}/stat", "rb", buffering=0) as stat:
                    if stat.read(4096).rpartition(b") ")[2][:1] in (b"R", b"S") and _is_ours(pid):
                        return True
    return False


def _processes(ignored: Collection[int]) -> list[str]:
    return [name for name in os.listdir("/proc") if name.isdigit() and int(name) not in ignored]


def _is_ours(pid: str) -> bool:
    try:
        with open(f"/proc/{pid}/status", "rb", buffering=0) as status:
            return b"\nUid:\t%d\t" % UID in status.read(4096)
    except (FileNotFoundError, ProcessLookupError):
        return False
