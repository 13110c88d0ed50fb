"""A hook's home folder, which arrives as an archive and leaves as one."""

from __future__ import annotations

import contextlib
import errno
import filecmp
import os
import tarfile

from . import user
from .constants import HOME_ARCHIVE, HOOK_HOME
from .link import Message


def unpack(job: Message) -> None:
    """As the user, since the hook chose the archive's links."""
    with user.acting():
        with (
            contextlib.suppress(FileNotFoundError),
            tarfile.open(f"{job['input_dir']}/{HOME_ARCHIVE}", "r:") as archive,
        ):
            archive.extraction_filter = lambda member, _: member
            archive.extractall(HOOK_HOME)
        for name, text in [*dict.fromkeys(job["home"]["folders"]).items(), *job["home"]["files"].items()]:
            try:
                _seed(f"{HOOK_HOME}/{name}", text)
            except OSError as error:
                # Otherwise the hook has put something of its own in the way.
                if error.errno == errno.ENOSPC:
                    raise


def _seed(path: str, text: str | None) -> None:
    os.makedirs(path if text is None else os.path.dirname(path), exist_ok=True)
    if text is not None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        with open(path, "xb") as file:
            file.write(text.encode())
        os.chmod(path, 0o755 if text.startswith("#!") else 0o644)


def pack(job: Message) -> bool:
    """Leaves the archive as the one output, unless nothing has changed. False for a home that is full."""
    space = os.statvfs(HOOK_HOME)
    # A sparse file takes no room here, and all of its length in an archive.
    sizes = (os.lstat(f"{folder}/{name}").st_size for folder, _, names in os.walk(HOOK_HOME) for name in names)
    if not space.f_bavail or (space.f_files and not space.f_favail) or sum(sizes) > space.f_blocks * space.f_frsize:
        return False
    if job["home"]["is_kept"]:
        before, after = (f"{job[folder]}/{HOME_ARCHIVE}" for folder in ("input_dir", "output_dir"))
        with tarfile.open(after, "x", format=tarfile.GNU_FORMAT) as archive:
            for name in sorted(os.listdir(HOOK_HOME)):
                archive.add(f"{HOOK_HOME}/{name}", name)
        filecmp.clear_cache()
        if os.path.exists(before) and filecmp.cmp(before, after, shallow=False):
            os.unlink(after)
    return True
