"""The async client's methods. The sync client reuses them with a blocking transport."""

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
from ._connection import WITH_REPORT, Call, Connection, post
from ._errors import HotbedError, invalid
from ._outputs import Pack
from ._request import RunOptions, RunRequest
from ._results import (
    Environment,
    Output,
    Run,
    RunSummary,
    Selection,
    SessionFile,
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
        """Runs code or a snippet, and waits for the result.

        If the caller disconnects, the run is cancelled, unless it has an `idempotency_key`.
        """
        [run] = [event async for event in self._submit(code, options, is_live=False)]
        assert isinstance(run, Run)
        return run

    def stream(self, code: str | None = None, **options: Unpack[RunOptions]) -> AsyncGenerator[Update | Run, None]:
        """Like `run`, but yields each `Update` as it arrives, and finally the `Run`."""
        return self._submit(code, options, is_live=True)

    async def start(self, code: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """Starts a run, and returns as soon as the service has accepted it."""
        request = await self._request(code, options, wait=False)
        return parse_run(await self._connection.json(await self._call(request)))

    async def get(self, run: RunSummary | str) -> Run:
        """Returns the run's current state, without waiting for it to end."""
        return parse_run(await self._connection.json(Call("GET", _run_path(run), WITH_REPORT)))

    async def wait(self, run: RunSummary | str) -> Run:
        """Waits for the run to end, and returns it."""
        return parse_run(await self._connection.json(Call("GET", f"{_run_path(run)}/follow", WITH_REPORT)))

    def follow(self, run: RunSummary | str) -> AsyncGenerator[Update | Run, None]:
        """Like `wait`, but yields each `Update` as it arrives, and finally the `Run`."""
        return self._events(Call("GET", f"{_run_path(run)}/follow", WITH_REPORT))

    async def cancel(self, run: RunSummary | str) -> Run:
        """Stops a run. What it has printed and the files that it has written are kept."""
        return parse_run(await self._connection.json(Call("POST", f"{_run_path(run)}/cancel", WITH_REPORT)))

    async def runs(
        self, *, chat: str | None = None, message: str | None = None, agent: str | None = None
    ) -> AsyncGenerator[RunSummary, None]:
        """Lists runs, newest first."""
        async for item in self._connection.items("runs", {"chat": chat, "message": message, "agent": agent}):
            yield parse(RunSummary, item)

    async def outputs(
        self, *, chat: str | None = None, message: str | None = None, agent: str | None = None
    ) -> AsyncGenerator[Output, None]:
        """Lists output files, starting with those of the newest run."""
        async for item in self._connection.items("outputs", {"chat": chat, "message": message, "agent": agent}):
            yield parse(Output, item)

    async def read(self, output: Output) -> bytes:
        content = io.BytesIO()
        async with aclosing(self._connection.chunks(Call("GET", _output_path(output)))) as chunks:
            await Pack(chunks).copy(output, content.write)
        return content.getvalue()

    async def download(self, source: RunSummary | Output | str, folder: str | os.PathLike[str]) -> list[Path]:
        """Saves one output, or all outputs of a run, at their relative paths in `folder`. Replaces existing files."""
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
        """Stores a file or bytes in the service, so that any number of runs can use it as an input."""
        file = _inputs.find_one(source)
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(file.size)}
        stored = await self._connection.json(Call("POST", "files", headers=headers, content=file.chunks))
        return parse(Upload, stored, name=file.name or None)

    async def delete_upload(self, upload: Upload | str) -> None:
        await self._connection.json(
            Call("DELETE", f"files/{_name(upload.id if isinstance(upload, Upload) else upload)}")
        )

    async def select(self, task: str, *, code: str | None = None, files: Iterable[str] = ()) -> Selection:
        """Chooses an environment for a task. The task's code and the names of its input files improve the choice."""
        body = {"task": task, "code": code, "files": [files] if isinstance(files, str) else list(files)}
        return parse_selection(await self._connection.json(post("select", body, {})))

    async def fire(self, event: str, /, **fields: Any) -> dict[str, Any]:
        """Reports an event to its hooks and actions. Returns the decision: `continue`, `stopReason` and any rewrite."""
        return await self._connection.json(post(f"events/{_name(event)}", fields, {}))

    async def environments(self) -> list[Environment]:
        """Lists the environments in which the caller may run code."""
        return [parse_environment(item) async for item in self._connection.items("environments", {})]

    async def environment(self, name: str) -> Environment:
        return parse_environment(await self._connection.json(Call("GET", f"environments/{_name(name)}")))

    async def snippets(self) -> list[Snippet]:
        """Lists the snippets that are assigned to the caller."""
        return [parse(Snippet, item) async for item in self._connection.items("snippets", {})]

    async def tools(self) -> list[SnippetTool]:
        """Lists the snippets that the caller may run, with tool names and schemas that model providers accept."""
        return [parse(SnippetTool, item) async for item in self._connection.items("tools", {})]

    def session(self, **options: Unpack[RunOptions]) -> AsyncSession:
        """Returns a session, whose runs share variables and files.

        The session uses a new chat unless `chat` is given. The options apply to each of its runs.
        """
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
                # If the session has lost its inputs since it listed them, nothing ran. Retry with the files included.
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
                yield parse_run(data) if name == "result" else Update(name, str(data))


class AsyncHotbed(Calls):
    """The async version of `Hotbed`. Use each instance in only one asyncio event loop."""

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

    async def fork(self, chat: str | None = None) -> AsyncSession:
        """Returns an independent copy, with the same options. It uses a new chat unless `chat` is given."""
        copy = AsyncSession(self._calls, {**self._options, "chat": chat})
        await self._calls._connection.json(post(f"sessions/{self.chat}/fork", {"chat": copy.chat}, {}))
        return copy

    async def files(self) -> list[SessionFile]:
        """Lists the files in the session's working folders."""
        listed = self._calls._connection.items(f"sessions/{self.chat}/files", {})
        return [parse(SessionFile, item) async for item in listed]

    async def read(self, file: SessionFile | str) -> bytes:
        """Returns a listed file, or the one at this path in the current working folder. Secrets in it are masked."""
        path, query = (file, {}) if isinstance(file, str) else (file.path, {"message": file.message})
        call = Call("GET", f"sessions/{self.chat}/files/{quote(path, safe='')}", query)
        async with aclosing(self._calls._connection.chunks(call)) as chunks:
            return b"".join([chunk async for chunk in chunks])

    async def close(self) -> None:
        """Discards the session's state, and cancels its unfinished runs. The outputs are kept."""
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
    """Validates a name or an id. The client must do this itself, because the value becomes part of a URL's path."""
    if not (isinstance(text, str) and re.fullmatch(r"(?!\.)[A-Za-z0-9_.-]{1,128}", text)):
        hint = "Use a str of 1 to 128 ASCII letters, digits, '-', '_' and '.', with no dot first."
        raise invalid(f"{text!r} cannot be a name or id", hint)
    return text


def _run_path(run: RunSummary | str) -> str:
    return f"runs/{_name(run.id if isinstance(run, RunSummary) else run)}"


def _output_path(output: Output) -> str:
    return f"{_run_path(output.run)}/outputs/{quote(output.path, safe='')}"
