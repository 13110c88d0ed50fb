"""Shows where each of a run's processes stood when it was stopped."""

from __future__ import annotations

import contextlib
import faulthandler
import select
import signal
import socket
import time

from . import user

_SIGNAL = signal.SIGRTMAX - 1
_MAX_PROCESSES = 8
_MAX_LINES = 40
# The code is past its time limit meanwhile, so this is kept short.
_TOTAL_SECONDS = 0.25
_END_OF_ANSWER_SECONDS = 0.01


def answer_on(descriptor: int) -> None:
    """Makes this process and its forks write their stacks when asked, even while they hang outside Python."""
    faulthandler.register(_SIGNAL, descriptor, all_threads=True)


def collect(answers: socket.socket, main_process: int) -> str:
    deadline = time.monotonic() + _TOTAL_SECONDS
    others = [pid for pid in user.processes() if pid != main_process]
    places: dict[str, list[str]] = {}
    for pid in [main_process, *others][:_MAX_PROCESSES]:
        with contextlib.suppress(OSError):
            stack = _ask(pid, answers, deadline) if user.handles(pid, _SIGNAL) else None
            places.setdefault(stack or _command_of(pid), []).append(str(pid))
    sections = (f"Process {', '.join(pids)}, when it was stopped:\n{place}\n" for place, pids in places.items())
    return "".join(sections)


def _ask(pid: int, answers: socket.socket, deadline: float) -> str:
    user.signal_each([pid], _SIGNAL)
    answer = b""
    while (left := deadline - time.monotonic()) > 0:
        is_ready = select.select([answers], [], [], min(left, _END_OF_ANSWER_SECONDS) if answer else left)[0]
        if not is_ready or not (piece := answers.recv(1 << 16)):
            break
        answer += piece
    return "\n".join(_readable(answer.decode(errors="replace"))[:_MAX_LINES])


def _readable(dump: str) -> list[str]:
    """Puts the main thread first, and leaves out the guest's frames and the threads' addresses."""
    lines = []
    for thread in reversed(dump.split("\n\n")):
        frames = [line for line in thread.splitlines() if line.startswith("  File ")]
        frames = [line for line in frames if not line.startswith(('  File "<hotbed_guest', '  File "<string>'))]
        if frames:
            lines += ["Thread (most recent call first):", *frames]
    return lines


def _command_of(pid: int) -> str:
    with open(f"/proc/{pid}/cmdline", errors="replace") as words:
        return "  Running " + words.read(1 << 16).replace("\0", " ").strip()
