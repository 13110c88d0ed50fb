"""Imports an environment's preloads, and imitates their effect in a sandbox that has skipped them.

Preloading `matplotlib.pyplot` makes `import matplotlib; matplotlib.pyplot` work, although it fails in plain Python. The
same code should give the same result in every sandbox. A sandbox that has skipped the preloads therefore imports them
when a run accesses a submodule in this way.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import re
import sys
import traceback
import types
from typing import Any

from . import imports, scratch


def import_all(names: list[str], show_errors: bool = True) -> None:
    for name in names:
        try:
            importlib.import_module(name)
        except Exception:
            # Carry on: a run that imports this module will get the same error itself.
            if show_errors:
                traceback.print_exc()


class LeftOut:
    def __init__(self, names: list[str]) -> None:
        self._names = names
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
        if not any(_has_submodule(package, word) for word in self._words - members.keys()):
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
            if is_asked_by_run and _has_submodule(package, name):
                import_all(self._names, show_errors=False)
            if name in members:
                return members[name]
            raise failure

        members["__getattr__"] = lookup


def _has_submodule(package: types.ModuleType, name: str) -> bool:
    return importlib.machinery.PathFinder.find_spec(f"{package.__name__}.{name}", package.__path__) is not None
