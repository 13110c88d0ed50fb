"""Watches an import for whatever could make it go differently in a run's own process."""

from __future__ import annotations

import builtins
import functools
import io
import os
import random
import sys
from collections.abc import Callable
from typing import Any

from . import scratch

_PATH_FUNCTIONS = [(builtins, "open"), (io, "open"), *((os, name) for name in "stat access listdir scandir".split())]
# Each run has its own value of these.
_FOLDER_VARIABLES = {"INPUT_DIR", "OUTPUT_DIR", "PWD"}
# These modules read the working folder or draw a key when they are imported, and work as well with another's.
_EXCUSED = ("multiprocessing.process",)


class Effects:
    def __init__(self) -> None:
        # The environment variables that the import read.
        self.variables: set[str] = set()
        # The names that it looked for, or would have looked for, in the working folder and beside the script.
        self.files: set[str] = set()
        # Set if no run could share the import.
        self.side_effect: str | None = None
        self._originals: list[tuple[object, str, Any]] = []

    def __enter__(self) -> Effects:
        self._before = _shared_state()
        self._numpys_before = _numpys_generator()
        for owner, name in _PATH_FUNCTIONS:
            self._watch(owner, name, self._note_path)
        self._watch(os, "getcwd", lambda: self._note("it reads the working folder"))
        self._watch(os, "urandom", lambda *_: self._note("it draws a random value"))
        environment = type(os.environ)
        self._watch(environment, "__getitem__", lambda _, name: self.variables.add(os.fsdecode(name)), is_method=True)
        self._watch(environment, "__iter__", lambda _: self._note("it reads every variable"), is_method=True)
        sys.meta_path.insert(0, self)
        return self

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        for owner, name, original in self._originals:
            # A library that has replaced the function keeps its own.
            if getattr(getattr(owner, name), "__wrapped__", None) is original:
                setattr(owner, name, original)
        self._originals.clear()
        after = _shared_state()
        changed = [f"it changes {name}" for name in after if after[name] != self._before[name]]
        if self._numpys_before not in (None, _numpys_generator()):
            changed.append("it uses NumPy's generator")
        if self.variables & _FOLDER_VARIABLES:
            changed.append("it reads the run's folders")
        self.side_effect = self.side_effect or next(iter(changed), None)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if path is None:
            self.files.update((name, f"{name}.py"))

    def _watch(self, owner: object, name: str, note: Callable[..., None], is_method: bool = False) -> None:
        original = getattr(owner, name)

        def watched(*args: Any, **options: Any) -> Any:
            # A library may have kept this function.
            if self._originals:
                note(*args)
            return original(*args, **options)

        # Unlike a function, and like a builtin, a partial does not become a method when a class keeps it.
        setattr(owner, name, functools.update_wrapper(watched if is_method else functools.partial(watched), original))
        self._originals.append((owner, name, original))

    def _note(self, side_effect: str) -> None:
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        module = frame and frame.f_globals.get("__name__")
        if module not in _EXCUSED:
            self.side_effect = self.side_effect or f"{side_effect} in {module}"

    def _note_path(self, path: Any = ".", *_: object) -> None:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return
        path = os.path.normpath(os.fsdecode(path))
        if path in (".", "..") or path.startswith(("../", "/mnt/data", f"{scratch.ROOT}/.data")):
            self._note("it reads the working folder")
        elif not path.startswith("/"):
            self.files.add(path.split("/")[0])


def has_threads() -> bool:
    """OpenBLAS has threads too, but ends them before a fork and starts them again on use."""
    if len(os.listdir("/proc/self/task")) > 1:
        os.waitpid(os.fork() or os._exit(0), 0)
    return len(os.listdir("/proc/self/task")) > 1


def _shared_state() -> dict[str, object]:
    """What forks would share with each other, or would not have as the import left it."""
    with open("/proc/self/maps") as maps:
        shared_memory = maps.read().count(" rw-s ")
    main = sys.modules["__main__"]
    return {
        "open files": len(os.listdir("/proc/self/fd")),
        "shared memory": shared_memory,
        "the working folder": os.getcwd(),
        "the random generator": random.getstate(),
        "references to __main__": sys.getrefcount(main) - ("__mp_main__" in sys.modules),
    }


def _numpys_generator() -> bytes | None:
    if "numpy.random" not in sys.modules:
        return None
    _, keys, position, *_ = sys.modules["numpy.random"].get_state()
    return bytes(keys) + str(position).encode()
