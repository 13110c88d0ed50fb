"""Whether a job is treated as a notebook's cell, and how wide the tables are that a cell prints.

The code that a caller sends is a cell. Snippets, hooks and actions are plain scripts.
"""

from __future__ import annotations

import builtins
import sys
from typing import Any

from .imports import Patches

# Without these, pandas leaves out the columns that would not fit a terminal of 80 characters.
_TABLE_OPTIONS = {"display.max_columns": 50, "display.expand_frame_repr": False}

# True from the start, so that a cell, which is the usual job, has nothing to set up.
is_on = True


def turn_off() -> None:
    global is_on
    is_on = False
    del vars(builtins)["display"]
    if pandas := sys.modules.get("pandas"):
        for name in _TABLE_OPTIONS:
            pandas.reset_option(name)


def _patch_pandas(pandas: Any) -> None:
    # A stored module may also be named `pandas`.
    if is_on and hasattr(pandas, "set_option"):
        for name, setting in _TABLE_OPTIONS.items():
            pandas.set_option(name, setting)


PATCHES: Patches = {"pandas": _patch_pandas}
