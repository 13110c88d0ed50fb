"""Reads the `name text` lines in which a run's own process reports on a job. They are not trusted."""

from __future__ import annotations

import contextlib

from .constants import MAX_DISPLAY_BYTES, MAX_DISPLAYS
from .link import Message

# Room for the displays, a value and an exception.
_MAX_BYTES = MAX_DISPLAY_BYTES + (3 << 20)


class Report:
    def __init__(self) -> None:
        self._lines = bytearray()
        # False once the process has closed its end, or has said too much.
        self.is_open = True
        self.exit_code: int | None = None
        self.peak_bytes = 0

    def add(self, data: bytes) -> None:
        self._lines += data
        self.is_open = bool(data) and len(self._lines) < _MAX_BYTES
        if data.endswith(b"\n"):
            last = self._lines[self._lines.rfind(b"\n", 0, -1) + 1 :].split(b" ", 2)
            if last[0] == b"exit":
                with contextlib.suppress(ValueError, IndexError):
                    self.peak_bytes = min(max(int(last[2]), 0), 1 << 40) << 10
                    self.exit_code = int(last[1]) & 0xFF

    def shown(self) -> Message:
        """The fields of an `ended` message that come from the run itself."""
        lines = [line.partition(" ")[::2] for line in self._lines.decode(errors="replace").split("\n")]
        latest = dict(lines)
        displays = [text for name, text in lines if name == "display"][:MAX_DISPLAYS]
        return {**{name: latest.get(name) for name in ("value", "repr", "causes", "exception")}, "displays": displays}
