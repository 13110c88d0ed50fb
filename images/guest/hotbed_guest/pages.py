"""Faults in the memory pages that a job is likely to use, while its forked process is still waiting for the job.

Page faults are most of the cost of running in a fork. The kernel populates the pages through madvise, without running
any Python, so a program cannot observe a difference.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import re
import select
import sys
from collections.abc import Iterable

from .helper import Helper
from .user import libc

_POPULATE_READ, _POPULATE_WRITE = 22, 23
_BUSY_DELAY_MS = 100
_CALLS_BETWEEN_LOOKS = 32
_MAX_PAGES_PER_CALL = 64
_PRESENT, _FILE, _EXCLUSIVE = 0x80, 0x20, 0x01

# Maps the top byte of a /proc/self/pagemap entry to the madvise advice that would fault the page in the same way.
_ADVICE = bytes(
    0 if not flags & _PRESENT else _POPULATE_READ if flags & _FILE else _POPULATE_WRITE if flags & _EXCLUSIVE else 0
    for flags in range(256)
)
_RUN = re.compile(rb"([^\0])\1{0,%d}" % (_MAX_PAGES_PER_CALL - 1))

_madvise = libc.madvise
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)

_malloc, _free = libc.malloc, libc.free
_malloc.restype, _free.argtypes = ctypes.c_void_p, (ctypes.c_void_p,)
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_RESERVE_BYTES = 6 << 20

# The arguments of each madvise call: address, length and advice.
Plan = list[tuple[int, int, int]]


def learn(stages: Iterable[None]) -> Plan:
    """Runs the stages in a temporary fork, and lists the pages that they touch, in the order of the stages."""
    # If the kernel exposes no page map, the plan is empty. Forks still work, but are slower.
    return Helper(lambda: _trace(stages)).answer() or []


def touch(plan: Plan, until_readable: int, is_host_busy: bool) -> None:
    has_libraries = "numpy" in sys.modules and hasattr(libc, "mallopt")
    if has_libraries:
        # malloc would reach these thresholds on its own, after giving back and faulting in the same memory many times.
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 64 << 20)
    job = select.poll()
    job.register(until_readable, select.POLLIN)
    # Most of the plan is wasted on any one job, and on a busy host other runs would pay for that.
    if job.poll(_BUSY_DELAY_MS if is_host_busy else 0):
        return
    for start in range(0, len(plan), _CALLS_BETWEEN_LOOKS):
        if job.poll(0):
            return
        for call in plan[start : start + _CALLS_BETWEEN_LOOKS]:
            _madvise(*call)
    if has_libraries:
        _reserve_heap(job)


def _reserve_heap(job: select.poll) -> None:
    """Gives malloc free memory that is already faulted in."""
    start = _malloc(_RESERVE_BYTES) or 0
    step = _MAX_PAGES_PER_CALL * mmap.PAGESIZE
    for address in range(start - start % mmap.PAGESIZE, start + _RESERVE_BYTES - step, step):
        if job.poll(0):
            break
        _madvise(address, step, _POPULATE_WRITE)
    _free(start)


def _trace(stages: Iterable[None]) -> Plan:
    with open("/proc/self/maps") as maps:
        rows = [line.split() for line in maps]
    regions = [[int(edge, 16) // mmap.PAGESIZE for edge in row[0].split("-")] for row in rows if row[1][0] == "r"]
    pagemap = os.open("/proc/self/pagemap", os.O_RDONLY)
    snapshots = [[_advice(pagemap, *region) for region in regions] for _ in stages]

    plan = []
    earlier = [bytes(end - first) for first, end in regions]
    for snapshot in snapshots:
        for (first, _), before, after in zip(regions, earlier, snapshot):
            new = bytes(now if now != then else 0 for then, now in zip(before, after))
            for run in _RUN.finditer(new):
                plan.append(((first + run.start()) * mmap.PAGESIZE, len(run[0]) * mmap.PAGESIZE, run[0][0]))
        earlier = snapshot
    return plan


def _advice(pagemap: int, first: int, end: int) -> bytes:
    with contextlib.suppress(OSError):
        return os.pread(pagemap, (end - first) * 8, first * 8)[7::8].translate(_ADVICE)
    return b""
