"""A service, and each way of running a job in it. Each checks the run's status, and keeps its connection open."""

import contextlib
import functools
import http.client
import json
import os
import signal
import subprocess
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from hotbed import Hotbed

from mcp import Client, StdioServerParameters

from .jobs import Job, write_inputs
from .timing import Call

# The Jupyter kernel needs a package, and all contenders get the same image.
ENVIRONMENT = {"kind": "Environment", "name": "default", "extends": "default", "packages": ["ipykernel==7.4.0"]}


class Service:
    def __init__(self, binary: str, home: Path) -> None:
        self.binary, self.home = binary, home
        self.variables = {**os.environ, "HOTBED_HOME": str(home)}

    def command(self, *arguments: str | Path, stdin: bytes | None = None) -> bytes:
        done = subprocess.run([self.binary, *arguments], env=self.variables, input=stdin, capture_output=True)
        assert not done.returncode, done
        return done.stdout

    def ask(self, *arguments: str | Path) -> Any:
        return json.loads(self.command("--json", *arguments))

    def apply(self, *definitions: object, workspace: str = "default") -> None:
        text = "\n---\n".join(map(json.dumps, definitions))
        self.command("--workspace", workspace, "apply", "/dev/stdin", stdin=text.encode())

    def close_sessions(self) -> None:
        for session in self.ask("session", "list"):
            self.ask("session", "close", session["chat"])

    def memory_mb(self, line: str = "VmRSS:") -> float:
        return int(Path(f"/proc/{self.ask('status')['pid']}/status").read_text().partition(line)[2].split()[0]) / 1024


class Ways(Service):
    mcp: Client

    def __init__(self, binary: str, folder: Path) -> None:
        super().__init__(binary, folder / "home")
        self.folder, self.inputs, self.outputs = folder, folder / "in", folder / "out"
        write_inputs(self.inputs)
        self.outputs.mkdir()
        self.apply(ENVIRONMENT)
        self.image: str = self.ask("env", "build", "default")["image"]
        self.token: str = self.ask("token", "create", "--operator")["token"]
        log = folder / "serve.log"
        with log.open("w") as file:
            self.process = subprocess.Popen(
                [binary, "serve", "--listen", "127.0.0.1:0"], env=self.variables, stderr=file
            )
        while self.process.poll() is None and not log.read_text().endswith("\n"):
            time.sleep(0.05)
        self.url: str = json.loads(log.read_text())["url"]
        self.client, self.connection = Hotbed(self.url, token=self.token), self.connect()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.url.removeprefix("http://"))

    def calls(self, job: Job, **options: Any) -> dict[str, Call]:
        ways: dict[str, Call] = {
            "HTTP": functools.partial(self.over_http, job, **options),
            "Python client": functools.partial(self.through_client, job, **options),
            "MCP on stdio": functools.partial(self.over_mcp, job, **options),
        }
        return ways if options else {**ways, "CLI": functools.partial(self.on_command_line, job)}

    def paths(self, job: Job) -> list[Path]:
        return [self.inputs / job.source] if job.source else []

    def over_http(
        self, job: Job, connection: http.client.HTTPConnection | None = None, workspace: str = "default", **options: Any
    ) -> Any:
        connection, paths = connection or self.connection, self.paths(job)
        listed = [{"name": path.name, "size": path.stat().st_size} for path in paths]
        line = json.dumps({"code": job.code, "inputs": listed, **options}).encode() + b"\n"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/vnd.hotbed.run"}
        connection.request(
            "POST", f"/v1/runs?workspace={workspace}", b"".join([line, *map(Path.read_bytes, paths)]), headers
        )
        run = json.load(connection.getresponse())
        assert run.get("status") == job.status, run
        return run

    def through_client(self, job: Job, **options: Any) -> None:
        assert self.client.run(job.code, inputs=self.paths(job), **options).ok

    async def over_mcp(self, job: Job, **options: Any) -> None:
        arguments = {"code": job.code, "host_paths": list(map(str, self.paths(job))), "keep_state": False, **options}
        assert not (await self.mcp.call_tool("run_code", arguments)).is_error

    def on_command_line(self, job: Job, service: Service | None = None) -> None:
        inputs = [f"--input={path}" for path in self.paths(job)]
        (service or self).command("run", "-c", job.code, *inputs, "--output", self.outputs)


@contextlib.asynccontextmanager
async def serve(binary: str, folder: Path) -> AsyncIterator[Ways]:
    ways = Ways(binary, folder)
    stdio = StdioServerParameters(command=binary, args=["mcp", "--folder", str(ways.inputs)], env=ways.variables)
    try:
        async with Client(stdio) as ways.mcp:
            await ways.mcp.list_tools()
            yield ways
    finally:
        ways.process.send_signal(signal.SIGINT)
        ways.process.wait()
