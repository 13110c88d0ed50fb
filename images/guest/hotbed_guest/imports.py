"""Patches a library right after its first import, no matter which code imports it."""

from __future__ import annotations

import importlib.machinery
import sys
import types
from collections.abc import Callable
from typing import Any

Patch = Callable[[Any], None]
Patches = dict[str, Patch]


def patch_on_import(find_patch: Callable[[str], Patch | None], only_packages: bool = False) -> None:
    """From now on, calls `find_patch` with the full name of each imported module, and applies the patch it returns."""
    sys.meta_path.insert(0, _ImportWatcher(find_patch, only_packages))


class _ImportWatcher:
    def __init__(self, find_patch: Callable[[str], Patch | None], only_packages: bool) -> None:
        self._find_patch = find_patch
        self._only_packages = only_packages

    def find_spec(self, name: str, path: Any = None, *_: object) -> importlib.machinery.ModuleSpec | None:
        patch = self._find_patch(name)
        spec = self._find_after_self(name, path) if patch else None
        if not patch or not spec or not spec.loader or (self._only_packages and not spec.submodule_search_locations):
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: types.ModuleType) -> None:
            execute(module)
            patch(module)

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec

    def _find_after_self(self, name: str, path: Any) -> importlib.machinery.ModuleSpec | None:
        """Asks the other watchers first, because one of them may patch the same module."""
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path) for finder in later if isinstance(finder, _ImportWatcher))
        return next(filter(None, specs), None) or importlib.machinery.PathFinder.find_spec(name, path)
