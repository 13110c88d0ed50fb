"""Measures the sandbox's memory use, process count and CPU time."""

from __future__ import annotations

from . import cgroup
from .link import Message

_REST_OF_PARENT_BYTES = 16 << 20
_MARGIN_BYTES = 128 << 20


class Meter:
    def __init__(self, settings: Message) -> None:
        self._settings = settings
        self.reset()

    def reset(self) -> None:
        self._kills_before = self._kills()
        self._limit_hits_before = self._limit_hits()

    def killer(self) -> str | None:
        """Returns the cause of any OOM kill since the last reset: the sandbox's limit, or a host out of memory."""
        if self._kills() == self._kills_before:
            return None
        is_at_cap = self._limit_hits() > self._limit_hits_before or self._has_reached_limit_of_parent()
        return "memory" if is_at_cap else "host_memory"

    def _has_reached_limit_of_parent(self) -> bool:
        """Estimates from peak usage whether the parent cgroup, which is not visible from here, reached its limit.

        In a pod and on Podman, that cgroup has the same limit but holds a little more, so it reaches the limit first.
        """
        peak = cgroup.read("memory.peak", "memory.max_usage_in_bytes")
        is_near = not peak or int(peak) + _REST_OF_PARENT_BYTES > self._settings["memory_bytes"]
        return bool(self._settings["confinement"]["has_limited_parent"] and is_near)

    def has_too_many_processes(self) -> bool:
        """The guest checks this limit itself, because a pod's spec cannot limit the number of processes."""
        return int(cgroup.read("pids.current", "pids.current") or 0) > int(self._settings["processes"])

    def used_bytes(self) -> int:
        """Returns the memory in use, without the page cache, which the kernel can reclaim."""
        stat = cgroup.counters("memory.stat", "memory.stat")
        return stat.get("anon" if cgroup.is_v2() else "rss", 0) + stat.get("shmem", 0)

    def is_half_full(self) -> bool:
        return bool(self.used_bytes() > self._settings["memory_bytes"] / 2)

    def nearly_full_bytes(self) -> int:
        """A use of memory that is still safely below the limit, but above the present one."""
        limit = self._settings["memory_bytes"]
        return int(limit - min((limit - self.used_bytes()) // 4, _MARGIN_BYTES))

    def processor_seconds(self) -> float | None:
        # Version 2 begins with `usage_usec` and its count. Version 1 has only a count of nanoseconds.
        if not (words := cgroup.read("cpu.stat", "cpuacct.usage").split()):
            return None
        return int(words[1]) / 1e6 if cgroup.is_v2() else int(words[0]) / 1e9

    def _kills(self) -> int:
        return cgroup.counters("memory.events", "memory.oom_control").get("oom_kill", 0)

    def _limit_hits(self) -> int:
        if cgroup.is_v2():
            return cgroup.counters("memory.events", "").get("oom", 0)
        return sum(int(cgroup.read("", f"{name}.failcnt") or 0) for name in ("memory", "memory.memsw"))
