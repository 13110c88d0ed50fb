"""Writes the state of a session's interpreter to a stream, and reads it back in a new interpreter.

The first record is JSON. One record follows for each variable that it lists, and then one for each library setting.
"""

from __future__ import annotations

import builtins
import contextlib
import importlib
import importlib.util
import io
import os
import sys
import types
from collections.abc import Callable, Collection
from json import dumps, loads  # Bound now: the program may leave `json` patched.
from typing import Any

from . import pickling, records, scratch, variables
from .constants import EVERY_VARIABLE
from .library_settings import SETTINGS

_INTERPRETERS_OWN = {
    f"__{name}__" for name in "annotations builtins cached doc file loader name package spec warningregistry".split()
}
_BYTECODE_VERSION = importlib.util.MAGIC_NUMBER.hex()

# Is told the name of each variable before the work on it begins.
Progress = Callable[[str], None]


class Snapshots:
    """Make this before any code has changed the interpreter, since a snapshot holds only what differs from that."""

    def __init__(self, runs_variables: Collection[str]) -> None:
        self._usual_variables = {name: text for name, text in os.environ.items() if name not in runs_variables}
        self._usual_folders = list(sys.path)

    def write(
        self, stream: io.BufferedIOBase, namespace: dict[str, object], skipped: Collection[str], progress: Progress
    ) -> None:
        values = {name: value for name, value in namespace.items() if type(name) is str}
        names = [name for name in values if name not in _INTERPRETERS_OWN]
        order = sorted(names, key=lambda name: pickling.rank(values[name]))
        settings = [name for name in SETTINGS if name in sys.modules]
        if EVERY_VARIABLE in skipped:
            order = settings = []
        contents = {"names": names, "order": order, "settings": settings, **self._describe_interpreter(values)}

        writer, dumper = records.Writer(stream), pickling.Dumper(namespace)
        writer.write(dumps(contents).encode())
        writer.end_record()
        for name in order:
            progress(name)
            if name not in skipped:
                with contextlib.suppress(BaseException):
                    dumper.dump(values[name], writer)
            writer.end_record()
        for name in settings:
            with contextlib.suppress(Exception):
                dumper.dump(SETTINGS[name].read(sys.modules[name]), writer)
            writer.end_record()

    def _describe_interpreter(self, values: dict[str, object]) -> dict[str, Any]:
        modules = {name: module for name, module in sys.modules.items() if type(module) is types.ModuleType}
        packages = tuple(f"{value.__name__}." for value in values.values() if type(value) is types.ModuleType)
        script_folder = os.path.dirname(os.environ.get("OUTPUT_DIR", ""))
        usual_folders = {*self._usual_folders, script_folder}
        return {
            "bytecode": _BYTECODE_VERSION,
            "environ": {name: text for name, text in os.environ.items() if text != self._usual_variables.get(name)},
            "folders": [folder for folder in sys.path if type(folder) is str and folder not in usual_folders],
            "submodules": [name for name in modules if name.startswith(packages) and "._" not in name],
            "module_folders": sorted({_folder_of(module) for name, module in modules.items() if "." not in name}),
        }

    def read(
        self, stream: io.BufferedIOBase, namespace: dict[str, object], skipped: Collection[str], progress: Progress
    ) -> list[str]:
        """Returns the names of the variables that did not load."""
        with records.next_record(stream) as record:
            contents = loads(record.read())
        variables.update(contents["environ"])
        sys.path += [folder for folder in contents["folders"] if folder not in sys.path]
        # A module may have come from the working folder of an earlier message.
        borrowed_folders = [folder for folder in contents["module_folders"] if folder and folder not in sys.path]
        sys.path += borrowed_folders

        loader = pickling.Loader(namespace, may_load_code=contents["bytecode"] == _BYTECODE_VERSION)
        for name in contents["order"]:
            progress(name)
            with records.next_record(stream) as record, contextlib.suppress(BaseException):
                if name not in skipped and EVERY_VARIABLE not in skipped:
                    namespace[name] = value = loader.load(record)
                    _import_submodules(value, contents["submodules"])
        for name in contents["settings"]:
            with records.next_record(stream) as record, contextlib.suppress(Exception):
                module = sys.modules[name]
                SETTINGS[name].write(module, loader.load(record))

        sys.path[:] = [folder for folder in sys.path if folder not in borrowed_folders]
        namespace["__builtins__"] = builtins
        for name in contents["names"]:
            if name in namespace:
                namespace[name] = namespace.pop(name)
        return [name for name in contents["names"] if name not in namespace]


def _folder_of(module: types.ModuleType) -> str:
    """The folder from which a module was imported, if that is among the session's own files."""
    path = vars(module).get("__file__")
    if module.__name__ == "__main__" or type(path) is not str or not path.startswith(f"{scratch.ROOT}/"):
        return ""
    folder = os.path.dirname(path)
    return os.path.dirname(folder) if "__path__" in vars(module) else folder


def _import_submodules(value: object, submodules: list[str]) -> None:
    """`import scipy.stats` leaves only the variable `scipy`."""
    if type(value) is types.ModuleType:
        for name in submodules:
            if name not in sys.modules and name.startswith(f"{value.__name__}."):
                with contextlib.suppress(Exception):
                    importlib.import_module(name)
