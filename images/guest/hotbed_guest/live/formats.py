"""Displays an object in all the formats that it offers, by media type, as a notebook's kernel does."""

from __future__ import annotations

import base64
import contextlib
import functools
import importlib.machinery
import importlib.util
import io
import sys
from typing import Any

from .. import displays, figures, value
from ..constants import TOOLS

# A frame's columns by name, and what a figure shows as data.
_COLUMNS, _CHART = "application/vnd.hotbed.columns+json", "application/vnd.hotbed.chart+json"
_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/pdf": "_repr_pdf_",
    "application/json": "_repr_json_",
}
_MAX_CELLS = 200_000


def show(shown: Any, is_raw: bool = False, is_value: bool = False) -> None:
    found = dict(shown) if is_raw else _formats_of(shown)
    formats = {
        media_type: base64.b64encode(content).decode() if isinstance(content, bytes) else content
        for media_type, content in found.items()
        if content is not None
    }
    if not displays.add("formats", formats=formats, is_value=is_value):
        print("A display is left out, because the cell has displayed too much.", file=sys.stderr)


def _formats_of(shown: Any) -> dict[str, Any]:
    formats: dict[str, Any] = {"text/plain": repr(shown)}
    if figures.is_figure(shown):
        picture = io.BytesIO()
        shown.savefig(picture, format="png", bbox_inches="tight")
        return {**formats, "image/png": picture.getvalue(), _CHART: _chart_of(shown)}
    if _is_a(shown, "plotly.basedatatypes", "BaseFigure"):
        return {"text/plain": "Figure", "text/html": shown.to_html(full_html=False, include_plotlyjs="cdn")}
    for media_type, method in _METHODS.items():
        formats[media_type] = _call(shown, method)
    formats.update(_call(shown, "_repr_mimebundle_", include=None, exclude=None) or {})
    if formats["image/png"]:
        formats["image/jpeg"] = None
    if _is_a(shown, "pandas", "DataFrame") and shown.size <= _MAX_CELLS:
        formats[_COLUMNS] = {str(name): list(map(value.describe_cell, cells)) for name, cells in shown.items()}
    elif isinstance(shown, (list, dict)):
        formats["application/json"] = value.as_plain_data(shown)
    return formats


def _is_a(shown: object, module: str, name: str) -> bool:
    return isinstance(shown, getattr(sys.modules.get(module), name, ()))


def _call(shown: object, method: str, **options: object) -> Any:
    made = getattr(shown, method)(**options) if hasattr(type(shown), method) else None
    return made[0] if isinstance(made, tuple) else made


def _chart_of(figure: Any) -> object:
    """None if the figure cannot be parsed, or the image lacks the parser."""
    with contextlib.suppress(Exception):
        return value.as_plain_data(_chart_parser().chart_figure_to_dict(figure))
    return None


@functools.cache
def _chart_parser() -> Any:
    spec = importlib.machinery.PathFinder.find_spec("e2b_charts", [TOOLS, *sys.path])
    assert spec and spec.loader
    parser = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    return parser
