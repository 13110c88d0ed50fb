"""Saves the Pillow images and plotly figures that code shows to the output folder, since a sandbox has no screen."""

from __future__ import annotations

import importlib.util
import itertools
import os
import sys
import warnings
from typing import Any

from . import displays, notebook
from .imports import Patches

# kaleido draws a plotly figure in a browser, which would take a smaller sandbox past its memory limit.
_MIN_MEMORY_FOR_KALEIDO = 512 << 20

sandbox_memory_bytes = 0


def next_path(extension: str) -> str:
    paths = (f"{os.environ['OUTPUT_DIR']}/figure-{number}.{extension}" for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def show_picture(shown: object) -> bool:
    """Shows an image or a plotly figure. Returns False for any other object."""
    pillow, plotly = sys.modules.get("PIL.Image"), sys.modules.get("plotly.basedatatypes")
    if pillow and isinstance(shown, pillow.Image):
        _show_image(shown)
    elif plotly and isinstance(shown, plotly.BaseFigure):
        if not _try_plotly_png(shown):
            _save_plotly_html(shown)
    else:
        return False
    return True


def show_bytes(content: bytes, extension: str) -> None:
    """A picture that the run has just saved among its outputs is not saved a second time."""
    with os.scandir(os.environ["OUTPUT_DIR"]) as entries:
        path = next((entry.path for entry in entries if _is_new_file_of(entry, content)), None)
    if not path:
        path = next_path(extension)
        with open(path, "wb") as file:
            file.write(content)
    displays.add_image(path)


def _is_new_file_of(entry: os.DirEntry[str], content: bytes) -> bool:
    status = entry.stat(follow_symlinks=False)
    if not entry.is_file(follow_symlinks=False) or status.st_size != len(content):
        return False
    # Inputs are root's or are backdated, and the script was written as the run began.
    if status.st_uid == 0 or status.st_mtime_ns < os.stat(displays.script_path).st_mtime_ns:
        return False
    with open(entry.path, "rb") as file:
        return file.read() == content


def _show_image(image: Any, title: str | None = None) -> None:
    if displays.show_all_formats:
        displays.show_all_formats(image)
        return
    path = next_path("png")
    image.convert("RGBA").save(path)
    displays.add_image(path)


def _show_plotly(fig: Any, *_: object, **__: object) -> None:
    if displays.show_all_formats:
        displays.show_all_formats(fig)
        return
    _save_plotly_html(fig)
    if notebook.is_on:
        _try_plotly_png(fig)


def _save_plotly_html(figure: Any) -> None:
    importlib.import_module("plotly.io").write_html(figure, next_path("html"))


def _try_plotly_png(figure: Any) -> bool:
    if sandbox_memory_bytes < _MIN_MEMORY_FOR_KALEIDO or not importlib.util.find_spec("kaleido"):
        return False
    path = next_path("png")
    try:
        # plotly warns about kaleido's version, which the code did not choose.
        with warnings.catch_warnings(record=True):
            importlib.import_module("plotly.io").write_image(figure, path)
    except Exception as error:
        # A map, for example, needs the network to be drawn. Its page works all the same.
        print(f"The figure is saved only as HTML, because it could not be drawn: {error}", file=sys.stderr)
        return False
    displays.add_image(path)
    return True


PATCHES: Patches = {
    "PIL.Image": lambda module: setattr(module.Image, "show", _show_image),
    "plotly.basedatatypes": lambda module: setattr(module.BaseFigure, "show", _show_plotly),
    "plotly.io._renderers": lambda module: setattr(module, "show", _show_plotly),
}
