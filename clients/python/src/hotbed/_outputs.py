"""Reads output files from a byte stream and saves them. Their names come from a sandbox, so they are not trusted."""

import hashlib
import os
import secrets
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from ._errors import HotbedError, cut_off, invalid
from ._results import Output


class Pack:
    """A stream that holds the contents of outputs, one after another."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks, self._unread = chunks, memoryview(b"")

    async def copy(self, output: Output, write: Callable[[memoryview], object]) -> None:
        missing, digest = output.size, hashlib.sha256()
        while missing > 0:
            if not self._unread:
                self._unread = memoryview(await anext(self._chunks, b""))
            if not self._unread:
                raise cut_off(f"it ends within {output.path!r}")
            part, self._unread = self._unread[:missing], self._unread[missing:]
            digest.update(part)
            write(part)
            missing -= len(part)
        if digest.hexdigest() != output.sha256:
            message = f"the output {output.path!r} does not match its checksum"
            raise HotbedError("store_failed", message, "Download it again. If that fails too, run the code again.")

    async def save(self, output: Output, folder: Path) -> Path:
        """Saves an output atomically. A symlink at its path is replaced, not followed."""
        try:
            path = _make_way(folder, output.path)
            partial = path.with_name(f".hotbed-{secrets.token_hex(8)}")
            try:
                with partial.open("xb") as file:
                    await self.copy(output, file.write)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        except OSError as error:
            hint = "The outputs are stored: download them to another folder."
            raise invalid(f"cannot write the output {output.path!r}: {error}", hint) from error
        return path


def _make_way(folder: Path, relative: str) -> Path:
    parts = relative.split("/")
    if any(part in ("", ".", "..") or "\0" in part or os.path.basename(part) != part for part in parts):
        raise invalid(f"the output {relative!r} has no plain relative path", "Get its bytes with `read()`.")
    folder.mkdir(parents=True, exist_ok=True)
    for part in parts[:-1]:
        folder /= part
        if folder.is_symlink():
            raise invalid(f"the output {relative!r} would be written through a link", "Download to another folder.")
        folder.mkdir(exist_ok=True)
    return folder / parts[-1]
