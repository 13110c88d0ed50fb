"""Saves the Pillow images and plotly figures that code shows to the output folder, since a sandbox has no screen."""

from __future__ import annotations

import importlib.util
import itertools
import os
import sys
import warnings
from typing import Any

from . import notebook
from .imports import Patches

# kaleido draws a plotly figure in a browser, which would take a smaller sandbox past its memory limit.
_MIN_MEMORY_FOR_KALEIDO = 512 << 20

sandbox_memory_bytes = 0


def next_path(extension: str) -> str:
    paths = (f"{os.environ['OUTPUT_DIR']}/figure-{number}.{extension}" for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def show_value(value: object) -> None:
    """Saves the value of a cell's last line, if it is an image or a plotly figure."""
    pillow, plotly = sys.modules.get("PIL.Image"), sys.modules.get("plotly.basedatatypes")
    if pillow and isinstance(value, pillow.Image):
        _show_image(value)
    elif plotly and isinstance(value, plotly.BaseFigure) and not _try_plotly_png(value):
        _save_plotly_html(value)


def _show_image(image: Any, title: str | None = None) -> None:
    image.convert("RGBA").save(next_path("png"))


def _show_plotly(fig: Any, *_: object, **__: object) -> None:
    _save_plotly_html(fig)
    if notebook.is_on:
        _try_plotly_png(fig)


def _save_plotly_html(figure: Any) -> None:
    importlib.import_module("plotly.io").write_html(figure, next_path("html"))


def _try_plotly_png(figure: Any) -> bool:
    if sandbox_memory_bytes < _MIN_MEMORY_FOR_KALEIDO or not importlib.util.find_spec("kaleido"):
        return False
    try:
        # plotly warns about kaleido's version, which the code did not choose.
        with warnings.catch_warnings(record=True):
            importlib.import_module("plotly.io").write_image(figure, next_path("png"))
    except Exception as error:
        # A map, for example, needs the network to be drawn. Its page works all the same.
        print(f"The figure is saved only as HTML, because it could not be drawn: {error}", file=sys.stderr)
        return False
    return True


PATCHES: Patches = {
    "PIL.Image": lambda module: setattr(module.Image, "show", _show_image),
    "plotly.basedatatypes": lambda module: setattr(module.BaseFigure, "show", _show_plotly),
    "plotly.io._renderers": lambda module: setattr(module, "show", _show_plotly),
}
