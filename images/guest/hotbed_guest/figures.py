"""Makes plt.show() save its figures as PNG files, whichever backend the program has chosen."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import itertools
import os
import sys
import types
from typing import Any

_PYPLOT = "matplotlib.pyplot"


def install() -> None:
    sys.meta_path.insert(0, _ImportWatcher())


class _ImportWatcher(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name != _PYPLOT:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, sys.modules["matplotlib"].__path__)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: types.ModuleType) -> None:
                execute(module)
                _patch(module)

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def _patch(pyplot: Any) -> None:
    def show(*_: object, block: bool | None = None, **__: object) -> None:
        # plt.pause() passes block=False for each frame of an animation.
        if sys._getframe(1).f_code is pyplot.pause.__code__:
            return
        for number in pyplot.get_fignums():
            _save(pyplot.figure(number))
        # As when the windows are closed: the next plot starts a new figure.
        if block is not False:
            pyplot.close("all")

    pyplot.show = show
    pyplot.Figure.show = lambda figure, warn=True: _save(figure)


def _save(figure: Any) -> None:
    paths = (f"{os.environ['OUTPUT_DIR']}/figure-{number}.png" for number in itertools.count(1))
    figure.savefig(next(path for path in paths if not os.path.lexists(path)), format="png", bbox_inches="tight")
