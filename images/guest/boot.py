"""A sandbox's entry point. It loads the guest from the first frame, so images need not contain the guest."""

import importlib.machinery
import json
import os
import sys
import types


def read(count: int) -> bytes:
    data = b""
    while len(data) < count:
        data += os.read(0, count - len(data)) or sys.exit(1)
    return data


# The base class in importlib.abc is not used, because that module takes longer to import than all the others.
class Importer:
    def find_spec(self, name: str, *_: object) -> "importlib.machinery.ModuleSpec | None":
        if name not in sources:
            return None
        is_package = name in ("hotbed_guest", "hotbed_guest.live")
        return importlib.machinery.ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        exec(compile(sources[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


hello = json.loads(read(int.from_bytes(read(4), "big"))[3:])
sources = hello.pop("sources")
sys.path[:] = filter(None, sys.path)
sys.meta_path.insert(0, Importer())
from hotbed_guest import program, supervisor  # noqa: E402

del sys.meta_path[0]
for name in sources:
    del sys.modules[name]

# `start` returns only in a run's process. Running the code from here keeps the supervisor's frames off its stack.
program.run(*supervisor.start(hello))
