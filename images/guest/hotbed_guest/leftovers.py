"""Detects kernel state that a run left behind. Wiping files cannot remove it, so finding any ends the sandbox."""

from __future__ import annotations

import os
import socket
import sys

_SYSTEM_V_TABLES = ("/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg")


class Leftovers:
    def __init__(self, listeners: list[tuple[str, int]]) -> None:
        # The addresses are in the format of /proc/net/tcp.
        self._listeners = {
            b"%08X:%04X" % (int.from_bytes(socket.inet_aton(address), sys.byteorder), port)
            for address, port in listeners
        }
        self._scheduling = scheduling_of(0)

    def check(self, own_processes: list[int]) -> None:
        # Removing another user's System V objects would need a capability that is not worth giving to the sandbox.
        if any(_rows(table)[1:] for table in _SYSTEM_V_TABLES):
            raise RuntimeError("the run left System V objects")
        if self._has_sockets():
            raise RuntimeError("the run left sockets, which would keep their ports from the next")
        # A run can change the priority or the CPU affinity of a process whose effective user is its own. That is true
        # of the fork servers, and of the supervisor while it sends a signal.
        if any(scheduling_of(pid) != self._scheduling for pid in own_processes):
            raise RuntimeError("the run changed the guest's scheduling")

    def _has_sockets(self) -> bool:
        """Whether the run left TCP sockets. Closed ones linger for a minute, except on Docker, where that is off."""
        summaries = _rows("/proc/net/sockstat") + _rows("/proc/net/sockstat6")
        counts = [dict(zip(row[1::2], row[2::2])) for row in summaries if row[0] in (b"TCP:", b"TCP6:")]
        # Check the socket counts first, because they are much quicker to read than the full tables.
        if sum(int(count[b"inuse"]) + int(count.get(b"tw", 0)) for count in counts) <= len(self._listeners):
            return False
        connections = _rows("/proc/net/tcp")[1:] + _rows("/proc/net/tcp6")[1:]
        return any(self._listeners.isdisjoint(row[1:3]) for row in connections)


def scheduling_of(pid: int) -> tuple[int, int, set[int]]:
    return os.getpriority(os.PRIO_PROCESS, pid), os.sched_getscheduler(pid), os.sched_getaffinity(pid)


def _rows(path: str) -> list[list[bytes]]:
    try:
        with open(path, "rb") as table:
            return [line.split() for line in table]
    except FileNotFoundError:
        return []
