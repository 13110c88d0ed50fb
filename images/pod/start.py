"""Process 1 of a pod. It takes an exec's stream, checks what a pod's spec cannot promise, and becomes the guest."""

import contextlib
import fcntl
import json
import os
import re
import resource
import socket
import struct
import sys

PATIENCE_SECONDS = 300
GET_FLAGS, UP = 0x8913, 1
# Providers round a small volume up.
MAX_EXCESS_BYTES = 16 << 30
OF_THE_KERNEL = re.compile(r"/dev(/pts|/mqueue)?$|/(proc|sys)(/|$)")


def lower_memory_score(pid: int) -> None:
    """A node scores a pod nearly as high as a run. Where it lets a run lower its own, the guest must stay below."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/oom_score_adj", "w") as score:
        score.write("0")


def take_stream() -> None:
    with socket.socket(socket.AF_UNIX) as door:
        door.bind("\0hotbed")
        door.listen(1)
        door.settimeout(PATIENCE_SECONDS)
        with door.accept()[0] as connection:
            for number, descriptor in enumerate(socket.recv_fds(connection, 1, 3)[1]):
                os.dup2(descriptor, number)
                os.close(descriptor)


def rows(path: str) -> list[list[str]]:
    with open(path) as table:
        return [line.split() for line in table]


def ways_out() -> set[str]:
    """The interfaces, other than loopback, that are up or have a route."""
    found = {row[0] for row in rows("/proc/net/route")[1:]}
    with contextlib.suppress(FileNotFoundError):
        found.update(row[-1] for row in rows("/proc/net/ipv6_route"))
    with socket.socket() as control:
        for _, name in socket.if_nameindex():
            if struct.unpack("16xH22x", fcntl.ioctl(control, GET_FLAGS, struct.pack("40s", name.encode())))[0] & UP:
                found.add(name)
    return found - {"lo"}


def close_mounts(writable: list[str]) -> None:
    """The termination log and an image's volumes lie on the node's disk, where no cap holds and nothing wipes."""
    for row in rows("/proc/self/mountinfo"):
        path = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), row[4])
        if row[5].startswith("rw") and path not in writable and not OF_THE_KERNEL.match(path):
            if os.path.isdir(path) or os.path.isfile(path):
                os.chown(path, 0, 0)
                os.chmod(path, 0o700 if os.path.isdir(path) else 0o644)


def check_volume(cap_bytes: int) -> None:
    """Some storage classes give a folder of a shared disk, whatever size is asked for."""
    space = os.statvfs("/tmp")
    is_folder = [row[3] for row in rows("/proc/self/mountinfo") if row[4] == "/tmp"][-1] != "/"
    if is_folder or space.f_blocks * space.f_frsize > 2 * cap_bytes + MAX_EXCESS_BYTES:
        sys.exit("the storage class gave part of a shared disk, which holds no cap; name one that gives block volumes")


checks = json.loads(sys.argv[1])
take_stream()
for process in filter(str.isdigit, os.listdir("/proc")):
    lower_memory_score(int(process))
if checks["is_unplugged"] and (interfaces := ways_out()):
    sys.exit(f"the pod can still reach the network through {', '.join(sorted(interfaces))}")
if checks["volume_bytes"]:
    check_volume(checks["volume_bytes"])
close_mounts(checks["writable"])
open_files = min(checks["open_files"], resource.getrlimit(resource.RLIMIT_NOFILE)[1])
resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
variables = {name: value for name, value in os.environ.items() if not name.startswith("KUBERNETES_")}
os.execvpe("python3", ["python3", "-c", sys.argv[2]], variables)
