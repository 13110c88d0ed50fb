"""Performs the observable part of the interpreter's shutdown, and skips the 50 ms of unloading preloaded libraries."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import itertools
import sys
import threading
import weakref

from .user import libc

_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_fflush = libc.fflush


class _Marker:
    pass


def finish_threads_and_handlers() -> bool:
    """Waits for threads and runs the `atexit` handlers.

    Returns False if daemon threads are still running, because only the interpreter's full shutdown can stop them.
    """
    try:
        threading._shutdown()  # type: ignore[attr-defined]
    except BaseException as error:
        print(f"Exception ignored in: {threading!r}", file=sys.stderr)
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        sys.__excepthook__(type(error), error, error.__traceback__)
    atexit._run_exitfuncs()
    return len(sys._current_frames()) == 1


def release_program(last_preloaded: str) -> None:
    """Runs the finalizers of the program's objects and flushes the files that it left open."""
    # Flush first, because collecting a reference cycle may close a file before the buffer that wraps it.
    files = [weakref.ref(item) for item in gc.get_objects() if type(item) in _WRITERS]
    _flush(files)

    marker = _Marker()
    vars(sys.modules.get("__main__", marker))["__marker__"] = marker
    globals_alive = weakref.ref(marker)
    del marker
    # Reading all the names would make the kernel copy each page that has one.
    newer = itertools.takewhile(lambda name: name != last_preloaded, reversed(sys.modules))
    for name in ["__main__", "__mp_main__", *newer]:
        sys.modules.pop(name, None)
    gc.collect()

    if globals_alive() is not None:
        # A preloaded library still refers to one of the program's functions, which keeps the program's globals alive.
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
