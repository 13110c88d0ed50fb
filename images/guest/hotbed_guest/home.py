"""Unpacks a hook's home folder from a tar archive before a call, and packs it again afterwards."""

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
    """Unpacks and seeds the home folder as the unprivileged user, because the hook controls the archive's links."""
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
                # Any other error means that the hook has put its own file at this path, so the seed is skipped.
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
    """Archives a home folder that is kept, as the job's only output. Returns False if the folder is full.

    If the folder has not changed, there is no output.
    """
    space = os.statvfs(HOOK_HOME)
    # Count the files' lengths too: a sparse file takes no space here, but takes its full length in an archive.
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
