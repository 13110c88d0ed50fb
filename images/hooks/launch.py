"""Calls a Python action's `handle` with the event on stdin."""

from __future__ import annotations

import asyncio
import inspect
import json
import os
import runpy
import socket
import sys
import traceback
from collections.abc import Awaitable, Callable, Generator
from typing import Any

from hotbed_fields import Fields

_HOST, _, _PORT = os.environ.pop("HOTBED_ACTION_ENDPOINT").partition(":")


class ToolError(Exception):
    """Raised when a request is refused or its run does not succeed. In the second case, `run` holds that run."""

    def __init__(self, answer: Fields) -> None:
        super().__init__(f"{answer.error.message}\n{answer.error.hint}".strip())
        self.code, self.run = answer.error.code, answer.get("run")


def _ask(request: str) -> Any:
    with socket.create_connection((_HOST, int(_PORT))) as connection, connection.makefile("rb") as reader:
        connection.sendall(request.encode() + b"\n")
        answer = json.load(reader, object_hook=Fields)
    if "error" in answer:
        raise ToolError(answer)
    return answer.result


def _request(**fields: object) -> str:
    return json.dumps(fields, default=str, allow_nan=False)


class _Done:
    def __await__(self) -> Generator[None, None, None]:
        yield


class Tools:
    def __getitem__(self, name: str) -> Callable[..., Awaitable[Any]]:
        def call(input: dict[str, Any] | None = None, /, **more: Any) -> Awaitable[Any]:
            # The request starts immediately, so that it is sent even if nothing awaits it.
            request = _request(type="tool", name=name, input={**(input or {}), **more})
            return asyncio.get_running_loop().run_in_executor(None, _ask, request)

        return call

    __getattr__ = __getitem__


class Context:
    tools = Tools()
    ToolError = ToolError

    def audit(self, name: str, data: object = None) -> _Done:
        """Records an audit note. The result may be awaited, but need not be."""
        _ask(_request(type="audit", name=name, data=data))
        return _Done()


async def main(path: str) -> None:
    event = json.load(sys.stdin, object_hook=Fields)
    try:
        outcome = runpy.run_path(path, run_name="action")["handle"](event, Context())
        if inspect.isawaitable(outcome):
            await outcome
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != path:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)


asyncio.run(main(os.path.join(os.path.dirname(__file__), "action.py")))
