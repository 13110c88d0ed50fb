"""What a user could pick instead. Each has the inputs mounted, and leaves its outputs where they are written."""

import asyncio
import contextlib
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.connect import write_connection_file
from llm_sandbox import SandboxSession
from llm_sandbox.pool import PoolConfig, create_pool_manager

from .jobs import Job
from .ways import Ways

Peer = Callable[[Job], None]

# With the image's ready font list, as hotbed's runs have it.
VARIABLES = {"INPUT_DIR": "/in", "HOME": "/opt/hotbed/home", "MPLBACKEND": "Agg"}


def docker_command(ways: Ways, *options: str) -> list[str]:
    mounts = ["-v", f"{ways.inputs}:/in:ro", "-v", f"{ways.outputs}:/out", "-w", "/out"]
    variables = [f"--env={name}={value}" for name, value in VARIABLES.items()]
    return ["docker", "run", "--rm", "--network=none", *mounts, *variables, *options, ways.image]


def docker_run(ways: Ways, job: Job) -> None:
    done = subprocess.run([*docker_command(ways), "python3", "-c", job.code], capture_output=True)
    _check(job, done.returncode == 0, done)


def _check(job: Job, has_succeeded: bool, result: object) -> None:
    assert has_succeeded == (job.status == "succeeded"), result


def _volumes(ways: Ways) -> dict[str, dict[str, str]]:
    return {str(ways.inputs): {"bind": "/in", "mode": "ro"}}


@contextlib.contextmanager
def llm_sandbox(ways: Ways, size: int = 1) -> Iterator[Peer]:
    # Its runs look for Python in a folder of its own, which would otherwise not have the image's packages.
    start = ["sh", "-c", "mkdir -p /sandbox && ln -s /opt/venv /sandbox/.sandbox-venv && exec sleep infinity"]
    settings = {
        "volumes": _volumes(ways),
        "environment": dict(VARIABLES),
        "network_mode": "none",
        "command": start,
        "init": True,
    }
    config = PoolConfig(min_pool_size=size, max_pool_size=size)
    pool = create_pool_manager(
        config=config, image=ways.image, runtime_configs=settings, skip_environment_setup=True, keep_template=True
    )

    def run(job: Job) -> None:
        with SandboxSession(pool=pool) as session:
            result = session.run(job.code)
        _check(job, result.exit_code == 0, result)

    try:
        yield run
    finally:
        pool.close()


def _finish(work: Any) -> Any:
    """In a thread of its own, since the caller's may have an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


@contextlib.contextmanager
def autogen(ways: Ways) -> Iterator[Peer]:
    folder = tempfile.mkdtemp(dir=ways.folder)
    executor = DockerCommandLineCodeExecutor(
        ways.image, work_dir=folder, extra_volumes=_volumes(ways), stop_container=False
    )

    def run(job: Job) -> None:
        block = CodeBlock(f"import os; os.environ.update({VARIABLES})\n{job.code}", "python")
        result = _finish(executor.execute_code_blocks([block], CancellationToken()))
        _check(job, result.exit_code == 0, result)

    _finish(executor.start())
    try:
        yield run
    finally:
        subprocess.run(["docker", "rm", "--force", executor.container_name], check=True, capture_output=True)


@contextlib.contextmanager
def jupyter(ways: Ways) -> Iterator[Peer]:
    """Over Unix sockets in a shared folder, which is its quickest way."""
    folder = tempfile.mkdtemp(dir=ways.folder)
    file, _ = write_connection_file(f"{folder}/kernel.json", transport="ipc", ip=f"{folder}/socket")
    command = [*docker_command(ways, "--detach", "-v", f"{folder}:{folder}"), "python3", "-m", "ipykernel", "-f", file]
    container, client = subprocess.check_output(command, text=True).strip(), BlockingKernelClient(connection_file=file)

    def run(job: Job) -> None:
        reply = client.execute_interactive(job.code, output_hook=lambda _: None)
        _check(job, reply["content"]["status"] == "ok", reply)

    try:
        client.load_connection_file()
        client.start_channels(hb=False)
        client.wait_for_ready(60)
        yield run
    finally:
        client.stop_channels()
        subprocess.run(["docker", "rm", "--force", container], check=True, capture_output=True)
