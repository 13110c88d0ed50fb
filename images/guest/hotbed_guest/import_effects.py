"""Watches an import for whatever could make it go differently in a run's own process."""

from __future__ import annotations

import builtins
import contextlib
import functools
import gc
import io
import itertools
import operator
import os
import random
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from . import scratch
from .constants import EVERY_VARIABLE

# The import sees this as its working folder and its input folder. If it keeps the name, it would be wrong in a run.
_MARK = "hotbed-stand-in"
_FOLDER = f"{scratch.ROOT}/{_MARK}"
_FOLDER_VARIABLES = ("INPUT_DIR", "OUTPUT_DIR", "PWD")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class Effects:
    def __init__(self) -> None:
        # The environment variables that the import read.
        self.variables: set[str] = set()
        # The names that it looked for, or would have looked for, in the working folder and beside the script.
        self.files: set[str] = set()
        # Set if no run could share the import.
        self.side_effect: str | None = None
        self._has_seen_folder = False
        self._originals: list[tuple[object, str, Any]] = []

    def __enter__(self) -> Effects:
        os.mkdir(_FOLDER)
        os.chdir(_FOLDER)
        os.environ.update(dict.fromkeys(_FOLDER_VARIABLES, _FOLDER))
        self._before = _shared_state()
        self._numpys_before = _numpys_generator()
        for owner, name in [(builtins, "open"), (io, "open"), (os, "stat"), (os, "access")]:
            self._watch(owner, name, self._note_path)
        for name in ("listdir", "scandir"):
            self._watch(os, name, self._note_listing)
        self._watch(os, "getcwd", self._note_getcwd)
        self._watch(os, "urandom", self._note_random)
        self._watch(random, "_urandom", self._note_random)
        environment = type(os.environ)
        self._watch(environment, "__getitem__", lambda _, name: self.variables.add(os.fsdecode(name)), is_method=True)
        self._watch(environment, "__iter__", lambda _: self.variables.add(EVERY_VARIABLE), is_method=True)
        sys.meta_path.insert(0, self)
        return self

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        for owner, name, original in self._originals:
            # A library that has replaced the function keeps its own.
            if getattr(getattr(owner, name), "__wrapped__", None) is original:
                setattr(owner, name, original)
        self._originals.clear()
        changed = [name for name, after in _shared_state().items() if after != self._before[name]]
        if self._numpys_before not in (None, _numpys_generator()):
            changed.append("NumPy's generator")
        for name in _FOLDER_VARIABLES:
            os.environ.pop(name, None)
        os.chdir("/")
        # If the import has written to it, the supervisor finds it.
        with contextlib.suppress(OSError):
            os.rmdir(_FOLDER)
        if changed:
            self.side_effect = f"it changes {changed[0]}"
        elif (self._has_seen_folder or self.variables.intersection(_FOLDER_VARIABLES)) and _is_mark_kept():
            self.side_effect = "it keeps the name of the run's folder"

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        # The first import after NumPy has made its generator.
        if self._numpys_before is None:
            self._numpys_before = _numpys_generator()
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

    def _note_path(self, path: Any = None, *_: object) -> None:
        if name := _name_in_folder(path):
            self.files.add(name)

    def _note_listing(self, path: Any = ".") -> None:
        if _name_in_folder(path) == ".":
            self.side_effect = "it lists the run's folder"
        self._note_path(path)

    def _note_getcwd(self) -> None:
        self._has_seen_folder |= _library_frame() is not None

    def _note_random(self, *_: object) -> None:
        """An object's id may repeat in another run, but `TOKEN = uuid4()` at the top of a module may not."""
        frame = _library_frame()
        # NumPy seeds its generator here, which each run does again.
        if frame and frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "numpy.random":
            self.side_effect = "it draws a random value"


def _name_in_folder(path: object) -> str | None:
    if not isinstance(path, (str, bytes, os.PathLike)):
        return None
    path = os.path.normpath(os.path.join(_FOLDER, os.fsdecode(path)))
    for folder in (_FOLDER, "/mnt/data"):
        if f"{path}/".startswith(f"{folder}/"):
            return path[len(folder) + 1 :].split("/")[0] or "."
    return None


def _library_frame() -> FrameType | None:
    """The nearest caller outside the standard library, or None if a standard module is itself being imported."""
    frame: FrameType | None = sys._getframe()
    while frame:
        file = frame.f_code.co_filename
        if not file.startswith(("<", _STANDARD_LIBRARY)) or "-packages/" in file:
            return frame
        frame = None if frame.f_code.co_name == "<module>" else frame.f_back
    return None


def _is_mark_kept() -> bool:
    # Each run sets this anew.
    if process := sys.modules.get("multiprocessing.process"):
        vars(process)["ORIGINAL_DIR"] = None
    # Older objects are frozen, so these are the import's own.
    containers = [*gc.get_objects(), sys.path, list(os.environ.values())]
    while containers:
        contents = gc.get_referents(*containers)
        # A tracked object is among the containers already.
        leaves = list(itertools.filterfalse(gc.is_tracked, contents))
        if _MARK in "".join(_of_type(str, leaves)) or _MARK.encode() in b"".join(_of_type(bytes, leaves)):
            return True
        containers = [*_of_type(dict, leaves), *_of_type(tuple, leaves)]
    return False


def _of_type(kind: type, items: list[Any]) -> Iterator[Any]:
    """Runs no Python for each item, since a large import has a million."""
    return itertools.compress(items, map(operator.is_, map(type, items), itertools.repeat(kind)))


def has_threads() -> bool:
    """OpenBLAS has threads too, but ends them before a fork and starts them again on use."""
    if len(os.listdir("/proc/self/task")) > 1:
        os.waitpid(os.fork() or os._exit(0), 0)
    return len(os.listdir("/proc/self/task")) > 1


def has_children() -> bool:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        return True
    return False


def _shared_state() -> dict[str, object]:
    """What forks would share with each other, or would not have as the import left it."""
    with open("/proc/self/maps") as maps:
        shared_memory = maps.read().count(" rw-s ")
    main = sys.modules["__main__"]
    return {
        "open files": len(os.listdir("/proc/self/fd")),
        "shared memory": shared_memory,
        "the working folder": os.getcwd() == _FOLDER,
        "the random generator": random.getstate(),
        "references to __main__": sys.getrefcount(main) - ("__mp_main__" in sys.modules),
    }


def _numpys_generator() -> bytes | None:
    get_state = getattr(sys.modules.get("numpy.random"), "get_state", None)
    if not get_state:
        return None
    _, keys, position, *_ = get_state()
    return bytes(keys) + str(position).encode()
