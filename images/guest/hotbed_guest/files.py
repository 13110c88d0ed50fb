"""Receives a run's input files and sends its output files. Each file is a `file` message followed by its bytes."""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Iterator

from . import folder_names, home, scratch
from .constants import CHUNK_BYTES, MAX_SKIPPED
from .link import FILES, Link, Message, Stopped
from .session import Session
from .working_copies import WorkingCopies

_MAX_PATH_BYTES = 1024


def lay_out(link: Link, job: Message, copies: WorkingCopies) -> bool:
    """Creates the run's folders and files, and returns False if they do not fit.

    Root owns all but the working folder.
    """
    try:
        if not os.path.isdir(job["input_dir"]):
            scratch.make_input_folder(job["input_dir"])
            (os.mkdir if job["home"] else scratch.make_user_folder)(job["output_dir"])
        contents = {path: text.encode() for path, text in job["texts"].items()}
        for path, digits in job["secret_files"].items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            contents[path] = bytes.fromhex(digits)
        for path, content in contents.items():
            with open(path, "wb") as file:
                file.write(content)
        _link_held_inputs(job["input_dir"], job["held_inputs"])
        given = [*job["held_inputs"], *job["mounted_inputs"], *_receive_inputs(link, job, copies)]
        if job["is_cell"]:
            folder_names.point_mnt_data_at(job["output_dir"])
            unchanged = link.receive_message()["names"] if given and job["keep_state"] else ()
            copies.place(job, given, set(unchanged))
        if job["home"]:
            home.unpack(job)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        return False
    return True


def _link_held_inputs(folder: str, sources: dict[str, str]) -> None:
    """Hard-links files that the session already has to their new input names.

    The links are made in a private folder first, because a new name may replace the source of another input.
    """
    for number, source in enumerate(sources.values()):
        os.link(source, f"{scratch.PRIVATE}/{number}")
    for number, name in enumerate(sources):
        _make_room(folder, name)
        os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
        os.rename(f"{scratch.PRIVATE}/{number}", f"{folder}/{name}")


def _make_room(folder: str, name: str) -> None:
    """Removes any input of the session's earlier runs that conflicts with the path `name`."""
    for part in name.split("/"):
        folder += f"/{part}"
        if os.path.isfile(folder):
            os.unlink(folder)
    if os.path.isdir(folder):
        shutil.rmtree(folder)


def _receive_inputs(link: Link, job: Message, copies: WorkingCopies) -> Iterator[str]:
    """Yields the name of each input."""
    for _ in range(job["input_count"]):
        entry = link.receive_message()
        yield entry["path"]
        path = f"{job['input_dir']}/{entry['path']}"
        if job["keep_state"]:
            copies.release(path)
            _make_room(job["input_dir"], entry["path"])
        if entry["type"] == "folder":
            os.makedirs(path, exist_ok=True)
            continue
        if "/" in entry["path"]:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "xb", buffering=0) as file:
            try:
                link.receive_file(file.fileno(), entry["size"])
            except Stopped:
                os.unlink(path)
                raise


def send_outputs(
    link: Link, job: Message, breach: str | None, session: Session | None, copies: WorkingCopies
) -> str | None:
    """Sends the outputs that fit the job's limits. Returns the limit that excluded a file, or else `breach`."""
    room_bytes, room_files, skipped = job["storage_bytes"], job["max_output_files"], 0
    for path, status in _walk(job["output_dir"]):
        full_path = f"{job['output_dir']}/{path}"
        if copies.is_untouched(full_path, status) or (session and not session.is_news(full_path, status)):
            continue
        reason = _why_not_kept(path, status)
        # A failed fallocate leaves a file that is as large as the limit but holds no data, so it is not worth keeping.
        if not reason and breach == "storage" and _is_all_holes(full_path, status):
            reason = "it took up space, but nothing was written to it"
        if not reason and status.st_size > room_bytes:
            breach, reason = "storage", "it does not fit the storage cap"
        if not reason and not room_files:
            return "file_count"
        if not reason:
            room_bytes -= status.st_size
            room_files -= 1
            _send_file(link, job["output_dir"], path, status.st_size)
        elif skipped < MAX_SKIPPED:
            skipped += 1
            link.send("skipped", path=path[:_MAX_PATH_BYTES], reason=reason)
    return breach


def _walk(root: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yields the files under `root`. The run's processes are dead or paused, so none can swap a file for a symlink."""
    folders = [""]
    while folders:
        prefix = folders.pop()
        inner = []
        for name in sorted(os.listdir(f"{root}/{prefix}")):
            path = prefix + name
            status = os.lstat(f"{root}/{path}")
            if stat.S_ISDIR(status.st_mode) and len(os.fsencode(path)) <= _MAX_PATH_BYTES:
                inner.append(f"{path}/")
            else:
                yield path, status
        folders += reversed(inner)


def _why_not_kept(path: str, status: os.stat_result) -> str | None:
    try:
        if len(path.encode()) > _MAX_PATH_BYTES:
            return f"its path is longer than {_MAX_PATH_BYTES} bytes"
    except UnicodeEncodeError:
        return "its name is not UTF-8"
    if stat.S_ISLNK(status.st_mode):
        return "it is a symbolic link"
    return None if stat.S_ISREG(status.st_mode) else "it is not a regular file"


def _is_all_holes(path: str, status: os.stat_result) -> bool:
    with open(path, "rb", buffering=0) as file:
        try:
            file.seek(0, os.SEEK_DATA)
        except OSError as error:
            return error.errno == errno.ENXIO and status.st_size > 0
    return False


def _send_file(link: Link, root: str, path: str, size: int) -> None:
    link.send("file", path=path, size=size)
    with open(os.open(f"{root}/{path}", os.O_RDONLY | os.O_NOFOLLOW), "rb", buffering=0) as file:
        while size:
            while link.credit[FILES] <= 0:
                link.flush()
                link.receive()
            count = min(size, CHUNK_BYTES, link.credit[FILES])
            link.send_from(file.fileno(), count)
            size -= count
