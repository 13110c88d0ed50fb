"""Reads the files of the sandbox's own cgroup, in version 1 or 2. gVisor shows none of them."""

from __future__ import annotations

import functools
import os

_ROOT = "/sys/fs/cgroup"
# Version 1 shows no limit as nearly the largest number.
_NO_LIMIT = 1 << 62


def read(name: str, name_in_v1: str) -> str:
    """Keeps the file open for the next reading. Returns an empty string if there is no such file."""
    try:
        return os.pread(_descriptor(_path(name, name_in_v1)), 16384, 0).decode()
    except OSError:
        return ""


def counters(name: str, name_in_v1: str) -> dict[str, int]:
    words = read(name, name_in_v1).split()
    return {name: int(count) for name, count in zip(words[::2], words[1::2])}


@functools.cache
def is_v2() -> bool:
    return os.path.exists(f"{_ROOT}/cgroup.controllers")


def memory_limit() -> int | None:
    return _limit(_read_setting("memory.max", "memory.limit_in_bytes"))


def may_swap() -> bool:
    """False too if the kernel does not account for swap. In version 1, the limit is on memory and swap together."""
    text = _read_setting("memory.swap.max", "memory.memsw.limit_in_bytes")
    is_limited = _limit(text) == (0 if is_v2() else memory_limit())
    return bool(text) and not is_limited and _host_has_swap()


def core_limit() -> float | None:
    quota = _limit(_read_setting("cpu.max", "cpu.cfs_quota_us"))
    return None if quota is None else quota / int(_read_setting("cpu.max", "cpu.cfs_period_us").split()[-1])


def process_limit() -> int | None:
    return _limit(_read_setting("pids.max", "pids.max"))


def _path(name: str, name_in_v1: str) -> str:
    return f"{_ROOT}/{name}" if is_v2() else f"{_ROOT}/{name_in_v1.partition('.')[0]}/{name_in_v1}"


def _read_setting(name: str, name_in_v1: str) -> str:
    """Settings are read before the first fork, so a file that stayed open would be open in every run."""
    try:
        with open(_path(name, name_in_v1)) as file:
            return file.read()
    except OSError:
        return ""


def _host_has_swap() -> bool:
    with open("/proc/meminfo") as table:
        return any(line.startswith("SwapTotal:") and int(line.split()[1]) for line in table)


def _limit(text: str) -> int | None:
    first = text.partition(" ")[0].strip()
    return int(first) if first.isdigit() and int(first) < _NO_LIMIT else None


@functools.cache
def _descriptor(path: str) -> int:
    return os.open(path, os.O_RDONLY)
