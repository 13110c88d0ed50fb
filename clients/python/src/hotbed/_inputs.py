"""Finds and reads a run's input files."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ._errors import HotbedError, invalid
from ._results import Json, Output, Upload

Named = str | os.PathLike[str] | Upload | Output
Inputs = Named | Iterable[Named] | Mapping[str, Named | bytes]
"""Paths, uploads or earlier outputs, which keep their names. Use a mapping to choose the names, or to pass bytes."""

CHUNK_BYTES = 256 << 10
_MAX_FILES = 50_000


@dataclass(frozen=True)
class Local:
    """An input whose bytes are on this machine."""

    name: str
    size: int
    source: Path | bytes

    def chunks(self) -> Iterator[bytes]:
        if isinstance(self.source, bytes):
            yield from (self.source[start : start + CHUNK_BYTES] for start in range(0, self.size, CHUNK_BYTES))
            return
        try:
            with self.source.open("rb") as file:
                missing = self.size
                while missing > 0:
                    if not (chunk := file.read(min(missing, CHUNK_BYTES))):
                        raise invalid(f"the input {self.source} shrank while it was being sent", "Try again.")
                    missing -= len(chunk)
                    yield chunk
        except OSError as error:
            raise _unreadable(error) from error

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return digest.hexdigest()


Input = Local | Json
"""A local file, or the JSON that describes any other input in the request."""


def find(inputs: Inputs) -> list[Input]:
    found = (each for name, source in by_name(inputs) for each in _expand(name, source))
    try:
        # Stop at one file over the limit, which is enough for the service to reject the request.
        return list(islice(found, _MAX_FILES + 1))
    except OSError as error:
        raise _unreadable(error) from error


def find_one(source: str | os.PathLike[str] | bytes) -> Local:
    if isinstance(source, bytes):
        return Local("", len(source), source)
    try:
        return _file(_own_name(source), Path(source))
    except OSError as error:
        raise _unreadable(error) from error


def by_name(inputs: Inputs) -> list[tuple[str, Named | bytes]]:
    if isinstance(inputs, Mapping):
        return list(inputs.items())
    sources = [inputs] if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable) else inputs
    return [(_own_name(source), source) for source in sources]


def _own_name(source: object) -> str:
    if isinstance(source, Output):
        return source.path
    if isinstance(source, Upload) and source.name:
        return source.name
    if isinstance(source, str | os.PathLike) and os.fspath(source):
        return os.path.basename(os.path.abspath(source))
    raise invalid(
        f"an input of the type {type(source).__name__} has no name",
        'Pass paths, or name each input, as in inputs={"data.csv": b"1,2"}.',
    )


def _expand(name: str, source: object) -> Iterator[Input]:
    if isinstance(source, Output):
        yield {"name": name, "run": source.run, "path": source.path}
    elif isinstance(source, Upload):
        yield {"name": name, "file": source.id}
    elif isinstance(source, bytes):
        yield Local(name, len(source), source)
    elif not isinstance(source, str | os.PathLike) or not os.fspath(source):
        raise invalid(f"the input {name!r} has no content", "Give a path, bytes, an Upload or an Output.")
    elif (path := Path(source)).is_dir():
        yield from _walk(name, path, path.resolve())
    else:
        yield _file(name, path)


def _walk(name: str, folder: Path, root: Path) -> Iterator[Input]:
    paths = sorted(folder.iterdir())
    if not paths:
        yield {"name": name, "folder": True}
    for path in paths:
        # A symlink in a downloaded folder must not give the code access to other files on this machine.
        if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(root)):
            hint = "Remove the link, or pass its target as an input."
            raise invalid(f"the input {path} is a link, and not to a file in its own folder", hint)
        if path.is_dir():
            yield from _walk(f"{name}/{path.name}", path, root)
        else:
            yield _file(f"{name}/{path.name}", path)


def _file(name: str, path: Path) -> Local:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise invalid(f"the input {path} is not a regular file", "Save its content to a file, or pass it as bytes.")
    # Detect an unreadable file now, before the service starts a run.
    path.open("rb").close()
    return Local(name, status.st_size, path)


def _unreadable(error: OSError) -> HotbedError:
    return invalid(
        f"cannot read an input: {error}", "Check the path. A str is always a path: pass content itself as bytes."
    )
