"""Builds the HTTP request for a run from its options."""

import base64
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Literal, TypedDict

from ._connection import WITH_REPORT, Call, encode, post
from ._errors import HotbedError, invalid
from ._inputs import CHUNK_BYTES, Input, Inputs, Local
from ._results import Json

_RUN_WITH_INPUTS = "application/vnd.hotbed.run"
# The service's limit on the total size of the inputs that are embedded in a request's JSON.
_MAX_INLINE_BYTES = 8 << 20


class RunOptions(TypedDict, total=False):
    language: Literal["python", "bash"] | None
    snippet: str | None
    """The name of a stored script or function to run instead of code."""
    parameters: Mapping[str, Any] | None
    environment: str | None
    task: str | None
    """A description of the work, which is used to choose the environment."""
    inputs: Inputs | None
    stdin: str | None
    variables: Mapping[str, str] | None
    """Environment variables for the code."""
    chat: str | None
    message: str | None
    user_id: str | None
    """The end user on whose behalf the code runs. It is passed to hooks and actions."""
    timeout: float | str | timedelta | None
    """Seconds, or text such as "5m"."""
    memory: int | str | None
    """Bytes, or text such as "512MB"."""
    storage: int | str | None
    keep_state: bool
    idempotency_key: str | None
    """Repeating a request with the same key returns the first run. The run continues if its caller disconnects."""


@dataclass(frozen=True)
class RunRequest:
    fields: Json
    key: str | None
    inputs: list[Input]

    @classmethod
    def of(cls, code: str | None, options: RunOptions, inputs: list[Input], wait: bool) -> "RunRequest":
        if unknown := options.keys() - RunOptions.__optional_keys__:
            raise TypeError(f"a run has no option {min(unknown)!r}; it has {', '.join(RunOptions.__annotations__)}")
        given: Json = {"code": code, **options, "inputs": None, "wait": wait}
        fields = {name: value for name, value in given.items() if value is not None}
        if isinstance(timeout := fields.get("timeout"), timedelta):
            fields["timeout"] = timeout.total_seconds()
        for name in ("parameters", "variables"):
            if isinstance(fields.get(name), Mapping):
                fields[name] = dict(fields[name])
        key = fields.pop("idempotency_key", None)
        if key is not None and not (isinstance(key, str) and re.fullmatch("[!-~]{1,255}", key)):
            raise invalid("the idempotency key is malformed", "Use a str of 1 to 255 ASCII characters with no space.")
        return cls(fields, key, inputs)

    @property
    def local_bytes(self) -> int:
        return sum(each.size for each in self.inputs if isinstance(each, Local))

    @property
    def outlives_caller(self) -> bool:
        return self.key is not None or not self.fields["wait"]

    @property
    def may_spare_inputs(self) -> bool:
        """Whether files that the session already has may be left out of the request.

        They may not if there is an idempotency key, because a retry must be identical. Nor may they if the caller does
        not wait, because it could not send the files if the session turned out to have lost them.
        """
        in_session = self.fields.get("keep_state") and "chat" in self.fields
        return bool(in_session) and not self.outlives_caller and self.local_bytes > 0

    def without(self, held: list[Json]) -> "RunRequest":
        """Returns a request that sends only the checksum of each file that the session already has."""
        sizes, checksums = {each["size"] for each in held}, {each["sha256"] for each in held}

        def spared(each: Input) -> Input:
            if isinstance(each, Local) and each.size in sizes and (sha256 := each.sha256()) in checksums:
                return {"name": each.name, "sha256": sha256}
            return each

        return replace(self, inputs=[spared(each) for each in self.inputs])

    def call(self) -> Call:
        headers = {} if self.key is None else {"Idempotency-Key": self.key}
        if self.outlives_caller or self.local_bytes == 0:
            return post("runs", {**self.fields, "inputs": self._inline_inputs()}, headers, WITH_REPORT)
        listed = [{"name": each.name, "size": each.size} if isinstance(each, Local) else each for each in self.inputs]
        line = encode({**self.fields, "inputs": listed}) + b"\n"
        size = len(line) + self.local_bytes
        headers = {"Content-Type": _RUN_WITH_INPUTS, "Content-Length": str(size)}
        if size > CHUNK_BYTES:
            return Call("POST", "runs", WITH_REPORT, headers=headers, content=lambda: self._chunks(line))
        whole = b"".join(self._chunks(line))
        return Call("POST", "runs", WITH_REPORT, headers=headers, content=lambda: whole)

    def _inline_inputs(self) -> list[Json]:
        if self.local_bytes > _MAX_INLINE_BYTES:
            raise HotbedError(
                "limit_exceeded",
                f"a run that is started or has a key takes at most {_MAX_INLINE_BYTES >> 20} MB of local inputs",
                "Store the large files with `upload()`, and pass what that returns.",
            )
        return [
            {"name": each.name, "base64": base64.b64encode(b"".join(each.chunks())).decode()}
            if isinstance(each, Local)
            else each
            for each in self.inputs
        ]

    def _chunks(self, line: bytes) -> Iterator[bytes]:
        """Yields the request's body. Small files are combined into one chunk, which saves writes."""
        pending = bytearray(line)
        for chunk in (chunk for each in self.inputs if isinstance(each, Local) for chunk in each.chunks()):
            if len(pending) >= CHUNK_BYTES:
                yield bytes(pending)
                pending.clear()
            pending += chunk
        yield bytes(pending)
