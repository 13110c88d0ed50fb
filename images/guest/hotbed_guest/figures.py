"""Patches plotting and image libraries so that `show()` saves to the output folder, since a sandbox has no screen."""

from __future__ import annotations

import itertools
import os
import sys
from typing import Any

from .imports import Patches


def _patch_pyplot(pyplot: Any) -> None:
    def show(*_: object, block: bool | None = None, **__: object) -> None:
        # plt.pause() passes block=False for each frame of an animation.
        if sys._getframe(1).f_code is pyplot.pause.__code__:
            return
        for number in pyplot.get_fignums():
            _save(pyplot.figure(number))
        # Act as if the user had closed the windows, so that the next plot starts a new figure.
        if block is not False:
            pyplot.close("all")

    pyplot.show = show
    pyplot.Figure.show = lambda figure, warn=True: _save(figure)


def _save(figure: Any) -> None:
    figure.savefig(_next_path("png"), format="png", bbox_inches="tight")


def _patch_plotly(types_module: Any) -> None:
    types_module.BaseFigure.show = lambda figure, *_, **__: figure.write_html(_next_path("html"))


def _patch_pillow(image_module: Any) -> None:
    image_module.Image.show = lambda image, title=None: image.convert("RGBA").save(_next_path("png"))


def _next_path(extension: str) -> str:
    paths = (f"{os.environ['OUTPUT_DIR']}/figure-{number}.{extension}" for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


PATCHES: Patches = {
    "matplotlib.pyplot": _patch_pyplot,
    "plotly.basedatatypes": _patch_plotly,
    "PIL.Image": _patch_pillow,
}
