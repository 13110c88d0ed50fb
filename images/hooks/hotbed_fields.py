"""The dict type of the events and tool results that a Python hook or action receives."""

from __future__ import annotations

from typing import Any


class Fields(dict[str, Any]):
    """A dict that allows `event.payload` as well as `event["payload"]`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no field {name!r}") from None
