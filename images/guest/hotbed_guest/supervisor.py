"""Process 1 of a sandbox. It runs one job at a time, and wipes the sandbox between jobs, except within a session."""

from __future__ import annotations

import os
import select
import shutil
import signal
import socket
from typing import NoReturn

from . import authorities, files, forkserver, home, installs, memory, scratch, user
from .constants import HOOK_HOME
from .forks import Fork, ForkServer
from .leftovers import Leftovers
from .link import Link, Message
from .session import Session
from .tunnels import Tunnels
from .watch import Watch
from .working_copies import WorkingCopies

# Preloaded libraries count towards the memory limit, so they may use only this fraction of it.
_PRELOAD_SHARE = 1 / 4
_MIN_MEMORY_TO_PRELOAD = 512 << 20
_CHECK_EVERY_SECONDS = 1.0
_MAX_STRAY_FILES = 5
_FOR_THE_FORK = "path variables command arguments stdin is_cell cells may_return modules keep_state".split()


def start(settings: Message) -> forkserver.Run:
    """Starts the fork server and the supervisor's loop. Returns only in a process that was forked for a run."""
    stream = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    # A library that prints while it is imported must not write into the stream.
    os.dup2(2, 1)
    os.umask(0o022)
    if settings["authorities"]:
        authorities.trust(settings["authorities"])
    installs.is_allowed = settings["may_install"]
    scratch.prepare(settings["storage_bytes"], settings["inodes"])

    if settings["home_bytes"]:
        scratch.share(HOOK_HOME)
    # `waiter` is a command, such as Node.js, that waits for the job in place of a forked Python process.
    if settings["waiter"] and not shutil.which(settings["waiter"][0]):
        settings["waiter"] = None
    may_preload = settings["may_preload"] and settings["memory_bytes"] >= _MIN_MEMORY_TO_PRELOAD
    preload = settings["preload"] if may_preload and not settings["waiter"] else []
    # If the preloaded modules crash the fork server or use too much memory, it is started once more without them.
    while True:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        pid = os.fork()
        if not pid:
            ours.close()
            for descriptor in stream:
                os.close(descriptor)
            return forkserver.serve(theirs, preload, settings)
        theirs.close()
        ready = ours.recv(forkserver.EVENT.size)
        if not preload or (ready and _preloads_fit(ready, settings)):
            _Supervisor(Link(*stream), ForkServer(pid, ours), settings).serve()
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        ours.close()
        preload = []


def _preloads_fit(ready_event: bytes, settings: Message) -> bool:
    *_, peak_kib = forkserver.EVENT.unpack(ready_event)
    return bool(peak_kib * 1024 <= settings["memory_bytes"] * _PRELOAD_SHARE)


def _stray_files(run_folder: str, session: Session | None) -> list[str]:
    if not session:
        return [path for path, _ in scratch.stray_files(run_folder)][:_MAX_STRAY_FILES]
    # The folders of the chat's other runs are still there, and so are the files that earlier runs were told about.
    found = scratch.stray_files(os.path.dirname(run_folder))
    return [path for path, status in found if session.is_news(path, status)][:_MAX_STRAY_FILES]


class _Supervisor:
    def __init__(self, link: Link, server: ForkServer, settings: Message) -> None:
        self._link, self._server = link, server
        self._tunnels = Tunnels(link, settings["listeners"])
        self._meter = memory.Meter(settings)
        self._leftovers = Leftovers(settings["listeners"])
        self._has_waiter = bool(settings["waiter"])

    def serve(self) -> NoReturn:
        # This removes Python's SIGINT handler. The kernel drops any signal that process 1 has no handler for.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        own_processes = (1, self._server.pid)
        while True:
            # The fork is requested only now, because forking during a run or during its reply would slow that run down.
            fork = self._server.request_fork()
            scratch.wipe()
            if installs.is_allowed:
                installs.make_environment()
            self._tunnels.close_all()
            self._leftovers.check()
            while not fork.pid:
                self._server.take_event()
            if self._has_waiter:
                fork.control.recv(1)
            self._meter.reset()
            self._link.send("ready")
            self._link.flush()

            job = self._next_job(fork, None)
            session = Session(own_processes) if job["keep_state"] else None
            copies = WorkingCopies()
            while self._run(job, fork, session, copies):
                job = self._next_job(fork, session)

            fork.close()
            # Wait for the fork to exit, or its memory and its open deleted files would count against the next run.
            while fork.exit_code is None:
                self._server.take_event()
            user.wait_until_gone(ignored=own_processes)

    def _next_job(self, fork: Fork, session: Session | None) -> Message:
        events = self._server.events.fileno()
        while fork.exit_code is None:
            ready = select.select([self._link.reading, events], [], [], _CHECK_EVERY_SECONDS if session else None)[0]
            if events in ready:
                self._server.take_event()
            elif session and not ready:
                session.check_paused()
            elif isinstance(frame := self._link.receive(), dict) and frame["type"] == "job":
                return frame
        raise EOFError("the waiting fork has died")

    def _run(self, job: Message, fork: Fork, session: Session | None, copies: WorkingCopies) -> bool:
        """Runs one job, and returns whether the fork stays alive for the session's next job."""
        link = self._link
        link.renew_credit()
        if not files.lay_out(link, job, copies):
            link.send("ended", breach="home" if job["home"] else "storage")
            link.send("done")
            link.flush()
            # Discard the remaining input until the service closes the stream.
            while True:
                link.receive()

        if session:
            session.resume()
        folder = os.path.dirname(job["path"])
        module_sources = [job["texts"][f"{folder}/{name}.py"] for name in job["modules"]]
        fields = {key: job[key] for key in _FOR_THE_FORK}
        fields.update(source=job["texts"][job["path"]], module_sources=module_sources)
        files_before = scratch.count_files()
        fork.start({**fields, "needs_help_with_inputs": copies.needs_help})
        link.send("started")
        ended = Watch(link, self._server, fork, self._meter, self._tunnels, job["storage_bytes"]).until_ended(session)
        if job["home"] and ended["exit_code"] is not None and not ended["breach"] and not home.pack(job):
            ended["breach"] = "home"
        link.send("ended", **ended)
        has_made_no_file = files_before and scratch.count_files() == files_before
        strays = [] if job["home"] or has_made_no_file else _stray_files(folder, session)
        breach = files.send_outputs(link, job, ended["breach"], session, copies)
        link.send("done", breach=breach, stray_files=strays, is_slow_to_wipe=not session and scratch.is_slow_to_wipe())
        link.flush()
        return bool(ended["is_kept"])
