"""Lets pip install into the run's home folder, from the index that the service offers.

The image is read-only, so pip is sent to a virtual environment that is layered on the image's packages. That is also
the folder of `pip install --user`.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import site
import sys
from typing import Any

from . import user
from .constants import PACKAGE_INDEX, RUN_HOME
from .imports import Patches

_PREFIX = f"{RUN_HOME}/.local"
_PACKAGES = f"{_PREFIX}/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
_PYTHON = f"{_PREFIX}/bin/python"
_PLAIN_INSTALL = re.compile(r"\s*(?:\S*python[\d.]* -m )?pip3? install((?: +[-\w.]+)+) *(?:#.*)?")
_HARMLESS_OPTIONS = {"-q", "-qq", "-qqq", "--quiet", "--user", "--no-cache-dir", "--break-system-packages"}

is_allowed = False


def make_environment() -> None:
    if not is_allowed:
        return
    interpreter = os.path.realpath(sys.executable)
    # A restored session has one already, which its code may have changed in any way.
    with user.acting(), contextlib.suppress(OSError):
        os.makedirs(_PACKAGES, exist_ok=True)
        os.makedirs(os.path.dirname(_PYTHON), exist_ok=True)
        if os.path.lexists(_PYTHON):
            os.unlink(_PYTHON)
        os.symlink(interpreter, _PYTHON)
        with open(f"{_PREFIX}/pyvenv.cfg", "w") as settings:
            settings.write(f"home = {os.path.dirname(interpreter)}\ninclude-system-site-packages = true\n")
        with open(f"{_PACKAGES}/image.pth", "w") as paths:
            paths.writelines(f"{folder}\n" for folder in site.getsitepackages())


def activate() -> None:
    """Call this only in a run's own process. Root must import nothing from a folder that a run can write to."""
    sys.path.insert(0, _PACKAGES)
    os.environ.pop("PIP_NO_INDEX", None)
    os.environ.update(
        PYTHONPATH=os.pathsep.join(filter(None, (_PACKAGES, os.environ.get("PYTHONPATH")))),
        PATH=f"{os.environ.get('PATH', os.defpath)}:{os.path.dirname(_PYTHON)}",
        PIP_PYTHON=_PYTHON,
        PIP_INDEX_URL=PACKAGE_INDEX,
        # Code that names another index cannot reach it, and finds the packages here after one attempt.
        PIP_EXTRA_INDEX_URL=PACKAGE_INDEX,
        PIP_RETRIES="0",
        PIP_NO_CACHE_DIR="1",
        # The service downloads the whole of a file before it answers.
        PIP_DEFAULT_TIMEOUT="900",
    )


def report_if_already_installed(command: str) -> bool:
    """Answers a plain `pip install` of packages that are all there, without the second that pip takes to start."""
    found = _PLAIN_INSTALL.fullmatch(command)
    ignored = _HARMLESS_OPTIONS if is_allowed else {*_HARMLESS_OPTIONS, "-U", "--upgrade"}
    names = [word for word in found[1].split() if word not in ignored] if found else []
    if not found or not names or any(name.startswith("-") for name in names):
        return False
    metadata = importlib.import_module("importlib.metadata")
    try:
        lines = [f"Requirement already satisfied: {name} ({metadata.version(name)})" for name in names]
    except metadata.PackageNotFoundError:
        return False
    if not re.search(r" (-q+|--quiet)\b", found[1]):
        print(*lines, sep="\n")
    return True


def _patch_pip(module: Any) -> None:
    """Called as a library, pip would end the run's process when it has finished."""

    def main(args: list[str] | None = None) -> int:
        return int(importlib.import_module("subprocess").call([sys.executable, "-m", "pip", *(args or [])]))

    if is_allowed:
        module.main = main


PATCHES: Patches = {"pip": _patch_pip, "pip._internal": _patch_pip, "pip._internal.cli.main": _patch_pip}
