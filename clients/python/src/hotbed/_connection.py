"""Sends requests and reads the responses as JSON, pages, events or bytes. It retries only if code cannot run twice."""

import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, TypeVar

import httpx

from ._errors import HotbedError, cut_off, from_problem, invalid, unavailable
from ._launch import start_service
from ._results import Json
from ._settings import Settings
from ._wire import Content, Wire

T = TypeVar("T")

# The query of every call that returns a run.
WITH_REPORT: Json = {"report": "true"}

_EVENT_STREAM = "text/event-stream"
_PAGE_ITEMS = 1000
_LONGEST_WAIT_SECONDS = 60
_RECONNECT_SECONDS = 0.25
# Enough attempts to outlast a restart of the local service: the old one stops, none answers, and a new one starts.
_RESTARTS = 6

# Parsing a URL is slow, and most calls use the same few URLs.
_parse_url = lru_cache(maxsize=64)(httpx.URL)


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: Json = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    content: Callable[[], Content] = bytes
    """Returns the request's body. It is called again for each attempt."""

    @property
    def is_repeatable(self) -> bool:
        return self.method == "GET" or "Idempotency-Key" in self.headers


def encode(body: Json) -> bytes:
    try:
        return json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        hint = "Pass only valid text, finite numbers, booleans, None, lists and dicts. Other data goes in `inputs`."
        raise invalid(f"the request cannot be written as JSON: {error}", hint) from error


def post(path: str, body: Json, headers: dict[str, str], query: Json | None = None) -> Call:
    content = encode(body)
    return Call("POST", path, query or {}, {"Content-Type": "application/json", **headers}, lambda: content)


class Connection:
    def __init__(self, settings: Settings, wire: Wire) -> None:
        self.settings, self.wire = settings, wire
        self._headers = {} if settings.token is None else {"Authorization": f"Bearer {settings.token}"}

    async def json(self, call: Call) -> Json:
        return await self._send(call, self._read_json, {})

    async def items(self, path: str, query: Json) -> AsyncGenerator[Json, None]:
        cursor = None
        while True:
            page = await self.json(Call("GET", path, {**query, "limit": _PAGE_ITEMS, "cursor": cursor}))
            for item in page["items"]:
                yield item
            if (cursor := page["next"]) is None:
                return

    async def chunks(self, call: Call, accepted: str = "*/*") -> AsyncGenerator[bytes, None]:
        response = await self._send(call, _unread, {"Accept": accepted})
        try:
            async for chunk in self.wire.chunks(response):
                yield chunk
        except httpx.RequestError as error:
            raise cut_off(repr(error)) from error
        finally:
            await self.wire.release(response)

    async def events(self, call: Call) -> AsyncGenerator[tuple[str, Any], None]:
        """Yields the name and the data of each server-sent event. The last event is `result`."""
        pending, result = bytearray(), None
        async with aclosing(self.chunks(call, _EVENT_STREAM)) as chunks:
            async for chunk in chunks:
                pending += chunk
                if b"\n" not in chunk:
                    continue
                # httpx's line iterator is not used, because it also splits at separators that JSON leaves unescaped.
                *lines, pending = pending.split(b"\n")
                for event in (json.loads(line[5:]) for line in lines if line.startswith(b"data:")):
                    name, data = event.popitem()
                    if name == "error":
                        raise from_problem(data)
                    if name == "result":
                        result = data
                    else:
                        yield name, data
        if result is None:
            raise cut_off("it has no result")
        yield "result", result

    async def _send(self, call: Call, read: Callable[[httpx.Response], Awaitable[T]], headers: dict[str, str]) -> T:
        url, headers = self._url(call), self._headers | call.headers | headers
        socket, retries, restarts = self.settings.socket, self.settings.retries, 0
        while True:
            may_restart = restarts < _RESTARTS
            try:
                response = await self.wire.send(call.method, url, headers, call.content())
                if response.is_success:
                    return await read(response)
                refusal = await self._read_refusal(response)
            except httpx.RequestError as error:
                is_unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                if is_unsent and socket and may_restart:
                    restarts += 1
                    await self.wire.offload(partial(start_service, socket))
                elif call.is_repeatable and retries > 0:
                    retries -= 1
                    await self.wire.sleep(_RECONNECT_SECONDS)
                else:
                    raise (self._unreachable(error) if is_unsent else cut_off(repr(error))) from error
                continue
            wait = 1 if refusal.retry_after is None else refusal.retry_after
            if refusal.code == "service_stopping" and socket and may_restart:
                restarts += 1
                await self.wire.sleep(_RECONNECT_SECONDS)
            elif response.status_code == 429 and retries > 0 and wait <= _LONGEST_WAIT_SECONDS:
                retries -= 1
                await self.wire.sleep(wait)
            else:
                raise refusal

    def _url(self, call: Call) -> httpx.URL:
        query = {"workspace": self.settings.workspace, **call.query}
        given = httpx.QueryParams({name: value for name, value in query.items() if value is not None})
        return _parse_url(f"{self.settings.url}/v1/{call.path}{'?' if given else ''}{given}")

    async def _read_json(self, response: httpx.Response) -> Json:
        try:
            body = b"".join([chunk async for chunk in self.wire.chunks(response)])
        finally:
            await self.wire.release(response)
        try:
            return dict(json.loads(body))
        except (TypeError, ValueError):
            raise self._foreign(response) from None

    async def _read_refusal(self, response: httpx.Response) -> HotbedError:
        try:
            return from_problem((await self._read_json(response))["error"])
        except (KeyError, TypeError):
            raise self._foreign(response) from None

    def _foreign(self, response: httpx.Response) -> HotbedError:
        message = f"{self.settings.url} answered {response.status_code}, and not as hotbed does"
        return unavailable(message, "Check the URL, and any proxy before the service.")

    def _unreachable(self, error: httpx.RequestError) -> HotbedError:
        if socket := self.settings.socket:
            return unavailable(f"no service answers at {socket}: {error!r}", "See service.log in that folder.")
        hint = "Check the URL, and that `hotbed serve --listen` is running there."
        return unavailable(f"cannot reach {self.settings.url}: {error!r}", hint)


async def _unread(response: httpx.Response) -> httpx.Response:
    return response
