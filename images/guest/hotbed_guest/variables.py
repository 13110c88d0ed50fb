"""Sets the environment variables of a sandbox or of a run, including the time zone."""

from __future__ import annotations

import os
import time


def update(variables: dict[str, str]) -> None:
    os.environ.update(variables)
    if "TZ" in variables:
        time.tzset()


def lacks_time_zone(name: str) -> bool:
    """The C library would silently use UTC for a zone that the image does not have."""
    return not os.path.isfile(f"/usr/share/zoneinfo/{name}")
