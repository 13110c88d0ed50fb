"""A fork server, which forks a process for each run. It never sees a job itself.

The first one has imported only the guest. Each further one is a fork of another that has then imported more.
"""

from __future__ import annotations

import fcntl
import gc
import os
import socket
import struct
import sys

from . import (
    displays,
    figures,
    fonts,
    generators,
    imports,
    installs,
    learning,
    notebook,
    opening,
    pages,
    pictures,
    preloads,
    presenting,
    program,
    proxy,
    stacks,
    user,
    variables,
)
from .constants import IS_LIVE
from .link import Message
from .program import Reporter

if IS_LIVE:
    from .live import formats

# The supervisor's requests. Each is one byte, with three descriptors.
FORK, FORK_WHILE_BUSY, BRANCH = b"f", b"w", b"b"
# A message from the fork server to the supervisor: the kind of event, a pid, an exit code and peak memory in KiB.
EVENT = struct.Struct("iiiq")
FORKED, EXITED = range(2)

# A high number, so that it does not collide with the descriptors of the files that the program opens.
_REPORT_DESCRIPTOR = 1000
_MAX_REQUEST_BYTES, _MAX_DESCRIPTORS = 16, 4

Run = tuple[Message, Reporter, preloads.LeftOut]


def serve(supervisor: socket.socket, settings: Message) -> Run:
    """Forks whenever the supervisor asks. Returns only in a forked process, once that process has received its job."""
    set_up(settings)
    state = learning.State()
    while True:
        request, descriptors = next_request(supervisor)
        if pid := os.fork():
            for descriptor in descriptors:
                os.close(descriptor)
            _wait_for(pid, None if request == BRANCH else supervisor)
            continue
        supervisor.close()
        if request != BRANCH:
            break
        # The second fork makes the new server a child of the supervisor, so that it can outlive this one.
        if os.fork():
            os._exit(0)
        supervisor = socket.socket(fileno=descriptors[0])
        learning.take_lesson(state, *descriptors[1:])
    return await_job(descriptors, settings, state, is_host_busy=request == FORK_WHILE_BUSY)


def await_job(descriptors: list[int], settings: Message, state: learning.State, is_host_busy: bool) -> Run:
    """Gets a forked process ready, and makes it the run's user once it has its job."""
    left_out = preloads.LeftOut(settings["preload"])
    reporter = _take_streams(*descriptors)
    if settings["waiter"]:
        user.become()
        os.set_inheritable(_REPORT_DESCRIPTOR, True)
        os.environ["HOTBED_JOB_DESCRIPTOR"] = str(_REPORT_DESCRIPTOR)
        program.become_command(settings["waiter"])
    generators.reseed(state.unpredictable)
    presenting.offer_to_cells()
    if IS_LIVE:
        displays.show_all_formats = formats.show
    pages.touch(state.plan, until_readable=_REPORT_DESCRIPTOR, is_host_busy=is_host_busy)

    job = reporter.next_job()
    user.become()
    if (zone := settings["timezone"]) and variables.lacks_time_zone(zone):
        sys.exit(f"The environment's image has no time zone {zone}. Install `tzdata` in it, or remove `timezone`.")
    return job, reporter, left_out


def set_up(settings: Message) -> None:
    user.leave_root()
    proxy_address = tuple(settings["listeners"][0]) if settings["has_proxy"] else None
    patching = (figures, fonts, installs, notebook, opening, pictures, presenting)
    patches = {name: patch for module in patching for name, patch in module.PATCHES.items()}
    imports.patch_on_import({**patches, **(proxy.install(proxy_address) if proxy_address else {})}.get)
    # These are set here, so that preloaded libraries see them and the supervisor does not.
    zone = settings["timezone"]
    variables.update({**settings["variables"], **({"TZ": zone} if zone else {})})
    stacks.answer_on(_REPORT_DESCRIPTOR)
    # Otherwise garbage collection in a fork would write to these objects, and the kernel would copy all their pages.
    gc.freeze()


def next_request(supervisor: socket.socket) -> tuple[bytes, list[int]]:
    """Exits if the supervisor has dropped this server."""
    try:
        request, descriptors, *_ = socket.recv_fds(supervisor, _MAX_REQUEST_BYTES, _MAX_DESCRIPTORS)
    except ConnectionError:
        os._exit(0)
    return request or os._exit(0), descriptors


def _wait_for(pid: int, supervisor: socket.socket | None) -> None:
    try:
        if supervisor:
            supervisor.send(EVENT.pack(FORKED, pid, 0, 0))
        _, status, usage = os.wait4(pid, 0)
        code = os.waitstatus_to_exitcode(status)
        if supervisor:
            supervisor.send(EVENT.pack(EXITED, pid, code if code >= 0 else 128 - code, usage.ru_maxrss))
    except ConnectionError:
        os._exit(0)


def _take_streams(stdout: int, stderr: int, control: int) -> Reporter:
    os.setsid()
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    report = fcntl.fcntl(control, fcntl.F_DUPFD_CLOEXEC, _REPORT_DESCRIPTOR)
    for descriptor in (stdout, stderr, control):
        os.close(descriptor)
    return Reporter(report)
