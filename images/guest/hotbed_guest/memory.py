"""What the container's cgroup, v1 or v2, says of its memory and processes."""

from __future__ import annotations

import functools
import os

_V1 = "/sys/fs/cgroup/memory"
_V2 = "/sys/fs/cgroup"


class Meter:
    def __init__(self, most_processes: int) -> None:
        self._most_processes = most_processes
        self._is_v2 = bool(_read(f"{_V2}/memory.events"))
        self.reset()

    def reset(self) -> None:
        self._kills_before = self._kills()
        self._limit_hits_before = self._limit_hits()

    def killer(self) -> str | None:
        """Names what has killed a process since the reset, if anything has: the cap, or a host that ran out."""
        if self._kills() == self._kills_before:
            return None
        return "memory" if self._limit_hits() > self._limit_hits_before else "host_memory"

    def has_too_many_processes(self) -> bool:
        """A pod's spec cannot have the kernel refuse them."""
        count = _read(f"{_V2}/pids.current" if self._is_v2 else "/sys/fs/cgroup/pids/pids.current")
        return int(count or 0) > self._most_processes

    def used_bytes(self) -> int:
        """Leaves out the page cache, which the kernel gives back on demand."""
        stat = _counters(f"{_V2 if self._is_v2 else _V1}/memory.stat")
        return stat.get("anon" if self._is_v2 else "rss", 0) + stat.get("shmem", 0)

    def _kills(self) -> int:
        return _counters(f"{_V2}/memory.events" if self._is_v2 else f"{_V1}/memory.oom_control").get("oom_kill", 0)

    def _limit_hits(self) -> int:
        if self._is_v2:
            return _counters(f"{_V2}/memory.events").get("oom", 0)
        return sum(int(_read(f"{_V1}/{name}.failcnt") or 0) for name in ("memory", "memory.memsw"))


def _counters(path: str) -> dict[str, int]:
    words = _read(path).split()
    return {name: int(count) for name, count in zip(words[::2], words[1::2])}


def _read(path: str) -> str:
    """gVisor shows no cgroup. There the whole sandbox dies at the cap, and the engine says why."""
    try:
        return os.pread(_descriptor(path), 16384, 0).decode()
    except OSError:
        return ""


@functools.cache
def _descriptor(path: str) -> int:
    return os.open(path, os.O_RDONLY)
