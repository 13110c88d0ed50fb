"""What a session's own process does between its steps."""

from __future__ import annotations

import os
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

    def restore(self, request: Message, namespace: dict[str, object]) -> None:
        saver.restore(request, self._snapshots, namespace)

    def move_on(self, previous: Message, namespace: dict[str, object]) -> Message:
        """Waits for the next step, and switches the process to that step's script, folders and streams."""
        job = self._next_request()
        if "save" in job:
            while "save" in job:
                saver.save(job["save"], self._snapshots, namespace)
                job = self._next_request()
            saver.end_save()

        self._streams.renew_outputs()
        self._streams.renew_stdin(job["stdin"], previous["stdin"])
        variables.update(job["variables"])
        if not _is_working_folder(job["variables"]["PWD"]):
            os.chdir(job["variables"]["PWD"])
        namespace["__file__"] = job["path"]
        sys.argv[:] = [job["path"]]
        old, new = (os.path.dirname(either["path"]) for either in (previous, job))
        sys.path[:] = [new if folder == old else folder for folder in sys.path]
        return job


def _is_working_folder(path: str) -> bool:
    """Checking is cheaper than chdir, because some storage drivers resolve paths in a separate process."""
    try:
        return os.getcwd() == path
    except FileNotFoundError:
        return False
