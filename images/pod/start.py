"""Process 1 of a pod. It takes an exec's stream, sets what a pod's spec cannot, and becomes the guest."""

import contextlib
import json
import os
import re
import resource
import socket
import sys

PATIENCE_SECONDS = 300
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


def close_mounts(writable: list[str]) -> None:
    """The termination log and an image's volumes lie on the node's disk, where no cap holds and nothing wipes."""
    for row in rows("/proc/self/mountinfo"):
        path = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), row[4])
        if row[5].startswith("rw") and path not in writable and not OF_THE_KERNEL.match(path):
            if os.path.isdir(path) or os.path.isfile(path):
                os.chown(path, 0, 0)
                os.chmod(path, 0o700 if os.path.isdir(path) else 0o644)


settings = json.loads(sys.argv[1])
take_stream()
for process in filter(str.isdigit, os.listdir("/proc")):
    lower_memory_score(int(process))
close_mounts(settings["writable"])
open_files = min(settings["open_files"], resource.getrlimit(resource.RLIMIT_NOFILE)[1])
resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
variables = {name: value for name, value in os.environ.items() if not name.startswith("KUBERNETES_")}
os.execvpe("python3", ["python3", "-c", sys.argv[2]], variables)
