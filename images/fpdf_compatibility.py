"""Lets fpdf2 run code that was written for fpdf 1.7, and write any text in its built-in fonts."""

from __future__ import annotations

import functools
import os
import sys
import types
import warnings
from typing import Any

from fpdf import FPDF

_FONTS = "/usr/share/fonts/truetype"
# These have the same metrics as the built-in fonts, so that a page's layout stays as it is.
_LIBERATION = {"helvetica": "Sans", "times": "Serif", "courier": "Mono"}
_STYLES = {"": "Regular", "B": "Bold", "I": "Italic", "BI": "BoldItalic"}
_FALLBACKS = ["dejavu/DejaVuSans.ttf", "wqy/wqy-microhei.ttc", "ancient-scripts/Symbola_hint.ttf"]
# The built-in fonts have the dashes, curly quotes and euro sign of Windows-1252, where Latin-1 has control characters.
_WINDOWS_CHARACTERS = {ord(bytes([code]).decode("cp1252", "replace")): code for code in range(0x80, 0xA0)}

_add_font, _output = FPDF.add_font, FPDF.output
_multi_cell, _normalize_text = FPDF.multi_cell, FPDF.normalize_text


class _Document(bytearray):
    """fpdf 1.7 returned a document as Latin-1 text, which callers then encoded."""

    def encode(self, *_: object, **__: object) -> bytes:
        return bytes(self)


@functools.wraps(_add_font)
def add_font(pdf: Any, *args: object, **options: object) -> None:
    # The fourth parameter was `uni`.
    _add_font(pdf, *args[:3], **options)


@functools.wraps(_output)
def output(pdf: Any, name: Any = "", dest: str = "", **options: object) -> _Document | None:
    document = _output(pdf, "" if dest.upper() == "S" else name, **options)
    return None if document is None else _Document(document)


@functools.wraps(_multi_cell)
def multi_cell(pdf: Any, *args: object, **options: object) -> Any:
    # fpdf2 would stop at the right margin, where the next cell has no room. `ln` is its eighth parameter.
    if len(args) < 8 and not options.keys() & {"ln", "new_x"}:
        options["new_x"] = "LMARGIN"
    return _multi_cell(pdf, *args, **options)


@functools.wraps(_normalize_text)
def normalize_text(pdf: Any, text: str) -> Any:
    if not pdf.is_ttf_font and pdf.core_fonts_encoding == "latin-1" and not text.isascii():
        translated = text.translate(_WINDOWS_CHARACTERS)
        if max(translated) <= "\xff":
            return translated
        if pdf.font_family in _LIBERATION and os.path.isdir(f"{_FONTS}/liberation"):
            _switch_to_unicode_font(pdf)
    return _normalize_text(pdf, text)


def _switch_to_unicode_font(pdf: Any) -> None:
    family = f"Liberation{_LIBERATION[pdf.font_family]}"
    if family.lower() not in pdf.fonts:
        for style, name in _STYLES.items():
            pdf.add_font(family, style, f"{_FONTS}/liberation/{family}-{name}.ttf")
    if not pdf._fallback_font_ids:
        paths = filter(os.path.exists, (f"{_FONTS}/{name}" for name in _FALLBACKS))
        fallbacks = {f"fallback{number}": path for number, path in enumerate(paths)}
        for name, path in fallbacks.items():
            pdf.add_font(name, "", path)
        pdf.set_fallback_fonts(list(fallbacks), exact_match=False)
    pdf.set_font(family, pdf.emphasis)


def _warn_unless_deprecated(message: str, category: type[Warning] = UserWarning, stacklevel: int = 1) -> None:
    """fpdf2 would warn about nearly every line that was written for fpdf 1.7."""
    if category is not DeprecationWarning:
        warnings.warn(message, category, stacklevel + 1)


FPDF.add_font, FPDF.output, FPDF.multi_cell, FPDF.normalize_text = add_font, output, multi_cell, normalize_text
_quieter_warnings = types.SimpleNamespace(**{**vars(warnings), "warn": _warn_unless_deprecated})
for _name in ("fpdf.deprecation", "fpdf.fpdf", "fpdf.html"):
    vars(sys.modules[_name])["warnings"] = _quieter_warnings
