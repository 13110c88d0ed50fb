"""Sets the environment variables of a sandbox or of a run, including the time zone."""

from __future__ import annotations

import os
import time


def update(variables: dict[str, str]) -> None:
    os.environ.update(variables)
    if "TZ" in variables:
        time.tzset()


def put_back(earlier: dict[str, str | None]) -> None:
    """Empties `earlier`, in which None stands for a variable that was not set."""
    while earlier:
        name, text = earlier.popitem()
        os.environ.pop(name, None)
        update({} if text is None else {name: text})


def lacks_time_zone(name: str) -> bool:
    """The C library would silently use UTC for a zone that the image does not have."""
    return not os.path.isfile(f"/usr/share/zoneinfo/{name}")
