"""The ways in that agents use, and kept state beside a Jupyter kernel."""

import asyncio
import contextlib
import filecmp
import functools
import http.client
import http.server
import inspect
import json
import os
import statistics
import subprocess
import threading
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from hotbed import Hotbed
from jupyter_client.manager import start_new_kernel

from mcp import Client, StdioServerParameters

from .setting import COPY, JOBS, PAUSE_SECONDS, Bench

Calls = dict[str, Callable[[], object]]

SETTLE_SECONDS = 5
DOWNLOAD = """
import requests, time
began = time.perf_counter()
with requests.get("http://localhost:{port}/large.bin", stream=True) as answer:
    size = sum(map(len, answer.iter_content(1 << 20)))
size / (1 << 20) / (time.perf_counter() - began)
"""


class Ways:
    """Each runs code with an input, to success, over a connection that stays open."""

    def __init__(self, bench: Bench, url: str, token: str, mcp: Client) -> None:
        self.bench, self.mcp, self.client = bench, mcp, Hotbed(url, token=token)
        self.connection = http.client.HTTPConnection(url.removeprefix("http://"))
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/vnd.hotbed.run"}

    def calls(self, code: str, source: str | None, **options: Any) -> Calls:
        inputs = [self.bench.inputs / source] if source else []
        ways = {"HTTP": self.over_http, "Python client": self.through_client, "MCP on stdio": self.over_mcp}
        return {name: functools.partial(way, code, inputs, options) for name, way in ways.items()}

    def over_http(self, code: str, inputs: list[Path], options: dict[str, Any]) -> None:
        listed = [{"name": path.name, "size": path.stat().st_size} for path in inputs]
        line = json.dumps({"code": code, "inputs": listed, **options}).encode() + b"\n"
        self.connection.request("POST", "/v1/runs", b"".join([line, *map(Path.read_bytes, inputs)]), self.headers)
        assert json.load(self.connection.getresponse())["status"] == "succeeded"

    def through_client(self, code: str, inputs: list[Path], options: dict[str, Any]) -> None:
        assert self.client.run(code, inputs=inputs, **options).ok

    async def over_mcp(self, code: str, inputs: list[Path], options: dict[str, Any]) -> None:
        result = await self.mcp.call_tool("run_code", {"code": code, "host_paths": list(map(str, inputs)), **options})
        assert not result.is_error


async def medians_ms(calls: Calls, rounds: int, pause: float) -> dict[str, float]:
    """They take turns, after a round that is not counted."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            await asyncio.sleep(pause)
            began = time.perf_counter()
            if inspect.isawaitable(outcome := call()):
                await outcome
            times[name].append((time.perf_counter() - began) * 1000)
    return {name: statistics.median(found[1:]) for name, found in times.items()}


async def rushed_ms(call: Callable[[], object], rounds: int) -> float:
    """Back to back, once that has gone on long enough for the service to settle."""
    began = time.monotonic()
    while time.monotonic() - began < SETTLE_SECONDS:
        await medians_ms({"": call}, 1, 0)
    return (await medians_ms({"": call}, rounds, 0))[""]


def print_row(label: str, medians: dict[str, float], is_first: bool) -> None:
    """The first is the peer."""
    peer, *ours = medians.values()
    if is_first:
        print(f"\n| | {' | '.join(medians)} |\n|---|{'--:|' * len(medians)}")
    print(f"| {label} | {peer:,.1f} ms | {' | '.join(f'{ms:,.1f} ms ({peer / ms:.1f})' for ms in ours)} |", flush=True)


async def time_fresh_runs(ways: Ways, rounds: int) -> None:
    for name, code, source, _ in (job for job in JOBS if job[0].startswith(("empty", "table", "chart"))):
        docker = functools.partial(subprocess.check_output, ways.bench.docker(code, source))
        calls: Calls = {"`docker run --rm`": docker, **ways.calls(code, source)}
        print_row(name, await medians_ms(calls, rounds, PAUSE_SECONDS), name == "empty")


async def time_kept_state(ways: Ways, rounds: int) -> None:
    manager, kernel = start_new_kernel()
    try:
        jupyter = functools.partial(kernel.execute_interactive, "1 + 1", output_hook=lambda _: None)
        calls: Calls = {"Jupyter kernel": jupyter, **ways.calls("1 + 1", None, keep_state=True, chat="bench")}
        print_row("`1 + 1`, 20 ms apart", await medians_ms(calls, 10 * rounds, 0.02), True)
        rushed = {name: await rushed_ms(call, 30 * rounds) for name, call in calls.items()}
        print_row("`1 + 1`, back to back", rushed, False)
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel()


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_: object, **__: object) -> None:
        pass


def move_a_gigabyte(ways: Ways) -> None:
    bench, client, large = ways.bench, ways.client, ways.bench.write_gigabyte()
    marks = [time.perf_counter()]
    upload = client.upload(large)
    marks.append(time.perf_counter())
    run = client.run(COPY, inputs=[upload])
    marks.append(time.perf_counter())
    (copy,) = client.download(run, bench.outputs)
    marks.append(time.perf_counter())
    assert filecmp.cmp(copy, large, shallow=False)
    seconds = ", ".join(f"{end - start:.1f} s" for start, end in zip(marks, marks[1:]))
    print(f"\n1 GB through the Python client: uploaded, copied by a run, downloaded: {seconds}.")

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(QuietFiles, directory=str(bench.inputs))) as server:
        threading.Thread(target=server.handle_request).start()
        definition = bench.folder / "online.yaml"
        definition.write_text(f"{{kind: Environment, name: default, network: ['localhost:{server.server_port}']}}")
        bench.ask("apply", str(definition))
        print(f"1 GB fetched by a run: {client.run(DOWNLOAD.format(port=server.server_port)).value:.0f} MB/s.")
    print(f"The service's peak memory: {bench.peak_memory_mb():.0f} MB.")


@contextlib.asynccontextmanager
async def serve(bench: Bench) -> AsyncIterator[Ways]:
    bench.outputs.mkdir(exist_ok=True)
    token, log = bench.ask("token", "create", "--admin")["token"], bench.folder / "serve.log"
    with log.open("w") as file:
        service = subprocess.Popen([bench.binary, "serve", "--listen", "127.0.0.1:0"], stderr=file)
    while service.poll() is None and not log.read_text().endswith("\n"):
        time.sleep(0.05)
    stdio = StdioServerParameters(
        command=bench.binary, args=["mcp", "--folder", str(bench.inputs)], env=dict(os.environ)
    )
    async with Client(stdio) as mcp:
        yield Ways(bench, json.loads(log.read_text())["url"], token, mcp)
