"""The first work of a new fork server: it imports modules or rehearses, and reports what that depended on."""

from __future__ import annotations

import contextlib
import gc
import json
import math
import os
import socket
import sys
import time
from collections.abc import Iterator
from typing import Any

from . import generators, pages, rehearsal, shutdown, user
from .import_effects import Effects, has_children, has_threads
from .leftovers import scheduling_of
from .link import Message

# A lesson stops after the import that passes this time, so that scripts which differ in later ones can share its work.
_LESSON_SECONDS = 0.1
_OBJECTS_BETWEEN_COLLECTIONS = 200_001


class State:
    """What a fork server knows about itself. Its forks inherit it."""

    def __init__(self) -> None:
        self.modules = frozenset(sys.modules)
        self.plan: pages.Plan = []
        self.unpredictable: list[Any] = []


def take_lesson(state: State, channel: int, output: int) -> None:
    """Exits without a report if the lesson fails."""
    try:
        with socket.socket(fileno=channel) as supervisor, supervisor.makefile("rb") as lines:
            lesson = json.loads(lines.readline())
            with user.unguarded(), _printing_to(output):
                report = _learn(state, lesson)
            supervisor.sendall(json.dumps(report).encode() + b"\n")
    except BaseException:
        os._exit(1)


def _learn(state: State, lesson: Message) -> Message:
    def repeat() -> None:
        _import(lesson["steps"], seconds=math.inf)
        if lesson["rehearses"]:
            rehearsal.rehearse_all()

    scheduling = scheduling_of(0)
    with generators.find_unpredictable(repeat) as unpredictable, Effects() as effects, _rare_collections():
        steps = _import(lesson["steps"], _LESSON_SECONDS)
        if lesson["rehearses"]:
            rehearsal.rehearse_all()
    if has_threads() or has_children() or scheduling_of(0) != scheduling:
        raise RuntimeError("the supervisor could not use this process as a fork server")
    state.unpredictable += unpredictable
    new_modules = sys.modules.keys() - state.modules
    state.modules = frozenset(sys.modules)
    gc.freeze()
    if lesson["rehearses"]:
        state.plan = pages.learn(rehearsal.rehearse())
    return {
        "pid": os.getpid(),
        "steps": steps,
        "modules": {name: _is_package(sys.modules[name]) for name in new_modules},
        "variables": list(effects.variables),
        "files": list(effects.files),
        "side_effect": effects.side_effect,
    }


def _import(steps: list[str], seconds: float) -> dict[str, bool]:
    """Returns each step that it got to, and whether that imported anything. The last part of a step may be any name."""
    began = time.monotonic()
    done: dict[str, bool] = {}
    for step in steps:
        package, _, name = step.rpartition(".")
        is_name = name in getattr(sys.modules.get(package), "__dict__", ())
        if done and not is_name and time.monotonic() - began > seconds:
            break
        count = len(sys.modules)
        # Python shows a DeprecationWarning only if `__main__` has caused it.
        exec(f"__import__({package or name!r}, fromlist={[name] if package else []!r})", {"__name__": "__main__"})
        done[step] = len(sys.modules) > count
    return done


@contextlib.contextmanager
def _rare_collections() -> Iterator[None]:
    """Nearly all that an import makes stays alive, so looking for garbage meanwhile would only cost time."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    yield
    if gc.get_threshold()[0] == _OBJECTS_BETWEEN_COLLECTIONS:
        gc.set_threshold(usual[0])


def _is_package(module: object) -> bool:
    """Reads no attribute of the module, which could make a lazy one load."""
    with contextlib.suppress(AttributeError):
        return "__path__" in object.__getattribute__(module, "__dict__")
    return False


@contextlib.contextmanager
def _printing_to(pipe: int) -> Iterator[None]:
    """Stdin is that pipe too, so an import that reads it fails."""
    saved = [os.dup(descriptor) for descriptor in range(3)]
    for descriptor in range(3):
        os.dup2(pipe, descriptor)
    os.close(pipe)
    yield
    shutdown.flush_streams()
    for descriptor, copy in enumerate(saved):
        os.dup2(copy, descriptor)
        os.close(copy)
