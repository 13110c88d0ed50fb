"""A notebook's `display`: decides how an object is shown, and prints whatever is not a picture."""

from __future__ import annotations

import base64
import builtins
import functools
import json
import sys
from collections.abc import Mapping
from typing import Any

from . import displays, figures, html_text, notebook, pictures, value
from .imports import Patches

_MAX_ROWS, _MAX_COLUMNS = 100, 50
_PICTURE_FORMATS = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/svg+xml": "svg"}
_TEXT_FORMATS = ("text/markdown", "text/latex")
# The methods through which objects offer these formats to a notebook, the preferred one first.
_METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
}


class _Handle:
    """What `display_id=True` returns. Nothing can be redrawn, so an update is another display."""

    def display(self, obj: object, **options: Any) -> None:
        display(obj, **options)

    update = display


def display(*objects: Any, raw: bool = False, display_id: object = None, **_: object) -> _Handle | None:
    for shown in objects:
        if displays.show_all_formats:
            displays.show_all_formats(shown, is_raw=raw)
        elif raw:
            _show_formats(shown, shown.get("text/plain", ""))
        elif not figures.show_figure(shown) and not pictures.show_picture(shown):
            _show_object(shown)
    return _Handle() if display_id else None


def present_value(shown: object) -> None:
    """Displays the value of a run's last line, if that adds to the repr that the result has anyway."""
    if shown is not None and displays.show_all_formats and not figures.is_figure(shown):
        displays.show_all_formats(shown, is_value=True)
        return
    if shown is None or figures.is_figure(shown) or pictures.show_picture(shown):
        return
    if _is_table(shown):
        _add_table(shown, repr(shown))
    elif _says_nothing_in_repr(shown) and (formats := _formats_of(shown)):
        _show_formats(formats, _plain_text(shown))


def _show_object(shown: Any) -> None:
    if _is_table(shown):
        text = repr(shown)
        print(text)
        _add_table(shown, text)
    else:
        _show_formats(_formats_of(shown), _plain_text(shown))


def _is_table(shown: object) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(shown, (getattr(pandas, "DataFrame", ()), getattr(pandas, "Series", ())))


def _add_table(table: Any, text: str) -> None:
    frame = (table.to_frame() if table.ndim == 1 else table).iloc[:_MAX_ROWS, :_MAX_COLUMNS]
    labels = [" ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label) for label in frame.columns]
    index = frame.index
    if index.names != [None] or not index.equals(sys.modules["pandas"].RangeIndex(len(index))):
        labels[:0] = ["" if name is None else str(name) for name in index.names]
        frame = frame.set_axis(range(frame.shape[1]), axis=1).rename_axis([None] * index.nlevels).reset_index()
    rows = [[value.describe_cell(cell) for cell in row] for row in frame.itertuples(index=False, name=None)]
    if not displays.add("table", columns=labels, rows=rows, row_count=len(table), text=text):
        displays.add("text", text=text)


def _says_nothing_in_repr(shown: object) -> bool:
    kind = type(shown)
    return kind.__repr__ is object.__repr__ or kind.__module__.startswith("IPython.")


def _plain_text(shown: Any) -> str:
    """Returns an empty text if the object's repr is not worth showing beside its other formats."""
    if type(shown).__name__ == "Styler":
        return str(shown.to_string(max_rows=_MAX_ROWS))
    return "" if _says_nothing_in_repr(shown) and _offers_formats(shown) else repr(shown)


def _offers_formats(shown: object) -> bool:
    return any(hasattr(type(shown), method) for method in ("_repr_mimebundle_", *_METHODS.values()))


def _formats_of(shown: Any) -> Mapping[str, Any]:
    """Asks for no more than the best format, because each may take long to make."""

    def call(method: str, **options: object) -> Any:
        made = getattr(shown, method)(**options) if hasattr(type(shown), method) else None
        return made[0] if isinstance(made, tuple) else made

    for media_type, method in _METHODS.items():
        if content := call(method):
            return {media_type: content}
    formats = call("_repr_mimebundle_", include=None, exclude=None) or {}
    # A model cannot look at an SVG, and graphviz makes a PNG only on request.
    if "image/svg+xml" in formats and "image/png" not in formats:
        return call("_repr_mimebundle_", include=["image/png"], exclude=None) or formats
    return formats


def _show_formats(formats: Mapping[str, Any], text: str) -> None:
    for media_type, extension in _PICTURE_FORMATS.items():
        if content := formats.get(media_type):
            if isinstance(content, str):
                content = content.encode() if extension == "svg" else base64.b64decode(content)
            return pictures.show_bytes(content, extension)
    html = formats.get("text/html")
    if html:
        text = text or html_text.of(html)
    elif "application/json" in formats:
        text = text or json.dumps(formats["application/json"], ensure_ascii=False, indent=1, default=str)
    text = text or next((formats[kind] for kind in (*_TEXT_FORMATS, "text/plain") if kind in formats), "")
    print(text)
    if not (html and displays.add("html", html=html, text=text)):
        displays.add("text", text=text)
    return None


def _patch_ipython(module: Any) -> None:
    """Without a shell of its own, IPython would print an object's repr, and escape sequences to clear the screen."""
    if notebook.is_on:
        module.display = functools.wraps(module.display)(functools.partial(display))
        module.publish_display_data = lambda data, *_, **__: display(data, raw=True)
        module.clear_output = lambda wait=False: None


def offer_to_cells() -> None:
    vars(builtins)["display"] = display


PATCHES: Patches = {"IPython.core.display_functions": _patch_ipython}
