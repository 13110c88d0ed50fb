"""What `get_ipython()` returns in a cell. The service turns each shell line and magic into a call of it.

Importing IPython takes a good part of a second, so the commonest lines are handled here, and IPython does the rest.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import io
import os
import shutil
import sys
import time
from collections.abc import Iterator
from typing import Any

from . import installs

# These set up a notebook's screen.
_IGNORED = ("config", "matplotlib")
# IPython looks this many frames up for the variables of the code that has the magic.
_CALLERS_DEPTH = 2


class Shell:
    def __init__(self) -> None:
        self._timer: tuple[float, float] | None = None
        self._failure: BaseException | None = None

    def system(self, command: str) -> None:
        if ("{" in command or "$" in command) and importlib.util.find_spec("IPython"):
            command = self._ipython.var_expand(command, depth=1)
        if installs.report_if_already_installed(command):
            return
        # `%%capture` replaces the stream, which a subprocess would bypass.
        is_captured = isinstance(sys.stdout, io.StringIO)
        run = importlib.import_module("subprocess").run
        done = run(command, shell=True, executable=shutil.which("bash"), capture_output=is_captured)
        if is_captured:
            sys.stdout.write((done.stdout + done.stderr).decode(errors="replace"))

    def getoutput(self, command: str) -> Any:
        return self._ipython.getoutput(command, depth=1)

    def run_line_magic(self, name: str, line: str) -> Any:
        if name == "pip":
            return self.system(f"python3 -m pip {line}")
        if name in _IGNORED:
            return None
        with self._raising_failures():
            return self._ipython.run_line_magic(name, line, _stack_depth=_CALLERS_DEPTH)

    def run_cell_magic(self, name: str, line: str, body: str) -> Any:
        with self._raising_failures():
            return self._ipython.run_cell_magic(name, line, body)

    def time_cell(self) -> None:
        """`%%time`. The cell's other lines run as usual, so that they keep their value and their line numbers."""
        self._timer = _processor_seconds(), time.perf_counter()

    def begin_cell(self) -> None:
        if "IPython.extensions.autoreload" in sys.modules:
            self._ipython.run_cell("pass")

    def end_cell(self) -> None:
        if self._timer:
            used, elapsed = _processor_seconds() - self._timer[0], time.perf_counter() - self._timer[1]
            self._timer = None
            print(f"CPU times: total: {_duration(used)}\nWall time: {_duration(elapsed)}")

    @contextlib.contextmanager
    def _raising_failures(self) -> Iterator[None]:
        """IPython would print an exception that is raised under a magic, and let the run succeed."""
        yield
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _note_failure(self, *_: object, **__: object) -> None:
        self._failure = sys.exc_info()[1]

    @functools.cached_property
    def _ipython(self) -> Any:
        """It is not made IPython's global shell, or libraries would expect a screen."""
        main = sys.modules["__main__"]
        variables, builtin_names = dict(vars(main)), dict(vars(sys.modules["builtins"]))
        config = importlib.import_module("traitlets.config").Config({"HistoryManager": {"enabled": False}})
        make_shell = importlib.import_module("IPython.core.interactiveshell").InteractiveShell
        shell = make_shell(user_module=main, config=config, colors="nocolor")
        shell.showtraceback = shell.showsyntaxerror = self._note_failure
        shell.magics_manager.magics["line"].update(dict.fromkeys(_IGNORED, lambda line: None))
        # Undo what the shell has put in place of Python's own names.
        for name in ("exit", "open", "quit"):
            vars(main).pop(name, None)
        vars(main).update(variables)
        vars(sys.modules["builtins"]).update(builtin_names)
        vars(sys.modules["builtins"]).pop("__IPYTHON__", None)
        return shell


def _processor_seconds() -> float:
    return sum(os.times()[:4])


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


shell = Shell()


def get_ipython() -> Shell:
    return shell
