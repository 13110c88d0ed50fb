"""Saves matplotlib's figures to the output folder when they are shown, since a sandbox has no screen.

In a notebook's cell, each chart comes out once, whether the code shows it, saves it, does both or does neither.
"""

from __future__ import annotations

import functools
import os
import sys
import weakref
from typing import Any

from . import displays, notebook, pictures
from .imports import Patches

# matplotlib blames a warning on the nearest caller outside its own modules. That should be the run's code, not this.
__name__ = "matplotlib.hotbed"

_MAX_UNSHOWN = 20

# The figures that have been saved, each with its path if it was saved as a picture among the outputs. An entry holds
# only until the figure changes, which makes it `stale`.
_saved: weakref.WeakKeyDictionary[Any, str | None] = weakref.WeakKeyDictionary()
_last_shown: Any = None


def show_remaining(value: object) -> None:
    """Ends a cell: shows the open figures that it has not saved, and the value of its last line if that is a figure."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    figures = _open_figures(pyplot) if pyplot else []
    unsaved = [figure for figure in figures if not _is_blank(figure) and not _is_saved(figure)]
    for figure in unsaved[:_MAX_UNSHOWN]:
        _show(figure)
    if value is not _last_shown or not unsaved:
        show_figure(value)
    if (count := len(unsaved)) > _MAX_UNSHOWN:
        print(f"Only {_MAX_UNSHOWN} of {count} open figures were saved. Call plt.show() for all.", file=sys.stderr)


def is_figure(shown: object) -> bool:
    return isinstance(shown, getattr(sys.modules.get("matplotlib.figure"), "Figure", ()))


def show_figure(shown: object) -> bool:
    """Returns False for an object that is not a figure."""
    if is_figure(shown):
        _show(shown)
    return is_figure(shown)


def close_all() -> None:
    """Makes the session's next cell draw on a new figure."""
    global _last_shown
    if (pyplot := sys.modules.get("matplotlib.pyplot")) and (figures := _open_figures(pyplot)):
        _last_shown = next((figure for figure in reversed(figures) if not _is_blank(figure)), _last_shown)
        pyplot.close("all")
    # A figure that the next cell shows again must be among that cell's outputs.
    _saved.clear()


def _open_figures(pyplot: Any) -> list[Any]:
    """Unlike `pyplot.figure(number)`, this leaves the current figure as it is."""
    managers = pyplot._pylab_helpers.Gcf.figs
    return [managers[number].canvas.figure for number in sorted(managers)]


def _is_blank(figure: Any) -> bool:
    return all(child is figure.patch for child in figure.get_children())


def _is_saved(figure: Any) -> bool:
    return figure in _saved and not figure.stale and not displays.show_all_formats


def _path_among_outputs(figure: Any) -> str | None:
    return _saved[figure] if _is_saved(figure) else None


def _show(figure: Any, warn: bool = True) -> None:
    global _last_shown
    if notebook.is_on and _is_blank(figure):
        return
    _last_shown = figure
    if displays.show_all_formats:
        displays.show_all_formats(figure)
        return
    path = _path_among_outputs(figure) if notebook.is_on else None
    if not path:
        path = pictures.next_path("png")
        figure.savefig(path, format="png", bbox_inches="tight")
    displays.add_image(path)


def _as_output_picture(target: object) -> str | None:
    if not isinstance(target, (str, os.PathLike)) or "OUTPUT_DIR" not in os.environ:
        return None
    path = os.path.realpath(os.fsdecode(target))
    # Without an extension, matplotlib writes a PNG.
    path += "" if os.path.splitext(path)[1] else ".png"
    is_picture = path.lower().endswith((".png", ".jpg", ".jpeg"))
    return path if is_picture and path.startswith(f"{os.environ['OUTPUT_DIR']}/") else None


def _patch_figure(module: Any) -> None:
    save = module.Figure.savefig

    @functools.wraps(save)
    def savefig(figure: Any, fname: object, *args: object, **options: object) -> None:
        earlier_path = _path_among_outputs(figure)
        save(figure, fname, *args, **options)
        _saved[figure] = earlier_path or _as_output_picture(fname)
        figure.stale = False

    module.Figure.savefig = savefig
    module.Figure.show = _show


def _patch_pyplot(pyplot: Any) -> None:
    save_current = pyplot.savefig

    def show(*_: object, block: bool | None = None, **__: object) -> None:
        # plt.pause() passes block=False for each frame of an animation.
        if sys._getframe(1).f_code is pyplot.pause.__code__:
            return
        for figure in _open_figures(pyplot):
            _show(figure)
        # Act as if the user had closed the windows, so that the next plot starts a new figure.
        if block is not False:
            pyplot.close("all")

    @functools.wraps(save_current)
    def savefig(*args: object, **options: object) -> None:
        # Showing has closed the figure that the code means, so matplotlib would save a new, white one.
        if notebook.is_on and _last_shown is not None and all(map(_is_blank, _open_figures(pyplot))):
            _last_shown.savefig(*args, **options)
        else:
            save_current(*args, **options)

    pyplot.show, pyplot.savefig = show, savefig


PATCHES: Patches = {"matplotlib.figure": _patch_figure, "matplotlib.pyplot": _patch_pyplot}
