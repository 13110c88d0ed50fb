"""Large files, and many small ones."""

import filecmp
import functools
import http.server
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path
from statistics import median

from . import peers
from .jobs import EMPTY, Job
from .timing import median_ms, ms, once_ms, print_head, print_row
from .ways import ENVIRONMENT, Ways

GIGABYTE = 1 << 30
WRITE = """import os
block = os.urandom(1 << 20)
with open("out.bin", "wb") as file:
    for _ in range(1024): file.write(block)"""
DISCARD = f"""import os
count = 0
while count < {GIGABYTE}: count += len(os.read(0, 1 << 20))
os.write(1, b"!")
block = os.read(0, 1) * (1 << 20)
for _ in range(1024): os.write(1, block)"""
FETCH = """import requests, time
began = time.perf_counter()
with requests.get("http://localhost:{port}/large.bin", stream=True) as answer:
    size = sum(map(len, answer.iter_content(1 << 20)))
size / (1 << 20) / (time.perf_counter() - began)"""
MANY = 'for number in range(10_000):\n    with open(f"{number}.txt", "w") as file:\n        file.write(f"{number:100}")'


def write_random(path: Path, gigabytes: int) -> Path:
    with open(path, "wb") as file:
        for _ in range(gigabytes * 1024):
            file.write(os.urandom(1 << 20))
        os.fsync(file.fileno())
    return path


def bare_stream_seconds(ways: Ways, large: Path) -> tuple[float, float]:
    """In and out over the engine's own socket, with nothing stored at either end."""
    command = [
        "docker",
        "run",
        "--rm",
        "-di",
        "--log-driver=none",
        "--network=none",
        ways.image,
        "python3",
        "-c",
        DISCARD,
    ]
    container, buffer = subprocess.check_output(command, text=True).strip(), bytearray(1 << 20)
    with socket.socket(socket.AF_UNIX) as stream, open(large, "rb") as file:
        stream.connect(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
        path = f"/containers/{container}/attach?stream=1&stdin=1&stdout=1"
        stream.sendall(f"POST {path} HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n".encode())
        stream.recv(4096)
        marks = [time.perf_counter()]
        stream.sendfile(file)
        stream.recv(9, socket.MSG_WAITALL)
        marks.append(time.perf_counter())
        stream.sendall(b"x")
        while stream.recv_into(buffer):
            last = time.perf_counter()
    return marks[1] - marks[0], last - marks[1]


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_: object, **__: object) -> None:
        pass


async def move_a_gigabyte(ways: Ways, _: int) -> None:
    large, rows = write_random(ways.inputs / "large.bin", 1), []
    for _ in range(3):
        ways.over_http(EMPTY)
        time.sleep(1)
        inward = await once_ms(functools.partial(ways.command, "run", "-c", "", "--input", large))
        time.sleep(3)
        began, run = time.perf_counter(), ways.over_http(Job(WRITE))
        outward = time.perf_counter() - began - run["duration_ms"] / 1000
        ways.ask("runs", "delete", run["id"])
        time.sleep(3)
        rows.append((inward / 1000, outward, *bare_stream_seconds(ways, large)))
    ours_in, ours_out, bare_in, bare_out = map(median, zip(*rows))
    print_head("1 GB, s", "The bare attach stream", "hotbed", "Share of its rate")
    for label, bare, ours in (
        ("In", bare_in, ours_in),
        ("Out", bare_out, ours_out),
        ("Both", bare_in + bare_out, ours_in + ours_out),
    ):
        print_row(label, [f"{bare:.1f}", f"{ours:.1f}", f"{bare / ours:.0%}"])

    began, upload = time.perf_counter(), ways.client.upload(large)
    uploaded = time.perf_counter() - began
    run = ways.client.run(
        'import os, shutil; _ = shutil.copy(os.environ["INPUT_DIR"] + "/large.bin", ".")', inputs=[upload]
    )
    fetched = await once_ms(functools.partial(ways.client.download, run, ways.outputs)) / 1000
    assert filecmp.cmp(ways.outputs / "large.bin", large, shallow=False)
    print(f"\nThe Python client uploads it in {uploaded:.1f} s, and downloads it in {fetched:.1f} s.")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(QuietFiles, directory=str(ways.inputs))) as server:
        threading.Thread(target=server.handle_request).start()
        ways.apply({**ENVIRONMENT, "network": [f"localhost:{server.server_port}"]})
        print(f"From an allowed host: {ways.client.run(FETCH.format(port=server.server_port)).value:.0f} MB/s.")
    ways.apply(ENVIRONMENT)
    print(f"The service's peak memory: {ways.memory_mb('VmHWM:'):.0f} MB.")


async def use_a_stored_input(ways: Ways, rounds: int) -> None:
    upload, firsts = ways.client.upload(write_random(ways.inputs / "huge.bin", 2)), []
    code = 'import os; assert os.path.getsize(os.environ["INPUT_DIR"] + "/huge.bin") == 2 << 30'
    for megabytes in range(9000, 9005):
        # Another cap takes another sandbox.
        run = functools.partial(
            ways.over_http, Job(code), inputs=[{"name": "huge.bin", "file": upload.id}], memory=megabytes << 20
        )
        time.sleep(1)
        firsts.append(await once_ms(run))
    first, later = median(firsts), await median_ms(run, rounds)
    docker = await median_ms(functools.partial(peers.docker_run, ways, EMPTY), rounds)
    print(
        f"The first run on a stored 2 GB input: {ms(first)} ms, "
        f"{first / docker:.1f} times an empty `docker run`. Later ones: {ms(later)} ms."
    )
    ways.client.delete_upload(upload)


async def write_many_outputs(ways: Ways, _: int) -> None:
    source, copy, rows = ways.folder / "many", ways.folder / "copy", []
    source.mkdir()
    subprocess.run(["python3", "-c", MANY], cwd=source, check=True)
    plain = f"cp -r {source} {copy} && sha256sum {copy}/* >/dev/null && sync -f {copy}"
    for _ in range(7):
        row = []
        for way in ("plain", "stored", "copied"):
            shutil.rmtree(copy, ignore_errors=True)
            os.sync()
            time.sleep(1)
            began, own_ms = time.perf_counter(), 0
            if way == "plain":
                subprocess.run(plain, shell=True, check=True)
            elif way == "stored":
                own_ms = ways.over_http(Job(MANY))["duration_ms"]
            else:
                own_ms = json.loads(ways.command("--json", "run", "-c", MANY, "--output", copy))["duration_ms"]
            row.append((time.perf_counter() - began) * 1000 - own_ms)
        rows.append(row)
    plain_ms, *ours = map(median, zip(*rows))
    print_head("10,000 small outputs, ms", "Copy, checksum and sync", "Stored, over HTTP", "Also copied out by the CLI")
    print_row(
        "Without the code's own time", [ms(plain_ms), *(f"{ms(own)} ({own / plain_ms:.1f} times)" for own in ours)]
    )
