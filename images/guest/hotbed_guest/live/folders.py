"""The folders that a live session has in addition to a run's."""

from __future__ import annotations

import contextlib
import functools
import os

from .. import scratch
from ..constants import RUN_HOME

# In the images that hotbed builds, /home/user is a link to the run's home folder, and /workspace to this.
_WORKSPACE = f"{scratch.ROOT}/.workspace"
SCRIPTS = f"{scratch.ROOT}/.scripts"


@functools.cache
def home() -> str:
    return "/home/user" if os.path.realpath("/home/user") == RUN_HOME else RUN_HOME


def variables() -> dict[str, str]:
    return {"HOME": home(), "PWD": home()}


def is_link_to_scratch(path: str) -> bool:
    return path in ("/home/user", "/workspace")


def make_workspace() -> None:
    with contextlib.suppress(OSError):
        scratch.make_user_folder(_WORKSPACE)


def resolve(path: str) -> str:
    """A relative path starts in the home folder, and so does one with `~`. Links are left as they are."""
    if path == "~" or path.startswith("~/"):
        path = f".{path[1:]}"
    return os.path.normpath(os.path.join(home(), path))


def check_enterable(path: str) -> str:
    """Returns the resolved path."""
    os.stat(f"{resolve(path)}/.")
    return resolve(path)


def write_script(name: str, text: str) -> str:
    os.makedirs(SCRIPTS, exist_ok=True)
    with open(f"{SCRIPTS}/{name}", "wb") as file:
        file.write(text.encode())
    return f"{SCRIPTS}/{name}"
