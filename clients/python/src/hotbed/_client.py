"""The client's calls. The sync client makes the same ones, on a wire that blocks."""

from __future__ import annotations

import io
import os
import re
import uuid
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from . import _inputs, _settings
from ._connection import Call, Connection, post
from ._errors import HotbedError, invalid
from ._outputs import Pack
from ._request import RunOptions, RunRequest
from ._results import (
    Environment,
    Output,
    Run,
    RunSummary,
    Selection,
    Snippet,
    SnippetTool,
    Update,
    Upload,
    parse,
    parse_environment,
    parse_run,
    parse_selection,
)
from ._wire import AsyncWire

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

RETRIES = 2


class Calls:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def run(self, code: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """Runs code or a snippet to its end. The run is cancelled if the caller leaves, unless it has a key."""
        [run] = [event async for event in self._submit(code, options, is_live=False)]
        assert isinstance(run, Run)
        return run

    def stream(self, code: str | None = None, **options: Unpack[RunOptions]) -> AsyncGenerator[Update | Run, None]:
        """As `run`, but yields updates as they come, and last the run."""
        return self._submit(code, options, is_live=True)

    async def start(self, code: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """Returns as soon as the run is accepted."""
        request = await self._request(code, options, wait=False)
        return parse_run(await self._connection.json(await self._call(request)))

    async def get(self, run: RunSummary | str) -> Run:
        """The run as it stands."""
        return parse_run(await self._connection.json(Call("GET", _run_path(run))))

    async def wait(self, run: RunSummary | str) -> Run:
        """The run once it has ended."""
        return parse_run(await self._connection.json(Call("GET", f"{_run_path(run)}/follow")))

    def follow(self, run: RunSummary | str) -> AsyncGenerator[Update | Run, None]:
        """As `wait`, but yields updates as they come, and last the run."""
        return self._events(Call("GET", f"{_run_path(run)}/follow"))

    async def cancel(self, run: RunSummary | str) -> Run:
        """Stops a run, which keeps what it has printed and written."""
        return parse_run(await self._connection.json(Call("POST", f"{_run_path(run)}/cancel")))

    async def runs(
        self, *, chat: str | None = None, message: str | None = None, agent: str | None = None
    ) -> AsyncGenerator[RunSummary, None]:
        """Newest first."""
        async for item in self._connection.items("runs", {"chat": chat, "message": message, "agent": agent}):
            yield parse(RunSummary, item)

    async def outputs(
        self, *, chat: str | None = None, message: str | None = None, agent: str | None = None
    ) -> AsyncGenerator[Output, None]:
        """The newest run's first."""
        async for item in self._connection.items("outputs", {"chat": chat, "message": message, "agent": agent}):
            yield parse(Output, item)

    async def read(self, output: Output) -> bytes:
        content = io.BytesIO()
        async with aclosing(self._connection.chunks(Call("GET", _output_path(output)))) as chunks:
            await Pack(chunks).copy(output, content.write)
        return content.getvalue()

    async def download(self, source: RunSummary | Output | str, folder: str | os.PathLike[str]) -> list[Path]:
        """Saves one output, or all of a run's, under their own paths in the folder. Files there are replaced."""
        outputs: Iterable[Output]
        if isinstance(source, Output):
            outputs, path = [source], _output_path(source)
        else:
            run = source if isinstance(source, Run) and source.has_ended else await self.get(source)
            if not run.has_ended:
                raise HotbedError("conflict", f"the run `{run.id}` has not ended", "Call `wait()` first.")
            outputs, path = run.outputs, f"{_run_path(run)}/pack"
        async with aclosing(self._connection.chunks(Call("GET", path))) as chunks:
            pack = Pack(chunks)
            return [await pack.save(output, Path(folder)) for output in outputs]

    async def upload(self, source: str | os.PathLike[str] | bytes) -> Upload:
        """Stores a file or bytes, for any number of runs to take as an input."""
        file = _inputs.find_one(source)
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(file.size)}
        stored = await self._connection.json(Call("POST", "files", headers=headers, content=file.chunks))
        return parse(Upload, stored, name=file.name or None)

    async def delete_upload(self, upload: Upload | str) -> None:
        await self._connection.json(
            Call("DELETE", f"files/{_name(upload.id if isinstance(upload, Upload) else upload)}")
        )

    async def select(self, task: str, *, code: str | None = None, files: Iterable[str] = ()) -> Selection:
        """Chooses the environment for a task, with the help of its code and its input files' names."""
        body = {"task": task, "code": code, "files": [files] if isinstance(files, str) else list(files)}
        return parse_selection(await self._connection.json(post("select", body, {})))

    async def fire(self, event: str, /, **fields: Any) -> dict[str, Any]:
        """Reports an event to its hooks and actions. The decision has `continue`, `stopReason` and any rewrite."""
        return await self._connection.json(post(f"events/{_name(event)}", fields, {}))

    async def environments(self) -> list[Environment]:
        """Those in which the caller may run code."""
        return [parse_environment(item) async for item in self._connection.items("environments", {})]

    async def environment(self, name: str) -> Environment:
        return parse_environment(await self._connection.json(Call("GET", f"environments/{_name(name)}")))

    async def snippets(self) -> list[Snippet]:
        """Those that are assigned to the caller."""
        return [parse(Snippet, item) async for item in self._connection.items("snippets", {})]

    async def tools(self) -> list[SnippetTool]:
        """The snippets that the caller may run, with tool names and schemas that model providers accept."""
        return [parse(SnippetTool, item) async for item in self._connection.items("tools", {})]

    def session(self, **options: Unpack[RunOptions]) -> AsyncSession:
        """Runs that share variables and files, in a new chat unless one is named. The options apply to each."""
        return AsyncSession(self, options)

    async def close(self) -> None:
        await self._connection.wire.close()

    async def _submit(self, code: str | None, options: RunOptions, is_live: bool) -> AsyncGenerator[Update | Run, None]:
        whole = await self._request(code, options, wait=True)
        for request in await self._attempts(whole):
            try:
                call = await self._call(request)
                if is_live:
                    async with aclosing(self._events(call)) as events:
                        async for event in events:
                            yield event
                else:
                    yield parse_run(await self._connection.json(call))
                return
            except HotbedError as error:
                # Unless the session has lost its inputs since it listed them, in which case nothing ran.
                if request is whole or error.code not in ("conflict", "invalid_input"):
                    raise

    async def _request(self, code: str | None, options: RunOptions, wait: bool) -> RunRequest:
        inputs = options.get("inputs")
        found = [] if inputs is None else await self._connection.wire.offload(lambda: _inputs.find(inputs))
        return RunRequest.of(code, options, found, wait)

    async def _attempts(self, whole: RunRequest) -> list[RunRequest]:
        if not whole.may_spare_inputs:
            return [whole]
        held = [item async for item in self._connection.items(f"sessions/{_name(whole.fields['chat'])}/inputs", {})]
        spared = await self._connection.wire.offload(lambda: whole.without(held))
        return [whole] if spared == whole else [spared, whole]

    async def _call(self, request: RunRequest) -> Call:
        return await self._connection.wire.offload(request.call) if request.local_bytes else request.call()

    async def _events(self, call: Call) -> AsyncGenerator[Update | Run, None]:
        async with aclosing(self._connection.events(call)) as events:
            async for name, data in events:
                yield parse_run(data) if name == "result" else Update(name, data)


class AsyncHotbed(Calls):
    """As `Hotbed`, for one asyncio event loop."""

    def __init__(
        self, url: str | None = None, *, token: str | None = None, workspace: str | None = None, retries: int = RETRIES
    ) -> None:
        settings = _settings.resolve(url, token, workspace, retries)
        super().__init__(Connection(settings, AsyncWire(settings)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSession:
    def __init__(self, calls: Calls, options: RunOptions) -> None:
        chat = options.get("chat")
        self.chat = uuid.uuid4().hex if chat is None else _name(chat)
        self._calls, self._options = calls, options

    async def run(self, code: str | None = None, **options: Unpack[RunOptions]) -> Run:
        return await self._calls.run(code, **self._with(options))

    def stream(self, code: str | None = None, **options: Unpack[RunOptions]) -> AsyncGenerator[Update | Run, None]:
        return self._calls.stream(code, **self._with(options))

    async def start(self, code: str | None = None, **options: Unpack[RunOptions]) -> Run:
        return await self._calls.start(code, **self._with(options))

    async def close(self) -> None:
        """Drops the state, and cancels the live runs. Outputs stay."""
        try:
            await self._calls._connection.json(Call("DELETE", f"sessions/{self.chat}"))
        except HotbedError as error:
            if error.code != "not_found":
                raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _with(self, options: RunOptions) -> RunOptions:
        return {**self._options, **options, "chat": self.chat, "keep_state": True}


def _name(text: str) -> str:
    """Checked here because it goes into a URL's path."""
    if not (isinstance(text, str) and re.fullmatch(r"(?!\.)[A-Za-z0-9_.-]{1,128}", text)):
        hint = "Use a str of 1 to 128 ASCII letters, digits, '-', '_' and '.', with no dot first."
        raise invalid(f"{text!r} cannot be a name or id", hint)
    return text


def _run_path(run: RunSummary | str) -> str:
    return f"runs/{_name(run.id if isinstance(run, RunSummary) else run)}"


def _output_path(output: Output) -> str:
    return f"{_run_path(output.run)}/outputs/{quote(output.path, safe='')}"
