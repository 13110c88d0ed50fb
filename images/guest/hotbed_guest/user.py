"""The unprivileged user that every run executes as: switching to it, and signalling and reaping its processes."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Collection, Iterator

UID = 61000
# Fork servers and waiting forks have this as their real and saved user, so a run can neither signal nor trace them.
# Their effective user is the run's, so they have no privileges, and can still become the run's user entirely.
_GUARD_UID = 61001
libc = ctypes.CDLL(None)

_PR_SET_DUMPABLE = 4
_prctl = libc.prctl


def leave_root() -> None:
    os.setgroups([])
    os.setresgid(UID, UID, UID)
    _switch(_GUARD_UID, _GUARD_UID)


@contextlib.contextmanager
def unguarded() -> Iterator[None]:
    """Makes a fork server look like a run to the modules that it imports. Use it only while no run is alive."""
    _switch(UID, _GUARD_UID)
    yield
    _switch(_GUARD_UID, _GUARD_UID)


def become() -> None:
    _switch(UID, UID)
    # This makes the kernel kill the run, and not the supervisor, when memory runs out.
    adjustment = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    os.write(adjustment, b"1000")
    os.close(adjustment)


def _switch(real: int, saved: int) -> None:
    os.setresuid(real, UID, saved)
    # The run's user owns the /proc files of a dumpable process. A run needs its own, for /dev/stdout.
    _prctl(_PR_SET_DUMPABLE, int(real == UID), 0, 0, 0)


@contextlib.contextmanager
def acting(uid: int = UID) -> Iterator[None]:
    os.setresuid(uid, uid, 0)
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


def kill_guarded(pid: int) -> None:
    with acting(_GUARD_UID), contextlib.suppress(PermissionError, ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def reap_orphans() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def wait_until_gone(ignored: Collection[int] = ()) -> None:
    while any(map(_is_ours, _processes(ignored))):
        time.sleep(0.001)
        reap_orphans()


def processes(ignored: Collection[int] = ()) -> list[int]:
    return sorted(map(int, filter(_is_ours, _processes(ignored))))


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
