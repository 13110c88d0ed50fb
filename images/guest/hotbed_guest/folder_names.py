"""Other names for a run's folders."""

from __future__ import annotations

import builtins
import contextlib
import os

from . import scratch

# In the images that hotbed builds, /mnt/data is a link to this path.
_DATA_LINK = f"{scratch.ROOT}/.data"
_PLACEHOLDERS = ("workspaceid", "chatid", "messageid")
_SPELT_OUT = "/".join([scratch.ROOT, *(f"{{{name}}}" for name in _PLACEHOLDERS)])


def point_mnt_data_at(folder: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_DATA_LINK)
    os.symlink(folder, _DATA_LINK)


def allow_placeholders(run_folder: str, sources: list[str]) -> None:
    """Makes `/tmp/{workspaceid}/{chatid}/{messageid}` the run's folder, in a plain string and in an f-string."""
    if not any("{workspaceid}" in source for source in sources):
        return
    vars(builtins).update(zip(_PLACEHOLDERS, run_folder.split("/")[-len(_PLACEHOLDERS) :]))
    os.makedirs(os.path.dirname(_SPELT_OUT), exist_ok=True)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_SPELT_OUT)
    os.symlink(run_folder, _SPELT_OUT)
