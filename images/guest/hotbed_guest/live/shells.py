"""Starts a login shell that waits for its code. Starting takes longer than many a command, so it can be done ahead."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
import termios
from typing import NoReturn

from .. import installs, program, user
from ..link import Message
from . import folders
from .connection import DATA, STDERR

_CODE_DESCRIPTOR = 99
# With -N, bash reads in blocks. The code begins on line 1.
_WAIT_FOR_CODE = (
    f'read -rN 99999999 -u {_CODE_DESCRIPTOR}; exec {_CODE_DESCRIPTOR}<&-; SECONDS=0; eval "unset REPLY; $REPLY"'
)
_OWN_PROFILES = (".bash_profile", ".bash_login", ".profile")


def setup_of(request: Message) -> object:
    """All that a shell takes in before its code. None if the session's own files could have a say in that."""
    variables = request["variables"]
    home = variables.get("HOME", folders.home())
    has_profile = any(os.path.lexists(f"{home}/{name}") for name in _OWN_PROFILES)
    if has_profile or "BASH_ENV" in {*variables, *os.environ} or request["terminal"] or request["stdin"] is not None:
        return None
    folder = folders.check_enterable(request["folder"] or "~")
    return folder, os.stat(folder).st_ino, variables, request["keeps_stdin_open"]


class Shell:
    def __init__(self, request: Message) -> None:
        self.stdin: int | None = None
        # The kind of frame for each output.
        self.outputs: dict[int, int] = {}
        folder = folders.check_enterable(request["folder"] or "~")
        streams = self._open_terminal(request["terminal"]) if request["terminal"] else self._open_pipes(request)
        for descriptor in self._own_ends():
            os.set_blocking(descriptor, False)

        (code, self._code), (begun, beginning) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if not self.pid:
            _become(streams, code, folder, request)
        for descriptor in {*streams, code, beginning}:
            os.close(descriptor)
        # A signal may follow at once, and must find the process in its own group.
        os.read(begun, 1)
        os.close(begun)

    def give(self, code: str) -> None:
        with contextlib.suppress(BrokenPipeError), open(self._code, "wb") as pipe:
            pipe.write(code.encode())

    def discard(self) -> None:
        for descriptor in (self._code, *self._own_ends()):
            os.close(descriptor)

    def _own_ends(self) -> list[int]:
        return [*self.outputs, *([] if self.stdin is None else [self.stdin])]

    def _open_terminal(self, size: Message) -> list[int]:
        self.stdin, theirs = os.openpty()
        resize(self.stdin, size)
        self.outputs[os.dup(self.stdin)] = DATA
        return [theirs] * 3

    def _open_pipes(self, request: Message) -> list[int]:
        if request["keeps_stdin_open"]:
            stdin, self.stdin = os.pipe()
        elif request["stdin"] is None:
            stdin = os.open(os.devnull, os.O_RDONLY)
        else:
            stdin = os.open(folders.write_script(f"{request['run']}.stdin", request["stdin"]), os.O_RDONLY)
        stdout, stderr = os.pipe(), os.pipe()
        self.outputs.update({stdout[0]: DATA, stderr[0]: STDERR})
        return [stdin, stdout[1], stderr[1]]


def _become(streams: list[int], code: int, folder: str, request: Message) -> NoReturn:
    try:
        os.setsid()
        for number, descriptor in (*enumerate(streams), (_CODE_DESCRIPTOR, code)):
            os.dup2(descriptor, number)
        if request["terminal"]:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        user.become()
        os.chdir(folder)
        if installs.is_allowed:
            installs.activate()
        os.environ.update({**folders.variables(), **request["variables"], "PWD": folder})
        os.environ["HOTBED_PATH"] = os.environ.get("PATH", os.defpath)
        program.become_command(["/bin/bash", "-l", "-c", _WAIT_FOR_CODE])
    except (OSError, ValueError) as error:
        os.write(2, f"The command could not start: {error}\n".encode())
    finally:
        os._exit(126)


def resize(terminal: int, size: Message) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", size["rows"], size["columns"], 0, 0))
