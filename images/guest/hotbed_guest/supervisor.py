"""Process 1 of a sandbox. It serves one job at a time and wipes everything between two."""

from __future__ import annotations

import errno
import os
import select
import signal
import socket
from typing import NoReturn

from . import files, forkserver, memory, scratch, user
from .forks import Fork, ForkServer
from .link import Link, Message
from .watch import Watch

# Preloaded libraries count towards the memory cap, so they may take only this share of it.
_PRELOAD_SHARE = 1 / 4
_MIN_MEMORY_TO_PRELOAD = 512 << 20


def start(settings: Message) -> forkserver.Run:
    """Returns only in a run's own process."""
    stream = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    # A library that prints while it is imported must not write into the stream.
    os.dup2(2, 1)
    os.umask(0o022)
    scratch.prepare(settings["storage_bytes"])

    preload = settings["preload"] if settings["memory_bytes"] >= _MIN_MEMORY_TO_PRELOAD else []
    while True:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        pid = os.fork()
        if not pid:
            ours.close()
            for descriptor in stream:
                os.close(descriptor)
            return forkserver.serve(theirs, preload)
        theirs.close()
        ready = ours.recv(forkserver.EVENT.size)
        if not preload or (ready and forkserver.EVENT.unpack(ready)[3] << 10 <= _preload_room(settings)):
            _serve(Link(*stream), ForkServer(pid, ours))
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        ours.close()
        preload = []


def _preload_room(settings: Message) -> float:
    return float(settings["memory_bytes"] * _PRELOAD_SHARE)


def _serve(link: Link, server: ForkServer) -> NoReturn:
    # Process 1 gets only the signals that it has a handler for.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    meter = memory.Meter()
    while True:
        # Only now: forking during a run, or during its reply, slows that run down.
        fork = server.request_fork()
        scratch.wipe()
        while not fork.pid:
            server.take_event()
        meter.reset()
        link.send("ready")
        link.flush()

        job = _next_job(link, server, fork)
        link.renew_credit()
        if not _lay_out(link, job):
            link.send("ended", breach="storage")
            link.send("done")
            link.flush()
            while True:
                link.receive()

        fork.start(
            {key: job.get(key) for key in ("path", "output_dir", "variables", "command", "may_return", "modules")}
        )
        link.send("started")
        ended = Watch(link, server, fork, meter, job["storage_bytes"]).until_ended()
        link.send("ended", **ended)
        strays = scratch.stray_files(os.path.dirname(job["path"]))
        link.send("done", breach=files.send_outputs(link, job, ended["breach"]), stray_files=strays)
        link.flush()

        fork.close()
        # Until then its memory, and any deleted files that it holds open, would count against the next run.
        while fork.exit_code is None:
            server.take_event()
        user.wait_until_gone(ignored=(1, server.pid))


def _next_job(link: Link, server: ForkServer, fork: Fork) -> Message:
    while fork.exit_code is None:
        if server.events.fileno() in select.select([link.reading, server.events.fileno()], [], [])[0]:
            server.take_event()
        elif isinstance(frame := link.receive(), dict) and frame["type"] == "job":
            return frame
    raise EOFError("the waiting fork has died")


def _lay_out(link: Link, job: Message) -> bool:
    """Makes the run's folders and files, and says whether they fit. Root owns all but the output folder."""
    try:
        os.makedirs(job["input_dir"])
        scratch.make_user_folder(job["output_dir"])
        contents = {path: text.encode() for path, text in job["texts"].items()}
        for path, digits in job["secret_files"].items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            contents[path] = bytes.fromhex(digits)
        for path, content in contents.items():
            with open(path, "xb") as file:
                file.write(content)
        files.receive_inputs(link, job["input_dir"], job["input_count"])
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        return False
    return True
