"""Helps a cell to open inputs that are not plain files of its own: links, unusual names and read-only databases."""

from __future__ import annotations

import builtins
import errno
import functools
import io
import os
import shutil
import urllib.parse
from typing import Any

from . import names, notebook
from .imports import Patches

_open, _copyfile = builtins.open, shutil.copyfile
# A SQLite file has these bytes at this offset if it is in write-ahead log (WAL) mode.
_WAL_MARK, _WAL_MARK_OFFSET = b"\2\2", 18


@functools.cache
def help_with_inputs() -> None:
    # Unlike a function, and like the real `open`, a partial does not become a method when a class keeps it.
    builtins.open = io.open = functools.update_wrapper(functools.partial(_open_with_help), _open)
    shutil.copyfile = functools.wraps(_copyfile)(_copy_over_link)


def _open_with_help(file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
    try:
        return _open(file, mode, *args, **options)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EROFS) and _is_link_to_input(file):
            _make_writable(os.fsdecode(file), keeps_content="w" not in mode)
        elif error.errno == errno.ENOENT and (lookalike := names.find_lookalike(os.fsdecode(file))):
            file = lookalike
        else:
            raise
    return _open(file, mode, *args, **options)


def _copy_over_link(src: Any, dst: Any, **options: Any) -> Any:
    """Without this, copying an input into the working folder would be refused as copying a file onto itself."""
    if _is_link_to_input(dst) and os.path.abspath(src) != os.path.abspath(dst):
        os.unlink(dst)
    return _copyfile(src, dst, **options)


def _is_link_to_input(path: Any) -> bool:
    """Root owns nothing else in the working folder."""
    folder = os.path.realpath(os.path.dirname(os.fsdecode(path)))
    is_in_working_folder = f"{folder}/".startswith(f"{os.environ.get('OUTPUT_DIR')}/")
    return is_in_working_folder and os.path.isfile(path) and os.lstat(path).st_uid == 0


def _make_writable(path: str, keeps_content: bool) -> None:
    with _open(path, "rb") as original:
        os.unlink(path)
        if keeps_content:
            with _open(path, "xb") as copy:
                shutil.copyfileobj(original, copy)


def _is_read_only_in_wal_mode(path: str) -> bool:
    if not os.path.isfile(path) or os.access(path, os.W_OK) or not os.access(path, os.R_OK):
        return False
    with _open(path, "rb") as file:
        return file.read(_WAL_MARK_OFFSET + len(_WAL_MARK)).endswith(_WAL_MARK)


def _patch_sqlite(module: Any) -> None:
    """To read a database in WAL mode, SQLite would create files beside it, and the input folder takes none."""
    original = module.connect

    @functools.wraps(original)
    def connect(database: Any, *args: Any, **options: Any) -> Any:
        path = os.fsdecode(database)
        if options.get("uri") and path.startswith("file:"):
            path = urllib.parse.unquote(urllib.parse.urlsplit(path).path)
        if not notebook.is_on or not _is_read_only_in_wal_mode(path):
            return original(database, *args, **options)
        has_log = os.path.exists(f"{os.path.realpath(path)}-wal")
        address = f"file:{urllib.parse.quote(path)}?{'mode=ro&vfs=unix-none' if has_log else 'immutable=1'}"
        connection = original(address, *args, **{**options, "uri": True})
        # In this mode, SQLite keeps its index of the log in memory.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        return connection

    module.connect = connect


PATCHES: Patches = {"sqlite3.dbapi2": _patch_sqlite}
