"""Imitates the effect of an environment's preloads in a process that does not have them.

Preloading `matplotlib.pyplot` makes `import matplotlib; matplotlib.pyplot` work, although it fails in plain Python. The
same code should give the same result in every process. One that lacks the preloads therefore imports them when a run
accesses a submodule in this way.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import re
import sys
import types
from typing import Any

from . import imports, scratch


class LeftOut:
    def __init__(self, names: list[str]) -> None:
        self._names = [name for name in names if name not in sys.modules]
        self._is_watching_imports = False
        self._words: set[str] = set()
        self._watched: set[str] = set()

    def make_up_for(self, sources: list[str]) -> None:
        """Patches the packages that the sources mention, so that using an unimported submodule imports the preloads."""
        if not self._names:
            return
        if not self._is_watching_imports:
            self._is_watching_imports = True
            imports.patch_on_import(lambda name: self._watch if self._is_named(name) else None, only_packages=True)
        self._words.update(*(re.findall(r"\w+", source) for source in sources))
        for name in list(filter(self._is_named, sys.modules)):
            self._watch(sys.modules[name])

    def _is_named(self, module: str) -> bool:
        return module.rpartition(".")[2] in self._words

    def _watch(self, package: types.ModuleType) -> None:
        members = getattr(package, "__dict__", {})
        if "__path__" not in members or package.__name__ in self._watched:
            return
        if _submodules(package).isdisjoint(self._words - members.keys()):
            return
        self._watched.add(package.__name__)
        own_lookup = members.get("__getattr__")

        def lookup(name: str) -> Any:
            try:
                if own_lookup:
                    return own_lookup(name)
                raise AttributeError(f"module {package.__name__!r} has no attribute {name!r}")
            except AttributeError as error:
                failure = error
            is_asked_by_run = sys._getframe(1).f_code.co_filename.startswith(f"{scratch.ROOT}/")
            if is_asked_by_run and name in _submodules(package):
                for preload in self._names:
                    with contextlib.suppress(Exception):
                        importlib.import_module(preload)
            if name in members:
                return members[name]
            raise failure

        members["__getattr__"] = lookup


def _submodules(package: types.ModuleType) -> set[str]:
    return {name for folder in package.__path__ for name in _names_in(folder)}


@functools.cache
def _names_in(folder: str) -> list[str]:
    return [name.partition(".")[0] for name in os.listdir(folder)] if os.path.isdir(folder) else []
