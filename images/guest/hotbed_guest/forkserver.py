"""The process that holds the preloaded libraries and forks each run. It never sees a job."""

from __future__ import annotations

import fcntl
import gc
import importlib
import os
import resource
import socket
import struct
import sys
import traceback

from . import figures, imports, pages, program, proxy, rehearsal, user
from .link import Message
from .program import Reporter

# What the fork server tells the supervisor: an event, a process, its exit code and its peak memory in KiB.
EVENT = struct.Struct("iiiq")
READY, FORKED, EXITED = range(3)

# Far from the numbers that a program's own files get. images/hooks/start.cjs has the same.
_REPORT_DESCRIPTOR = 1000

Run = tuple[Message, Reporter, frozenset[str]]


def serve(supervisor: socket.socket, preload: list[str], settings: Message) -> Run:
    """Returns only in a fork, once that has its job."""
    proxy_address = tuple(settings["listeners"][0]) if settings["has_proxy"] else None
    imports.patch_on_import({**figures.PATCHES, **(proxy.install(proxy_address) if proxy_address else {})})
    plan = _warm_up(preload)
    preloaded = frozenset(sys.modules)
    supervisor.send(EVENT.pack(READY, 0, 0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))

    while True:
        descriptors = socket.recv_fds(supervisor, 1, 3)[1]
        pid = os.fork()
        if not pid:
            break
        for descriptor in descriptors:
            os.close(descriptor)
        supervisor.send(EVENT.pack(FORKED, pid, 0, 0))
        _, status, usage = os.wait4(pid, 0)
        code = os.waitstatus_to_exitcode(status)
        supervisor.send(EVENT.pack(EXITED, pid, code if code >= 0 else 128 - code, usage.ru_maxrss))

    supervisor.close()
    return (*_await_job(plan, settings["waiter"], *descriptors), preloaded)


def _warm_up(preload: list[str]) -> pages.Plan:
    for name in preload:
        try:
            importlib.import_module(name)
        except Exception:
            # A run that imports it then meets the same error itself.
            traceback.print_exc()
    for _ in rehearsal.rehearse():
        pass
    # Otherwise each collection in a fork would write to, and so copy, every page of these objects.
    gc.freeze()
    return pages.learn(rehearsal.rehearse())


def _await_job(
    plan: pages.Plan, waiter: list[str] | None, stdout: int, stderr: int, control: int
) -> tuple[Message, Reporter]:
    os.setsid()
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    report = fcntl.fcntl(control, fcntl.F_DUPFD_CLOEXEC, _REPORT_DESCRIPTOR)
    for descriptor in (stdout, stderr, control):
        os.close(descriptor)
    # It is made only once the last run's processes are gone, so none shares its user.
    user.become()
    if waiter:
        os.set_inheritable(report, True)
        program.become_command(waiter)
    # `random` reseeds itself after a fork; NumPy does not.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()

    pages.touch(plan, has_libraries="numpy" in sys.modules, until_readable=report)
    reporter = Reporter(report)
    return reporter.next_job(), reporter
