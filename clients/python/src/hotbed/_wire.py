"""The HTTP transports, which are the only difference between the sync and the async client.

The rest of the client is written once, as coroutines. With a `BlockingWire` they never suspend, so they need no event
loop.
"""

import asyncio
import functools
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator, Iterator
from typing import Any, Protocol, TypeVar, cast

import httpx

from ._settings import Settings

T = TypeVar("T")

# Connections are unlimited, so that a cancel request never waits for one that is held by the run it should stop.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)
# Only connecting has a timeout, because a run takes as long as its queue, its build and its own time limit allow.
_EXTENSIONS = {"timeout": httpx.Timeout(None, connect=15).as_dict()}

Content = bytes | Iterator[bytes]


class Wire(Protocol):
    async def send(self, method: str, url: httpx.URL, headers: dict[str, str], content: Content) -> httpx.Response: ...
    def chunks(self, response: httpx.Response) -> AsyncIterator[bytes]: ...
    async def release(self, response: httpx.Response) -> None: ...
    async def sleep(self, seconds: float) -> None: ...
    async def offload(self, work: Callable[[], T]) -> T: ...
    async def close(self) -> None: ...


class BlockingWire:
    def __init__(self, settings: Settings) -> None:
        tls, socket = _tls(settings.url.startswith("https:")), settings.socket
        transport = httpx.HTTPTransport(verify=tls, limits=_LIMITS, uds=str(socket)) if socket else None
        self._http = httpx.Client(verify=tls, limits=_LIMITS, transport=transport)

    async def send(self, method: str, url: httpx.URL, headers: dict[str, str], content: Content) -> httpx.Response:
        request = httpx.Request(method, url, headers=headers, content=content, extensions=_EXTENSIONS)
        return self._http.send(request, stream=True)

    async def chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def release(self, response: httpx.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def close(self) -> None:
        self._http.close()


class AsyncWire:
    def __init__(self, settings: Settings) -> None:
        tls, socket = _tls(settings.url.startswith("https:")), settings.socket
        transport = httpx.AsyncHTTPTransport(verify=tls, limits=_LIMITS, uds=str(socket)) if socket else None
        self._http = httpx.AsyncClient(verify=tls, limits=_LIMITS, transport=transport)

    async def send(self, method: str, url: httpx.URL, headers: dict[str, str], content: Content) -> httpx.Response:
        body = content if isinstance(content, bytes) else self._read_in_threads(content)
        request = httpx.Request(method, url, headers=headers, content=body, extensions=_EXTENSIONS)
        return await self._http.send(request, stream=True)

    def chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def release(self, response: httpx.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def close(self) -> None:
        await self._http.aclose()

    async def _read_in_threads(self, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        while (chunk := await self.offload(lambda: next(chunks, None))) is not None:
            yield chunk


def finish(call: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine to completion without an event loop. The coroutine must use a `BlockingWire`."""
    try:
        call.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("a blocking call has suspended")


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Like `finish`, but for an async generator."""
    try:
        while True:
            yield finish(items.asend(None))
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


@functools.cache
def _tls(needs_roots: bool) -> ssl.SSLContext:
    """Loads the root certificates only if they are needed, because that takes longer than many runs do."""
    return httpx.create_ssl_context() if needs_roots else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
