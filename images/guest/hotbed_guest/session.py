"""The supervisor's state for a session. Its processes are paused between runs, so they cannot evade the time limit."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable

from . import run_home, user

_PAUSE_SECONDS = 2.0


class Session:
    def __init__(self, own_processes: Callable[[], list[int]]) -> None:
        self._own_processes = own_processes
        self._sent: dict[str, tuple[int, int]] = {}
        self._newest_change_ns = 0

    def pause(self) -> bool:
        """Pauses the session's processes, and returns whether all of them stopped in time."""
        deadline = time.monotonic() + _PAUSE_SECONDS
        user.signal_all(signal.SIGSTOP)
        # A process stops only when it is next scheduled, so give up the CPU.
        os.sched_yield()
        while user.is_any_awake(self._own_processes()):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.00005)
        return True

    def check_paused(self) -> None:
        if user.is_any_awake(self._own_processes()):
            raise RuntimeError("the session's code woke itself between two runs")

    def resume(self) -> None:
        run_home.await_tick_after(self._newest_change_ns)
        user.signal_all(signal.SIGCONT)

    def is_news(self, path: str, status: os.stat_result) -> bool:
        """Returns whether an output is new or has changed since an earlier run, and records its current state."""
        known, self._sent[path] = self._sent.get(path), (status.st_ino, status.st_ctime_ns)
        self._newest_change_ns = max(self._newest_change_ns, status.st_ctime_ns)
        return known != self._sent[path]
