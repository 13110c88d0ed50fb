"""Reads the sandbox's memory use, process count and CPU time from its cgroup (v1 or v2)."""

from __future__ import annotations

import functools
import os

from .link import Message

_REST_OF_POD_BYTES = 16 << 20
_LARGEST_PAGE_BYTES = 64 << 10
_MARGIN_BYTES = 128 << 20
_V1 = "/sys/fs/cgroup/memory"
_V2 = "/sys/fs/cgroup"


class Meter:
    def __init__(self, settings: Message) -> None:
        self._settings = settings
        self._is_v2 = bool(_read(f"{_V2}/memory.events"))
        self.reset()

    def reset(self) -> None:
        self._kills_before = self._kills()
        self._limit_hits_before = self._limit_hits()

    def killer(self) -> str | None:
        """Returns the cause of any OOM kill since the last reset: the sandbox's limit, or a host out of memory."""
        if self._kills() == self._kills_before:
            return None
        is_at_cap = self._limit_hits() > self._limit_hits_before or self._has_reached_limit_of_pod()
        return "memory" if is_at_cap else "host_memory"

    def _has_reached_limit_of_pod(self) -> bool:
        """Estimates from peak usage whether the pod's cgroup, which is not visible from here, reached its limit.

        That cgroup has the same limit as the container's but holds a little more, so it reaches the limit first.
        """
        peak = _read(f"{_V2}/memory.peak" if self._is_v2 else f"{_V1}/memory.max_usage_in_bytes")
        is_near = not peak or int(peak) + _REST_OF_POD_BYTES > self._settings["memory_bytes"]
        return bool(self._settings["is_pod"] and is_near)

    def has_too_many_processes(self) -> bool:
        """The guest checks this limit itself, because a pod's spec cannot limit the number of processes."""
        count = _read(f"{_V2}/pids.current" if self._is_v2 else "/sys/fs/cgroup/pids/pids.current")
        return int(count or 0) > int(self._settings["processes"])

    def used_bytes(self) -> int:
        """Returns the memory in use, without the page cache, which the kernel can reclaim."""
        stat = _counters(f"{_V2 if self._is_v2 else _V1}/memory.stat")
        return stat.get("anon" if self._is_v2 else "rss", 0) + stat.get("shmem", 0)

    def is_half_full(self) -> bool:
        return bool(self.used_bytes() > self._settings["memory_bytes"] / 2)

    def nearly_full_bytes(self) -> int:
        """A use of memory that is still safely below the limit, but above the present one."""
        limit = self._settings["memory_bytes"]
        return int(limit - min((limit - self.used_bytes()) // 4, _MARGIN_BYTES))

    def check_limit(self) -> None:
        """An engine may accept a new limit and not apply it."""
        limit = _read(f"{_V2}/memory.max" if self._is_v2 else f"{_V1}/memory.limit_in_bytes").strip()
        if not limit.isdigit() or abs(int(limit) - self._settings["memory_bytes"]) >= _LARGEST_PAGE_BYTES:
            raise RuntimeError(f"the engine left the memory limit at {limit}")

    def processor_seconds(self) -> float | None:
        if self._is_v2:
            microseconds = _counters(f"{_V2}/cpu.stat").get("usage_usec")
            return None if microseconds is None else microseconds / 1e6
        nanoseconds = _read("/sys/fs/cgroup/cpuacct/cpuacct.usage")
        return int(nanoseconds) / 1e9 if nanoseconds else None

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
    """Returns an empty string if the file cannot be read, as under gVisor, which exposes no cgroup.

    Under gVisor, the whole sandbox dies at the memory limit, and the engine reports the cause.
    """
    try:
        return os.pread(_descriptor(path), 16384, 0).decode()
    except OSError:
        return ""


@functools.cache
def _descriptor(path: str) -> int:
    return os.open(path, os.O_RDONLY)
