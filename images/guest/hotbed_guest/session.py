"""The supervisor's state for a session. Its processes are paused between runs, so they cannot evade the time limit."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Collection

from . import run_home, user

_PAUSE_SECONDS = 2.0
# A process that a step started gets this long to react to the interrupt. A pool's worker must release its locks.
_CHILDRENS_GRACE_SECONDS = 0.3
# One that was killed may have held a lock, for which the step's own clean-up then waits until it is interrupted again.
_SECOND_INTERRUPT_SECONDS = 0.6
_STEPS_GRACE_SECONDS = 1.0


class Session:
    def __init__(self, main_pid: int, tree_processes: Callable[[], list[int]]) -> None:
        self.main_pid = main_pid
        self._tree_processes = tree_processes
        # The processes that it had when it was last paused.
        self._known = {main_pid}
        self._sent: dict[str, tuple[int, int]] = {}
        self._newest_change_ns = 0

    def pause(self, find_unwanted: Callable[[], list[int]] = list) -> bool:
        """Pauses the session's processes and kills the unwanted ones. Returns whether all of them stopped in time."""
        deadline = time.monotonic() + _PAUSE_SECONDS
        user.signal_all(signal.SIGSTOP)
        # A process stops only when it is next scheduled, so give up the CPU.
        os.sched_yield()
        while user.is_any_awake(pids := user.all_pids(self._guests_processes())):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.00005)
        unwanted = find_unwanted()
        user.signal_each(unwanted, signal.SIGKILL)
        self._known = set(pids).difference(unwanted)
        return True

    def check_paused(self) -> None:
        if user.is_any_awake(user.all_pids(self._guests_processes())):
            raise RuntimeError("the session's code woke itself between two runs")

    def resume(self) -> None:
        run_home.await_tick_after(self._newest_change_ns)
        user.signal_all(signal.SIGCONT)

    def processes(self) -> list[int]:
        return user.processes(self._guests_processes())

    def started_by_step(self) -> list[int]:
        """Leaves out the new children of a process that an earlier step started, such as a server's workers."""
        return self._new_processes(spared_parents=self._known - {self.main_pid})

    def started_by_save(self) -> list[int]:
        return self._new_processes(spared_parents=self._known)

    def _guests_processes(self) -> list[int]:
        return [pid for pid in self._tree_processes() if pid != self.main_pid]

    def _new_processes(self, spared_parents: Collection[int]) -> list[int]:
        new = (pid for pid in self.processes() if pid not in self._known)
        return [pid for pid in new if not any(ancestor in spared_parents for ancestor in user.ancestors(pid))]

    def is_news(self, path: str, status: os.stat_result) -> bool:
        """Returns whether an output is new or has changed since an earlier run, and records its current state."""
        known, self._sent[path] = self._sent.get(path), (status.st_ino, status.st_ctime_ns)
        self.note_seen(status)
        return known != self._sent[path]

    def note_seen(self, status: os.stat_result) -> None:
        """Makes sure that a later change gives the file another ctime."""
        self._newest_change_ns = max(self._newest_change_ns, status.st_ctime_ns)


class Interrupt:
    """Asks a step to end, and ends the processes that it has started."""

    def __init__(self, session: Session) -> None:
        self._session, self._began = session, time.monotonic()
        self._signalled: set[int] = set()
        self._has_repeated = False

    def press(self) -> bool:
        """Call this every few milliseconds. Returns False once the step has had enough time."""
        waited = time.monotonic() - self._began
        children = self._session.started_by_step()
        if waited > _SECOND_INTERRUPT_SECONDS and len(self._signalled) > 1 and not self._has_repeated:
            self._has_repeated = True
            self._signalled.discard(self._session.main_pid)
        # The main process ignores the signal until the step's code has begun.
        listening = [] if user.ignores(self._session.main_pid, signal.SIGINT) else [self._session.main_pid]
        unsignalled = [pid for pid in (*listening, *children) if pid not in self._signalled]
        user.signal_each(unsignalled, signal.SIGINT)
        self._signalled.update(unsignalled)
        if waited > _CHILDRENS_GRACE_SECONDS:
            user.signal_each(children, signal.SIGKILL)
        return waited < _STEPS_GRACE_SECONDS
