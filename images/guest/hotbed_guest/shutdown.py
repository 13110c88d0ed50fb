"""The visible part of the interpreter's shutdown, without the 50 ms that unloading preloaded libraries takes."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import sys
import threading
import weakref
from collections.abc import Collection

from .user import libc

_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_fflush = libc.fflush


class _Marker:
    pass


def finish_threads_and_handlers() -> bool:
    """Returns False if daemon threads still run: only the interpreter's own shutdown can halt those."""
    try:
        threading._shutdown()  # type: ignore[attr-defined]
    except BaseException as error:
        print(f"Exception ignored in: {threading!r}", file=sys.stderr)
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        sys.__excepthook__(type(error), error, error.__traceback__)
    atexit._run_exitfuncs()
    return len(sys._current_frames()) == 1


def release_program(preloaded: Collection[str]) -> None:
    """Runs the finalizers of the program's objects and flushes the files that it left open."""
    # Collecting a cycle may close a file before the buffer that stands on it.
    files = [weakref.ref(item) for item in gc.get_objects() if type(item) in _WRITERS]
    _flush(files)

    marker = _Marker()
    vars(sys.modules.get("__main__", marker))["__marker__"] = marker
    globals_alive = weakref.ref(marker)
    del marker
    for name in ["__main__", *(sys.modules.keys() - preloaded)]:
        sys.modules.pop(name, None)
    gc.collect()

    if globals_alive() is not None:
        # A preloaded library holds one of the program's functions, and through it the globals.
        for holder in gc.get_referrers(globals_alive()):
            if isinstance(holder, dict):
                for name in [name for name in holder if name != "__builtins__"]:
                    holder[name] = None
        gc.collect()
    _flush(files)
    flush_streams()


def flush_streams() -> None:
    _flush([])
    _fflush(None)


def _flush(files: list[weakref.ref[io.IOBase]]) -> None:
    for file in (sys.stdout, sys.stderr, *(reference() for reference in files)):
        with contextlib.suppress(Exception):
            file.flush()  # type: ignore[union-attr]
