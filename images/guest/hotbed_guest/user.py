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
_IS_EXITING = 0x4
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
    set_oom_score(1000)


def set_oom_score(score: int) -> None:
    adjustment = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    try:
        os.write(adjustment, b"%d" % score)
    finally:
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


@contextlib.contextmanager
def inspecting() -> Iterator[None]:
    """Some of a process's files in /proc can be read only with both its user and its group."""
    os.setegid(UID)
    try:
        with acting():
            yield
    finally:
        os.setegid(0)


def signal_all(number: int) -> None:
    """Signals all of the user's processes.

    kill(-1) as that user reaches them at once, so none can escape by forking.
    """
    with acting(), contextlib.suppress(ProcessLookupError):
        os.kill(-1, number)


def signal_guarded(number: int) -> None:
    """Signals all of the guest's own processes, other than the supervisor."""
    with acting(_GUARD_UID), contextlib.suppress(ProcessLookupError):
        os.kill(-1, number)


def signal_each(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with acting(), contextlib.suppress(PermissionError, ProcessLookupError):
            os.kill(pid, number)


def kill_guarded(pid: int) -> None:
    with acting(_GUARD_UID), contextlib.suppress(PermissionError, ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def reap_orphans() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def wait_until_gone(ignored: Collection[int] = ()) -> None:
    while any(map(is_users, all_pids(ignored))):
        time.sleep(0.001)
        reap_orphans()


def processes(ignored: Collection[int] = ()) -> list[int]:
    return sorted(filter(is_users, all_pids(ignored)))


def all_pids(ignored: Collection[int]) -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) not in ignored]


def is_any_awake(pids: list[int]) -> bool:
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                with open(f"/proc/{pid}/task/{thread}/stat", "rb", buffering=0) as stat:
                    state, *_, flags, _ = stat.read(4096).rpartition(b") ")[2].split(b" ", 7)
                if state in (b"R", b"S") and not int(flags) & _IS_EXITING and is_users(pid):
                    return True
    return False


def ancestors(pid: int) -> Iterator[int]:
    while pid := parent_of(pid):
        yield pid


def parent_of(pid: int) -> int:
    return int(_status(pid, b"PPid") or 0)


def ignores(pid: int, number: int) -> bool:
    return _is_among(number, _status(pid, b"SigIgn"))


def handles(pid: int, number: int) -> bool:
    return _is_among(number, _status(pid, b"SigCgt"))


def _is_among(number: int, mask: bytes) -> bool:
    return bool(int(mask or b"0", 16) >> (number - 1) & 1)


def is_users(pid: int) -> bool:
    return _status(pid, b"Uid") == b"%d" % UID


def _status(pid: int, field: bytes) -> bytes:
    """The first word of a field in the process's status. It is empty if the process has gone."""
    try:
        with open(f"/proc/{pid}/status", "rb", buffering=0) as status:
            words = status.read(4096).partition(b"\n%b:\t" % field)[2].split(None, 1)
    except (FileNotFoundError, ProcessLookupError):
        return b""
    return words[0] if words else b""
