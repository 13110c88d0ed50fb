"""Live sessions, through E2B's SDK."""

import asyncio
import os
import statistics
import subprocess

from e2b_code_interpreter import Sandbox

from . import peers
from .jobs import TABLE
from .timing import SETTLE_SECONDS, Call, in_turn, ms, print_head, print_row
from .ways import Ways

LARGE_BYTES = 256 << 20
# The pause between two new sandboxes, as between two new chats.
CREATE_EVERY_SECONDS = 1.25


async def time_sdk(ways: Ways, rounds: int) -> None:
    os.environ.update(E2B_API_URL=ways.url, E2B_SANDBOX_URL=ways.url, E2B_DOMAIN="localhost", E2B_API_KEY=ways.token)
    table = (ways.inputs / "small.csv").read_bytes()

    def create_run_and_kill() -> None:
        with Sandbox.create(envs={"INPUT_DIR": "/home/user"}) as sandbox:
            sandbox.files.write("small.csv", table)
            assert not sandbox.run_code(TABLE.code).error

    async def compare(label: str, docker: Call, sdk: Call, rounds: int = rounds, pause: float = 0.3) -> None:
        times = await in_turn({"docker": docker, "sdk": sdk}, rounds, pause)
        theirs, ours = map(statistics.median, times.values())
        print_row(label, [ms(theirs), ms(ours), f"{theirs / ours:.1f}×"])

    create_run_and_kill()
    await asyncio.sleep(SETTLE_SECONDS)
    print_head("Median, ms", "Docker", "E2B's SDK", "Speed-up")
    label = "Create a sandbox, upload the table, run the table job and kill it"
    await compare(label, lambda: peers.docker_run(ways, TABLE), create_run_and_kill, pause=CREATE_EVERY_SECONDS)

    container = subprocess.check_output([*peers.docker_command(ways, "--detach"), "sleep", "900"], text=True).strip()

    def execute(command: str, stdin: bytes = b"") -> None:
        arguments = ["docker", "exec", *(["-i"] if stdin else []), container, "bash", "-c", command]
        subprocess.run(arguments, input=stdin, capture_output=True, check=True)

    try:
        with Sandbox.create(timeout=900) as sandbox:
            run, files, large = sandbox.commands.run, sandbox.files, os.urandom(LARGE_BYTES)
            await compare("`true`", lambda: execute("true"), lambda: run("true"))
            await compare("A million lines of output", lambda: execute("seq 1000000"), lambda: run("seq 1000000"))
            await compare("Write 270 KB", lambda: execute("cat >/tmp/a", table), lambda: files.write("a", table))
            await compare("Write 256 MB", lambda: execute("cat >/tmp/a", large), lambda: files.write("a", large), 3)
            await compare("Read 256 MB", lambda: execute("cat /tmp/a"), lambda: files.read("a", format="bytes"), 3)
    finally:
        subprocess.run(["docker", "rm", "--force", container], capture_output=True)
