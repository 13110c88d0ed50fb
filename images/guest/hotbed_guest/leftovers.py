"""What a run can leave in the kernel, where no wipe reaches. Any of it ends the sandbox."""

from __future__ import annotations

import os
import socket
import sys

_SYSTEM_V_TABLES = ("/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg")


class Leftovers:
    def __init__(self, listeners: list[tuple[str, int]]) -> None:
        # As /proc/net/tcp spells them.
        self._listeners = {
            b"%08X:%04X" % (int.from_bytes(socket.inet_aton(address), sys.byteorder), port)
            for address, port in listeners
        }
        self._scheduling = _scheduling()

    def check(self) -> None:
        # Removing another user's System V objects takes a capability that is not worth holding.
        if any(_rows(table)[1:] for table in _SYSTEM_V_TABLES):
            raise RuntimeError("the run left System V objects")
        if self._has_sockets():
            raise RuntimeError("the run left sockets, which would keep their ports from the next")
        # The supervisor becomes the run's user for a moment to signal it, and can be slowed down then.
        if _scheduling() != self._scheduling:
            raise RuntimeError("the run changed the supervisor's scheduling")

    def _has_sockets(self) -> bool:
        """Closed connections linger for a minute, except on Docker, which is asked to keep none."""
        summaries = _rows("/proc/net/sockstat") + _rows("/proc/net/sockstat6")
        counts = [dict(zip(row[1::2], row[2::2])) for row in summaries if row[0] in (b"TCP:", b"TCP6:")]
        # The summaries are much quicker to read than the tables.
        if sum(int(count[b"inuse"]) + int(count.get(b"tw", 0)) for count in counts) <= len(self._listeners):
            return False
        connections = _rows("/proc/net/tcp")[1:] + _rows("/proc/net/tcp6")[1:]
        return any(self._listeners.isdisjoint(row[1:3]) for row in connections)


def _scheduling() -> tuple[int, int, set[int]]:
    return os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0), os.sched_getaffinity(0)


def _rows(path: str) -> list[list[bytes]]:
    try:
        with open(path, "rb") as table:
            return [line.split() for line in table]
    except FileNotFoundError:
        return []
