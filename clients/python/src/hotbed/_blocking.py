"""The sync client. It wraps each method of the async client, and runs it to completion without an event loop."""

from __future__ import annotations

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from . import _settings
from ._client import RETRIES, AsyncSession, Calls
from ._connection import Connection
from ._request import RunOptions
from ._wire import BlockingWire, finish, iterate

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
T = TypeVar("T")


def _returning(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._calls, *args, **kwargs))

    return call


def _yielding(
    method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Any, P], Generator[T, None, None]]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return iterate(method(self._calls, *args, **kwargs))

    return call


class Hotbed:
    """A blocking client that is safe to share between threads.

    `url`, `token` and `workspace` default to HOTBED_URL, HOTBED_TOKEN and HOTBED_WORKSPACE. With no URL, the client
    uses the service on this machine, and starts it if necessary. `retries` is the most times that a request is retried.
    A request is retried only when that is safe.
    """

    def __init__(
        self, url: str | None = None, *, token: str | None = None, workspace: str | None = None, retries: int = RETRIES
    ) -> None:
        self._settings = _settings.resolve(url, token, workspace, retries)
        self._calls = Calls(Connection(self._settings, BlockingWire(self._settings)))

    run = _returning(Calls.run)
    stream = _yielding(Calls.stream)
    start = _returning(Calls.start)
    get = _returning(Calls.get)
    wait = _returning(Calls.wait)
    follow = _yielding(Calls.follow)
    cancel = _returning(Calls.cancel)
    runs = _yielding(Calls.runs)
    outputs = _yielding(Calls.outputs)
    read = _returning(Calls.read)
    download = _returning(Calls.download)
    upload = _returning(Calls.upload)
    delete_upload = _returning(Calls.delete_upload)
    select = _returning(Calls.select)
    fire = _returning(Calls.fire)
    environments = _returning(Calls.environments)
    environment = _returning(Calls.environment)
    snippets = _returning(Calls.snippets)
    tools = _returning(Calls.tools)
    close = _returning(Calls.close)

    def session(self, **options: Unpack[RunOptions]) -> Session:
        """Returns a session, whose runs share variables and files.

        The session uses a new chat unless `chat` is given. The options apply to each of its runs.
        """
        return Session(self._calls.session(**options))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Session:
    def __init__(self, calls: AsyncSession) -> None:
        self.chat, self._calls = calls.chat, calls

    run = _returning(AsyncSession.run)
    stream = _yielding(AsyncSession.stream)
    start = _returning(AsyncSession.start)
    files = _returning(AsyncSession.files)
    read = _returning(AsyncSession.read)
    close = _returning(AsyncSession.close)

    def fork(self, chat: str | None = None) -> Session:
        """Returns an independent copy, with the same options. It uses a new chat unless `chat` is given."""
        return Session(finish(self._calls.fork(chat)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
