"""The fork server, which preloads libraries and forks a process for each run. It never sees a job itself."""

from __future__ import annotations

import fcntl
import gc
import os
import resource
import socket
import struct
import sys
from typing import Any

from . import (
    figures,
    fonts,
    generators,
    imports,
    installs,
    notebook,
    opening,
    pages,
    pictures,
    preloads,
    presenting,
    program,
    proxy,
    rehearsal,
    stacks,
    user,
    variables,
)
from .link import Message
from .program import Reporter

# A message from the fork server to the supervisor: the kind of event, a pid, an exit code and peak memory in KiB.
EVENT = struct.Struct("iiiq")
READY, FORKED, EXITED = range(3)

# A high number, so that it does not collide with the descriptors of the files that the program opens.
_REPORT_DESCRIPTOR = 1000

Run = tuple[Message, Reporter, frozenset[str], preloads.LeftOut]


def serve(supervisor: socket.socket, preload: list[str], settings: Message) -> Run:
    """Forks whenever the supervisor asks. Returns only in a forked process, once that process has received its job."""
    proxy_address = tuple(settings["listeners"][0]) if settings["has_proxy"] else None
    pictures.sandbox_memory_bytes = settings["memory_bytes"]
    patching = (figures, fonts, installs, notebook, opening, pictures, presenting)
    patches = {name: patch for module in patching for name, patch in module.PATCHES.items()}
    imports.patch_on_import({**patches, **(proxy.install(proxy_address) if proxy_address else {})}.get)
    # These are set here, so that preloaded libraries see them and the supervisor does not.
    zone = settings["timezone"]
    variables.update({**settings["variables"], **({"TZ": zone} if zone else {})})
    lacks_zone = zone and variables.lacks_time_zone(zone)
    plan, unpredictable = _warm_up(preload)
    presenting.offer_to_cells()
    stacks.answer_on(_REPORT_DESCRIPTOR)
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
    job, reporter = _await_job(plan, unpredictable, settings["waiter"], *descriptors)
    if lacks_zone:
        sys.exit(f"The environment's image has no time zone {zone}. Install `tzdata` in it, or remove `timezone`.")
    return job, reporter, preloaded, preloads.LeftOut([] if preload else settings["preload"])


def _warm_up(preload: list[str]) -> tuple[pages.Plan, list[Any]]:
    """Preloads and warms up. Returns the pages that each fork should fault in, and the generators it must reseed."""
    with generators.find_unpredictable(lambda: preloads.import_all(preload)) as unpredictable:
        preloads.import_all(preload)
        for _ in rehearsal.rehearse():
            pass
    # Otherwise garbage collection in a fork would write to these objects, and the kernel would copy all their pages.
    gc.freeze()
    return pages.learn(rehearsal.rehearse()), unpredictable


def _await_job(
    plan: pages.Plan, unpredictable: list[Any], waiter: list[str] | None, stdout: int, stderr: int, control: int
) -> tuple[Message, Reporter]:
    os.setsid()
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    report = fcntl.fcntl(control, fcntl.F_DUPFD_CLOEXEC, _REPORT_DESCRIPTOR)
    for descriptor in (stdout, stderr, control):
        os.close(descriptor)
    # This fork is created only after the previous run's processes are gone, so no other process has the same user.
    user.become()
    if waiter:
        os.set_inheritable(report, True)
        os.environ["HOTBED_JOB_DESCRIPTOR"] = str(_REPORT_DESCRIPTOR)
        program.become_command(waiter)
    generators.reseed(unpredictable)

    pages.touch(plan, has_libraries="numpy" in sys.modules, until_readable=report)
    reporter = Reporter(report)
    return reporter.next_job(), reporter
