"""Process 1 of a sandbox. It runs one job at a time, and wipes the sandbox between jobs, except within a session."""

from __future__ import annotations

import errno
import os
import select
import shutil
import signal
import socket
from typing import NoReturn

from . import authorities, confinement, files, forkserver, home, installs, memory, scratch, user
from .branching import Branching
from .constants import HOOK_HOME, IS_LIVE
from .forks import Fork, ForkServer
from .leftovers import Leftovers
from .link import Link, Message, Stopped
from .saving import Saves
from .session import Session
from .session_files import SessionFiles
from .tree import Tree
from .tunnels import Tunnels
from .watch import Watch
from .working_copies import WorkingCopies

if IS_LIVE:
    from .live import attendants, folders
    from .live.session import LiveSession

_CHECK_EVERY_SECONDS = 1.0
_MAX_STRAY_FILES = 5
_FOR_THE_FORK = "path variables command arguments stdin is_cell cells may_return modules keep_state".split()


def start(settings: Message) -> forkserver.Run:
    """Starts the first fork server and the supervisor's loop. Returns only in a process that was forked for a run."""
    stream = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    # Nothing that is printed may get into the stream.
    os.dup2(2, 1)
    os.umask(0o022)
    try:
        confinement.forbid_new_privileges()
        seen = confinement.prove(settings)
    except confinement.Unconfined as cause:
        _refuse(Link(*stream), cause)
    if settings["authorities"]:
        authorities.trust(settings["authorities"])
    installs.is_allowed = settings["may_install"]
    # `waiter` is a command, such as Node.js, that waits for the job in place of a forked Python process.
    if settings["waiter"] and not shutil.which(settings["waiter"][0]):
        settings["waiter"] = None

    servers: list[ForkServer] = []
    for serve in [forkserver.serve, attendants.serve] if IS_LIVE else [forkserver.serve]:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        pid = os.fork()
        if not pid:
            for end in (ours, *(server.events for server in servers)):
                end.close()
            for descriptor in stream:
                os.close(descriptor)
            return serve(theirs, settings)
        theirs.close()
        servers.append(ForkServer(pid, ours))
    if settings["home_bytes"]:
        scratch.share(HOOK_HOME)
    scratch.prepare()
    scratch.limit(settings["storage_bytes"], settings["inodes"])
    link = Link(*stream)
    link.send("confined", seen=seen)
    return _Supervisor(link, settings, *servers).serve()


def _refuse(link: Link, cause: Exception) -> NoReturn:
    link.send("unconfined", cause=str(cause))
    link.flush()
    raise SystemExit(str(cause))


def _stray_files(run_folder: str, session: Session | None) -> list[str]:
    if not session:
        return [path for path, _ in scratch.stray_files(run_folder)][:_MAX_STRAY_FILES]
    # The folders of the chat's other runs are still there, and so are the files that earlier runs were told about.
    found = scratch.stray_files(os.path.dirname(run_folder))
    return [path for path, status in found if session.is_news(path, status)][:_MAX_STRAY_FILES]


class _Supervisor:
    def __init__(
        self, link: Link, settings: Message, server: ForkServer, attendant_server: ForkServer | None = None
    ) -> None:
        self._link, self._settings, self._attendant_server = link, settings, attendant_server
        self._tunnels = Tunnels(link, settings["listeners"])
        self._meter = memory.Meter(settings)
        self._leftovers = Leftovers(settings["listeners"])
        self._tree = Tree(server, Branching(link, self._tunnels, self._meter), self._meter, settings)
        self._is_host_busy = False
        self._started_waiter: Fork | None = None
        self._has_new_caps = False

    def serve(self) -> NoReturn:
        # This removes Python's SIGINT handler. The kernel drops any signal that process 1 has no handler for.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        while True:
            self._get_ready()
            message = self._next_message(None)
            if message["type"] == "job":
                self._serve_job(message)
            elif message["type"] == "learn":
                self._tree.learn(message["imports"])
            elif message["type"] == "warm_up":
                self._is_host_busy = message["is_host_busy"]
                self._tree.warm_up(message["popular"], self._is_host_busy)
            elif message["type"] == "caps":
                self._settings.update(message)
                self._has_new_caps = True
                scratch.limit(message["storage_bytes"], message["inodes"])
                self._tree.fit_memory()

    def _get_ready(self) -> None:
        # Forks are requested only now, because forking during a run or during its reply would slow that run down.
        self._tree.request_forks(self._is_host_busy)
        scratch.wipe()
        self._tunnels.close_all()
        user.reap_orphans()
        forks = self._tree.await_forks()
        others = self._attendant_server.processes() if self._attendant_server else []
        self._leftovers.check(self._tree.processes() + others)
        if self._settings["waiter"] and forks[0] is not self._started_waiter:
            self._started_waiter = forks[0]
            forks[0].control.recv(1)
        self._link.send("ready", memory_bytes=self._meter.used_bytes(), **self._tree.describe())
        self._link.flush()

    def _next_message(self, session: Session | None) -> Message:
        while True:
            servers = [server.events.fileno() for server in self._tree.servers()]
            ready = select.select([self._link.reading, *servers], [], [], _CHECK_EVERY_SECONDS if session else None)[0]
            if any(events in ready for events in servers):
                raise EOFError("a fork server or a waiting fork has died")
            if session and not ready:
                session.check_paused()
            # A stop can cross the end of what it was meant for.
            elif isinstance(frame := self._link.receive(), dict) and frame["type"] != "stop":
                return frame

    def _serve_job(self, job: Message) -> None:
        """Runs a job, or all the jobs of a session."""
        if self._has_new_caps:
            confinement.prove_limits(self._settings)
            self._has_new_caps = False
        self._is_host_busy = job["is_host_busy"]
        fork = self._tree.fork_for(job["imports"])
        self._meter.reset()
        if job["keep_state"]:
            self._serve_session(job, fork)
        else:
            installs.make_environment()
            self._run(job, fork, None, WorkingCopies())
        fork.server.end_fork()
        user.wait_until_gone(self._tree.processes())

    def _serve_session(self, request: Message, fork: Fork) -> None:
        session = Session(fork.pid, self._tree.processes)
        copies = WorkingCopies()
        saved_files = SessionFiles(session, copies)
        saves = Saves(self._link, self._tunnels, self._meter, fork.server, session, saved_files)
        live = None
        if self._attendant_server:
            setup = self._for_the_fork(request, copies)
            live = LiveSession(
                self._link, self._tunnels, self._meter, self._attendant_server, fork.server, session, setup
            )
        if request["restores"]:
            self._restore(request, saved_files, saves, copies)
            request = self._next_message(session)
        else:
            installs.make_environment()
        while request["type"] != "end_session":
            if request["type"] == "save":
                saves.save(request)
            elif live and request["type"] == "live":
                live.serve(self._settings["storage_bytes"])
            elif self._run(request, fork, session, copies):
                self._tree.shed(kept=fork.server)
            else:
                return
            request = self._next_message(session)
        if live:
            live.end()
        fork.server.await_fork().kill_everything()

    def _restore(self, job: Message, saved_files: SessionFiles, saves: Saves, copies: WorkingCopies) -> None:
        """The job only sets the process up. It runs no code, and has no inputs."""
        self._link.renew_credit()
        request = self._link.receive_message()
        try:
            saved_files.restore(self._link, request["entries"])
            installs.make_environment()
            does_fit = files.lay_out(self._link, job, copies)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            does_fit = False
        if not does_fit:
            self._link.send("restored", failure="its files do not fit the storage cap")
        if not does_fit or not saves.restore_variables(request, self._for_the_fork(job, copies)):
            self._give_up()

    def _give_up(self) -> NoReturn:
        """Discards the remaining input until the service closes the stream."""
        self._link.flush()
        while True:
            self._link.receive()

    def _for_the_fork(self, job: Message, copies: WorkingCopies) -> Message:
        folder = os.path.dirname(job["path"])
        if IS_LIVE:
            job["variables"].update(folders.variables())
        return {
            **{key: job[key] for key in _FOR_THE_FORK},
            "source": job["texts"][job["path"]],
            "module_sources": [job["texts"][f"{folder}/{name}.py"] for name in job["modules"]],
            "needs_help_with_inputs": copies.needs_help,
            "memory_bytes": self._settings["memory_bytes"],
        }

    def _run(self, job: Message, fork: Fork, session: Session | None, copies: WorkingCopies) -> bool:
        """Runs one job, and returns whether the fork stays alive for the session's next job."""
        link = self._link
        link.renew_credit()
        try:
            does_fit = files.lay_out(link, job, copies)
        except Stopped:
            # The caller has left before the inputs were in. Only a session that has begun is told.
            link.send("ended", is_kept=True, lacks_inputs=True)
            link.send("done")
            link.flush()
            return True
        if not does_fit:
            link.send("ended", breach="home" if job["home"] else "storage")
            link.send("done")
            self._give_up()

        if session:
            session.resume()
        folder = os.path.dirname(job["path"])
        files_before = scratch.count_files()
        fork.start(self._for_the_fork(job, copies))
        link.send("started")
        watch = Watch(link, self._tree, fork, self._meter, self._tunnels, job["storage_bytes"])
        ended = watch.until_ended(session, is_shell=job["path"].endswith(".sh") and not job["home"])
        if job["home"] and ended["exit_code"] is not None and not ended["breach"] and home.is_full():
            ended["breach"] = "home"
        link.send("ended", **ended)

        has_ended_itself = ended["exit_code"] is not None and not ended["breach"]
        home_patch = home.pack(job) if job["home"] and job["home"]["is_kept"] and has_ended_itself else None
        has_made_no_file = files_before and scratch.count_files() == files_before
        strays = [] if job["home"] or has_made_no_file else _stray_files(folder, session)
        link.send(
            "done",
            breach=files.send_outputs(link, job, ended["breach"], session, copies),
            stray_files=strays,
            is_slow_to_wipe=not ended["is_kept"] and scratch.is_slow_to_wipe(),
            libraries=self._tree.libraries_of(fork.server, job["imports"]),
            home_patch=home_patch,
            homes=home.cached_versions(),
        )
        link.flush()
        return bool(ended["is_kept"])
