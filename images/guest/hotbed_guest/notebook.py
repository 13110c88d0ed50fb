"""Whether a job is treated as a notebook's cell, and how wide the tables are that a cell prints.

The code that a caller sends is a cell. Snippets, hooks and actions are plain scripts.
"""

from __future__ import annotations

import builtins
import linecache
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


def _patch_spawn(spawn: Any) -> None:
    """A spawned worker runs the main script again. A cell without the usual guard does not expect that."""
    describe_parent = spawn.get_preparation_data

    def get_preparation_data(name: str) -> Any:
        data = describe_parent(name)
        if is_on and (path := data.get("init_main_from_path")) and "__name__" not in "".join(linecache.getlines(path)):
            del data["init_main_from_path"]
        return data

    spawn.get_preparation_data = get_preparation_data


PATCHES: Patches = {"pandas": _patch_pandas, "multiprocessing.spawn": _patch_spawn}
