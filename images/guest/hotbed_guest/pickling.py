"""Pickles a session's variables one by one, so that a variable that fails does not spoil the others.

Variables may share objects. So each pickle holds a value and a list of the mutable objects in it, and a later pickle
refers to such an object by its number among all of those lists.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import importlib
import importlib.machinery
import importlib.util
import io
import marshal
import os
import pickle
import site
import sys
import types
from collections.abc import Callable
from typing import Any

from . import magics
from .constants import TOOLS

_PROTOCOL = 5
# Under this name, it cannot clash with a version that the code imports.
_CLOUDPICKLE = "hotbed_cloudpickle"

_IMMUTABLE = frozenset({type(None), bool, int, float, complex, tuple, frozenset, types.CodeType})
# A text of this length is shared to save memory.
_LONG_TEXT = 1024
_DEFINITIONS = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
# Code that imports one of these, or one of its methods, must get the library's own again, and not a copy.
_SINGLETONS = (
    "random:_inst numpy.random.mtrand:_rand matplotlib:rcParams os:environ sys:path sys:argv sys:modules".split()
)
# Objects of these types have no identity that a copy would lose.
_VALUE_TYPES = {"module", "date", "datetime", "timezone", "ZoneInfo", "Decimal", "Pattern", "NaTType", "NAType"}
_CONTAINERS = (dict, list, tuple, set)
_CACHED_FUNCTION = type(functools.cache(print))


def rank(value: object) -> int:
    """Dump the lower ranks first. A variable cannot load without an earlier one from which it has an object."""
    if issubclass(type(value), (*_DEFINITIONS, _CACHED_FUNCTION)):
        return 0
    return 2 if type(value) in _CONTAINERS else 1


class Dumper:
    def __init__(self, namespace: dict[str, object]) -> None:
        self._namespace = namespace
        self._shared: list[object] = []
        # By `id`: an object's place in `_shared`, or the name under which a loader has it already.
        self._references: dict[int, int | str] = {id(known): name for name, known in _known(namespace).items()}
        for singleton in _SINGLETONS:
            module, _, name = singleton.partition(":")
            if hasattr(sys.modules.get(module), name):
                self._references[id(getattr(sys.modules[module], name))] = singleton
        cloudpickle = _load_cloudpickle()
        # Without cloudpickle, the session's own functions and classes do not load again.
        self._base = cloudpickle.Pickler if cloudpickle else pickle.Pickler

    def dump(self, value: object, file: Any) -> None:
        """If this fails, what it has written cannot be loaded."""
        own: list[object] = []
        methods = {"persistent_id": staticmethod(self._make_numberer(own)), "reducer_override": self._make_reducer()}
        try:
            type("Pickler", (self._base,), methods)(file, _PROTOCOL).dump((value, own, len(self._shared)))
        except BaseException:
            for unsaved in own:
                del self._references[id(unsaved)]
            raise
        self._shared += own

    def _make_numberer(self, own: list[object]) -> Callable[[Any], int | str | None]:
        references, first = self._references, len(self._shared)

        # The pickler calls this for every object, so it has to be quick.
        def persistent_id(item: Any) -> int | str | None:
            kind = type(item)
            if kind in _IMMUTABLE or ((kind is str or kind is bytes) and len(item) < _LONG_TEXT):
                return None
            reference = references.get(id(item))
            if reference is None and item is not own and (kind is dict or kind is list or not _is_plain(item)):
                references[id(item)] = first + len(own)
                own.append(item)
            return None if isinstance(reference, int) and reference >= first else reference

        return persistent_id

    def _make_reducer(self) -> Callable[[Any, Any], Any]:
        reduce_as_usual = getattr(self._base, "reducer_override", lambda *_: NotImplemented)

        def reducer_override(pickler: Any, item: Any) -> Any:
            kind = type(item)
            if kind is io.TextIOWrapper and item not in (sys.stdout, sys.stderr):
                raise pickle.PicklingError("cloudpickle would turn the file into a copy of its text")
            if kind is types.CodeType:
                # cloudpickle would drop the name of its file, which tracebacks need.
                return marshal.loads, (marshal.dumps(item),)
            if kind is types.ModuleType and sys.modules.get(name := item.__name__) is item:
                return importlib.import_module, (name,)
            if kind.__name__ == "memmap" and _is_mapping_of_file(item):
                mode = "r" if item.mode == "r" else "r+"
                order = "C" if item.flags.c_contiguous else "F"
                return kind, (item.filename, item.dtype, mode, item.offset, item.shape, order)
            if kind is _CACHED_FUNCTION and item.__module__ == "__main__":
                return _cache_calls, (item.__wrapped__, item.cache_parameters())
            if kind is types.FunctionType and item.__code__.co_filename.startswith("<hotbed_guest"):
                return _reduce_patch(item)
            reduced = reduce_as_usual(pickler, item)
            if kind is types.FunctionType and item.__globals__ is self._namespace and reduced is not NotImplemented:
                # cloudpickle would give the function a copy of the globals that it uses.
                make, (code, _, *arguments), (attributes, slots), *rest = reduced
                return make, (code, self._namespace, *arguments), (attributes, {**slots, "__globals__": {}}), *rest
            return reduced

        return reducer_override


class Loader:
    def __init__(self, namespace: dict[str, object], may_load_code: bool) -> None:
        self._known, self._may_load_code = _known(namespace), may_load_code
        self._shared: dict[int, object] = {}

    def load(self, file: io.BufferedReader) -> object:
        value, own, first = _Unpickler(file, self._find_shared, self._may_load_code).load()
        self._shared.update(enumerate(own, first))
        return value

    def _find_shared(self, reference: int | str) -> object:
        if isinstance(reference, int):
            return self._shared[reference]
        module, _, name = reference.partition(":")
        return getattr(importlib.import_module(module), name) if name else self._known[reference]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BufferedReader, find_shared: Callable[[Any], object], may_load_code: bool) -> None:
        self._find_shared, self._may_load_code = find_shared, may_load_code
        super().__init__(file)

    def persistent_load(self, reference: Any) -> object:
        return self._find_shared(reference)

    def find_class(self, module: str, name: str) -> Any:
        if module == "marshal" and not self._may_load_code:
            raise pickle.UnpicklingError("another version of Python has compiled it")
        return getattr(_load_cloudpickle(), name) if module == _CLOUDPICKLE else super().find_class(module, name)


def _known(namespace: dict[str, object]) -> dict[str, object]:
    return {"globals": namespace, "get_ipython": magics.get_ipython, "cache_calls": _cache_calls}


def _cache_calls(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _is_plain(item: Any) -> bool:
    """Sharing such an object gains nothing, and would make unrelated variables depend on each other."""
    kind = type(item)
    if kind.__name__ in _VALUE_TYPES or type(kind).__name__ == "_DTypeMeta" or issubclass(kind, enum.Enum):
        return True
    # Cython's functions and NumPy's have types of their own.
    if not issubclass(kind, _DEFINITIONS) and not kind.__name__.endswith(("_function_or_method", "ufunc")):
        return False
    return getattr(item, "__module__", None) != "__main__" and "<" not in getattr(item, "__qualname__", "")


def _is_mapping_of_file(array: Any) -> bool:
    """False for a slice of a NumPy `memmap`, and for one whose changes stay in memory."""
    return type(array.base).__name__ == "mmap" and array.mode != "c" and os.path.exists(array.filename or "")


def _reduce_patch(function: types.FunctionType) -> Any:
    """Refers to a function of the guest's, such as `plt.show`, by the module in which the guest has put it."""
    for module in list(sys.modules.values()):
        if type(module) is types.ModuleType and module.__name__ != "__main__":
            if vars(module).get(function.__name__) is function:
                return getattr, (module, function.__name__)
    raise pickle.PicklingError("it belongs to the guest")


@functools.cache
def _load_cloudpickle() -> Any:
    """Returns None if the image has none."""
    package = importlib.machinery.PathFinder.find_spec("cloudpickle", [TOOLS, *site.getsitepackages()])
    with contextlib.suppress(Exception):
        assert package and package.submodule_search_locations
        path = f"{package.submodule_search_locations[0]}/cloudpickle.py"
        spec = importlib.util.spec_from_file_location(_CLOUDPICKLE, path)
        assert spec and spec.loader
        module = sys.modules[_CLOUDPICKLE] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        # Before version 3, the pickler was in another file.
        return module if hasattr(module.Pickler, "reducer_override") else None
    return None
