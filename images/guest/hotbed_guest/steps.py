"""What a session's own process does between its steps."""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Callable

from . import saver, streams, variables
from .interrupts import Interruptible
from .link import Message
from .snapshot import Snapshots


class Steps:
    def __init__(self, first_job: Message, next_request: Callable[[], Message]) -> None:
        self._next_request = next_request
        self._streams, self._snapshots = streams.Streams(), Snapshots(first_job["variables"])
        self.interruptible = Interruptible()
        # What a live session's last cell has replaced with its own variables.
        self._replaced_variables: dict[str, str | None] = {}

    def restore(self, request: Message, namespace: dict[str, object]) -> None:
        saver.restore(request, self._snapshots, namespace)

    def run_command(self, command: list[str]) -> int:
        """Runs a step that is not Python in a process of its own, and returns its exit code."""
        process = None
        with contextlib.suppress(KeyboardInterrupt), self.interruptible:
            try:
                process = importlib.import_module("subprocess").Popen(command)
            except FileNotFoundError:
                print(f"The environment has no `{command[0]}`.", file=sys.stderr)
                return 127
        # The supervisor interrupts that process too, and kills it if need be.
        code: int = process.wait() if process else -signal.SIGINT
        streams.await_last_words()
        return code if code >= 0 else 128 - code

    def move_on(self, previous: Message, namespace: dict[str, object]) -> Message:
        """Waits for the next step, and switches the process to that step's script, folders and streams."""
        variables.put_back(self._replaced_variables)
        job = self._next_request()
        if "save" in job:
            while "save" in job:
                saver.save(job["save"], self._snapshots, namespace)
                job = self._next_request()
            saver.end_save()

        self._streams.renew_outputs()
        self._streams.renew_stdin(job["stdin"], previous["stdin"])
        if "folder" in job:
            return self._begin_live_cell(job)
        variables.update(job["variables"])
        if not _is_working_folder(job["variables"]["PWD"]):
            os.chdir(job["variables"]["PWD"])
        namespace["__file__"] = job["path"]
        sys.argv[:] = [job["path"]]
        old, new = (os.path.dirname(either["path"]) for either in (previous, job))
        sys.path[:] = [new if folder == old else folder for folder in sys.path]
        return job

    def _begin_live_cell(self, job: Message) -> Message:
        """As in a notebook, the working folder stays where the last cell left it. The variables are for this cell."""
        self._replaced_variables = {name: os.environ.get(name) for name in job["variables"]}
        variables.update(job["variables"])
        if job["folder"]:
            os.chdir(job["folder"])
            os.environ["PWD"] = job["folder"]
        return job


def _is_working_folder(path: str) -> bool:
    """Checking is cheaper than chdir, because some storage drivers resolve paths in a separate process."""
    try:
        return os.getcwd() == path
    except FileNotFoundError:
        return False
