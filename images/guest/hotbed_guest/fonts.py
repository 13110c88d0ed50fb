"""Gives matplotlib the nearest installed font for the fonts of Windows and macOS that code asks for."""

from __future__ import annotations

import importlib
from typing import Any

from .imports import Patches

# Each installed font, with the fonts that it stands in for.
_STANDS_IN_FOR = {
    "Liberation Sans": ["Arial", "Helvetica"],
    "Liberation Serif": ["Times New Roman"],
    "Liberation Mono": ["Courier New"],
    "WenQuanYi Micro Hei": [
        "Arial Unicode MS",
        "Malgun Gothic",
        "Meiryo",
        "Microsoft JhengHei",
        "Microsoft YaHei",
        "MS Gothic",
        "NanumGothic",
        "Noto Sans CJK JP",
        "Noto Sans CJK SC",
        "PingFang SC",
        "SimHei",
        "SimSun",
    ],
}


def _patch_font_manager(module: Any) -> None:
    fonts = module.fontManager.ttflist
    installed = {font.name for font in fonts}
    for font in list(fonts):
        for name in _STANDS_IN_FOR.get(font.name, ()):
            if name not in installed:
                fonts.append(module.FontEntry(**{**vars(font), "name": name}))
    # For any other font, matplotlib falls back on its default, and would say so for every label that it draws.
    logger = importlib.import_module("logging").getLogger(module.__name__)
    logger.addFilter(lambda record: not str(record.msg).startswith("findfont:"))


PATCHES: Patches = {"matplotlib.font_manager": _patch_font_manager}
