"""Works out the service's address and the caller's credentials from arguments and environment variables."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from ._errors import invalid

# The shorter of Linux's and macOS's limits.
_MAX_SOCKET_PATH_BYTES = 103


@dataclass(frozen=True)
class Settings:
    url: str
    socket: Path | None
    token: str | None = field(repr=False)
    workspace: str | None
    retries: int


def resolve(url: str | None, token: str | None, workspace: str | None, retries: int) -> Settings:
    url = os.environ.get("HOTBED_URL") or None if url is None else url
    token = os.environ.get("HOTBED_TOKEN") if token is None else token
    workspace = os.environ.get("HOTBED_WORKSPACE") or None if workspace is None else workspace
    if token is not None:
        token = _checked_token(token.strip())
    if url is None:
        return Settings("http://hotbed", _local_socket(), token, workspace, retries)
    return Settings(_checked_url(url.strip()), None, token, workspace, retries)


def _checked_token(token: str) -> str:
    # An empty token must not be treated as no token: on the local socket, a caller without one is the operator.
    if not token:
        raise invalid("the token is empty", "Give what `hotbed token create` printed, or unset HOTBED_TOKEN.")
    if not re.fullmatch("[!-~]+", token):
        raise invalid("the token has spaces or other stray characters", "Give only what `hotbed token create` printed.")
    return token


def _checked_url(text: str) -> str:
    refusal = invalid(
        "the service's URL is not a plain http or https address",
        "Write one such as http://127.0.0.1:8420, and give the token apart.",
    )
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        raise refusal from None
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise refusal
    return str(url).rstrip("/")


def _local_socket() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    home = os.environ.get("HOTBED_HOME") or (state if state.is_absolute() else Path.home() / ".local/state") / "hotbed"
    socket = Path(home).absolute() / "service.sock"
    if len(bytes(socket)) > _MAX_SOCKET_PATH_BYTES:
        raise invalid(f"{socket} is too long a path for a Unix socket", "Set HOTBED_HOME to a short path of your own.")
    return socket
