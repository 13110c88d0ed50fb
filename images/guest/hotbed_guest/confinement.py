"""Proves that the sandbox is confined as the service has asked, since an engine may accept a setting and ignore it."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import socket
import stat
import struct
from typing import NamedTuple

from . import cgroup, scratch, user
from .constants import HOOK_HOME
from .link import Message

_PR_SET_NO_NEW_PRIVS = 38
_GET_INTERFACE_FLAGS, _IS_UP = 0x8913, 1
_LARGEST_PAGE_BYTES = 64 << 10
# These hold no data, or only root can write to them.
_OF_THE_KERNEL = re.compile(r"/dev(/pts)?$|/(proc|sys)(/|$)")


class Unconfined(Exception):
    pass


class _Mount(NamedTuple):
    kind: str
    is_writable: bool
    # Otherwise it is a folder of a larger file system.
    is_whole: bool


def forbid_new_privileges() -> None:
    """Podman is not asked for this, because its AppArmor profile would then deny all signals."""
    if user.libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0):
        raise Unconfined("a process in it could gain privileges")


def prove(settings: Message) -> str:
    """Returns what it has seen. Call it before anything is written."""
    expected, mounts = settings["confinement"], _mounts()
    writable = [*scratch.WRITABLE, *([HOOK_HOME] if settings["home_bytes"] else [])]
    return "; ".join(
        [
            prove_limits(settings),
            _prove_scratch(mounts.get(scratch.ROOT), expected),
            _prove_mounts(mounts, writable),
            _prove_no_network() if expected["is_unplugged"] else "a network that the cluster's policy must close",
        ]
    )


def prove_limits(settings: Message) -> str:
    expected = settings["confinement"]
    if not expected["sees_cgroup"]:
        return "limits that only its engine can see"
    memory, cores, processes = cgroup.memory_limit(), cgroup.core_limit(), cgroup.process_limit()
    if memory is None or abs(memory - settings["memory_bytes"]) >= _LARGEST_PAGE_BYTES:
        raise Unconfined(f"its memory limit is {_size(memory)}, and not {_size(settings['memory_bytes'])}")
    if cgroup.may_swap():
        raise Unconfined("it may use swap beyond its memory limit")
    if cores is None or cores > expected["cores"]:
        raise Unconfined(f"its limit on cores is {cores or 'unset'}, and not {expected['cores']}")
    if expected["limits_processes"] and (processes is None or processes > settings["processes"]):
        raise Unconfined(f"its limit on processes is {processes or 'unset'}, and not {settings['processes']}")
    return f"limits of {_size(memory)}, {cores:g} CPU and {processes or 'any number of'} processes"


def _prove_scratch(mount: _Mount | None, expected: Message) -> str:
    space = os.statvfs(scratch.ROOT)
    size = space.f_blocks * space.f_frsize
    if not mount or not mount.is_whole or size > expected["largest_scratch_bytes"]:
        raise Unconfined(f"its /tmp is not the scratch space that was asked for, but part of {_size(size)} of storage")
    if expected["scratch_kind"] not in (None, mount.kind):
        raise Unconfined(f"its /tmp is on {mount.kind}, and not on {expected['scratch_kind']}")
    return f"/tmp on {_size(size)} of {mount.kind}"


def _prove_mounts(mounts: dict[str, _Mount], known: list[str]) -> str:
    others = (path for path, mount in mounts.items() if mount.is_writable and path not in known)
    if unknown := [path for path in others if not _OF_THE_KERNEL.match(path) and _may_take_writes(path)]:
        raise Unconfined(f"a run could write to {', '.join(unknown)}, which nothing would limit or wipe")
    return f"nothing writable but {', '.join(path for path in known if path in mounts)}"


def _may_take_writes(path: str) -> bool:
    """For the run's user. A folder that this user can enter might have a writable one anywhere below it."""
    with user.acting(), contextlib.suppress(OSError):
        mode = os.stat(path).st_mode
        return os.access(path, os.X_OK) if stat.S_ISDIR(mode) else stat.S_ISREG(mode) and os.access(path, os.W_OK)
    return False


def _prove_no_network() -> str:
    with socket.socket() as control:
        ways_out = [name for _, name in socket.if_nameindex() if name != "lo" and _is_up(control, name)]
    if ways_out:
        raise Unconfined(f"it can reach the network through {', '.join(ways_out)}")
    return "no network"


def _is_up(control: socket.socket, interface: str) -> bool:
    answer = fcntl.ioctl(control, _GET_INTERFACE_FLAGS, struct.pack("40s", interface.encode()))
    return bool(struct.unpack("16xH22x", answer)[0] & _IS_UP)


def _mounts() -> dict[str, _Mount]:
    """By path. Of several at one path, the last hides the others."""
    mounts = {}
    with open("/proc/self/mountinfo", errors="surrogateescape") as table:
        for row in map(str.split, table):
            path = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), row[4])
            mounts[path] = _Mount(row[row.index("-") + 1], row[5].startswith("rw"), row[3] == "/")
    return mounts


def _size(count: int | None) -> str:
    return "unset" if count is None else f"{count / (1 << 20):,.0f} MB"
