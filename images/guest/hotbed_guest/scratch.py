"""Manages the folders that a run can write to: sets their size, measures their use and wipes them."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil

from . import run_home, user
from .constants import MOUNTED_INPUTS, RUN_HOME

ROOT = "/tmp"
PRIVATE = os.path.dirname(MOUNTED_INPUTS)

WRITABLE = (ROOT, "/dev/shm", "/dev/mqueue")

_writable = list(WRITABLE)
_spared = {PRIVATE}
# The shared folders that are not wiped for now, each with a name for its content.
_held: dict[str, str] = {}
_spare_inodes = 0
_moved_inputs: str | None = None
# Wiping more files than this takes longer than starting another sandbox.
_MAX_WIPED_FILES = 30_000
_RESULT_ENDINGS = tuple(f".{end}" for end in "csv docx html jpg json md parquet pdf png pptx svg txt xlsx zip".split())
_MAX_SEARCHED = 200
# Hidden files, and the temporary files of Python and of C's tmpnam, which kaleido uses.
_TEMPORARY_NAME = re.compile(r"\.|tmp|file[A-Za-z0-9]{6}\.html$")
# ext4 reserves space in pieces of up to this size, so a write can fail while that much is still free.
_LARGEST_FOLIO_BYTES = 2 << 20


def prepare() -> None:
    wipe()
    os.chmod(ROOT, 0o1777)
    shutil.rmtree(PRIVATE, ignore_errors=True)
    os.makedirs(PRIVATE, exist_ok=True)
    os.chmod(PRIVATE, 0o700)


def limit(cap_bytes: int, inodes: int) -> None:
    """Leaves exactly `cap_bytes` of the wiped disk free. A ballast file fills the rest."""
    global _spare_inodes
    space = os.statvfs(ROOT)
    _spare_inodes = max(space.f_files - inodes, 0)
    with open(f"{PRIVATE}/ballast", "ab") as ballast:
        wanted = ballast.tell() + space.f_bavail * space.f_frsize - cap_bytes
        if wanted > ballast.tell():
            os.posix_fallocate(ballast.fileno(), ballast.tell(), wanted - ballast.tell())
        else:
            ballast.truncate(max(wanted, 0))


def share(folder: str) -> None:
    """Adds a folder that runs may write to, and that is wiped between runs."""
    os.chmod(folder, 0o1777)
    _writable.append(folder)


def hold(folder: str, version: str) -> None:
    _held[folder] = version


def take_back(folder: str, version: str | None) -> bool:
    """Returns whether the folder still has this version. If it has another, it is emptied."""
    held = _held.pop(folder, None)
    if held not in (None, version):
        _remove(list(os.scandir(folder)))
    return held is not None and held == version


def spare(path: str) -> None:
    """Keeps a file of root's through every wipe."""
    _spared.add(path)


def is_guests_own(path: str) -> bool:
    return "/".join(path.split("/", 3)[:3]) in _spared


def count_files() -> int:
    """Returns 0 if the file system does not count them."""
    space = os.statvfs(ROOT)
    return space.f_files - space.f_ffree


def measure(cap_bytes: int) -> tuple[int, bool]:
    """Returns the bytes in use on the scratch disk, and whether the disk is full."""
    space = os.statvfs(ROOT)
    has_no_inodes, free = space.f_files > 0 and space.f_favail <= _spare_inodes, space.f_bavail * space.f_frsize
    # Kubernetes makes a tmpfs no larger than the pod's memory.
    size = min(cap_bytes, space.f_blocks * space.f_frsize)
    return max(size - free, 0), has_no_inodes or free < min(_LARGEST_FOLIO_BYTES, cap_bytes // 16)


def make_input_folder(path: str) -> None:
    """Creates the input folder, or renames the folder of mounted inputs to it if there is one.

    The guest has no privilege to mount files, but it can rename a folder that contains mounts.
    """
    global _moved_inputs
    if os.path.isdir(MOUNTED_INPUTS):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.rename(MOUNTED_INPUTS, path)
        _moved_inputs = path
    else:
        os.makedirs(path)


def _take_back_mounted_inputs() -> None:
    global _moved_inputs
    if not _moved_inputs:
        return
    os.rename(_moved_inputs, MOUNTED_INPUTS)
    _moved_inputs = None
    scratch_device = os.stat(ROOT).st_dev
    for folder, _, names in os.walk(MOUNTED_INPUTS, topdown=False):
        for name in names:
            if os.lstat(f"{folder}/{name}").st_dev == scratch_device:
                os.unlink(f"{folder}/{name}")
        if not os.listdir(folder):
            os.rmdir(folder)


def is_slow_to_wipe() -> bool:
    spaces = map(os.statvfs, filter(os.path.isdir, _writable))
    return sum(space.f_files - space.f_ffree for space in spaces) > _MAX_WIPED_FILES


def wipe() -> bool:
    """Deletes all that a run wrote, and returns whether there was anything.

    Raises an exception, which ends the sandbox, if anything might be left.
    """
    _take_back_mounted_inputs()
    spared = _spared | {RUN_HOME} if run_home.is_untouched() else _spared
    folders = (folder for folder in _writable if folder not in _held and os.path.isdir(folder))
    written = [entry for folder in folders for entry in os.scandir(folder) if entry.path not in spared]
    _remove(written)
    if RUN_HOME not in spared:
        run_home.make()
    return bool(written)


def _remove(entries: list[os.DirEntry[str]]) -> None:
    for entry in entries:
        (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)


def make_user_folder(path: str) -> None:
    os.mkdir(path)
    os.chown(path, user.UID, user.UID)


def stray_files(own_folder: str) -> list[tuple[str, os.stat_result]]:
    """Lists files outside the given folder that look like results, which the code probably meant to keep."""
    found, folders, room = [], [RUN_HOME, ROOT], _MAX_SEARCHED
    while folders and room:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in itertools.islice(entries, room):
                room -= 1
                if _TEMPORARY_NAME.match(entry.name) or entry.path == own_folder:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif entry.name.lower().endswith(_RESULT_ENDINGS):
                    found.append((entry.path, entry.stat(follow_symlinks=False)))
    return sorted(found)
