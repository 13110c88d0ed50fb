"""The events and answers that a Python hook's or action's function is given."""

from __future__ import annotations

from typing import Any


class Fields(dict[str, Any]):
    """Takes `event.payload` as well as `event["payload"]`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no field {name!r}") from None
