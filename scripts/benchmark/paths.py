"""The paths that real chats take, each beside `docker run --rm`."""

import asyncio
import contextlib
import itertools
import subprocess
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from . import peers
from .jobs import TABLE, Job
from .library_jobs import LIBRARIES, STANDARD
from .runs import CALLERS, DOCKER, sustain
from .timing import SETTLE_SECONDS, Call, in_turn, median_ms, ms, once_ms, p99, print_head, print_row
from .ways import Ways

TENANTS = [f"tenant-{number}" for number in range(30)]
HOOKS = Path(__file__).parents[2] / "hooks"
CAPS = [("1GB", "2GB"), ("4GB", "500MB"), ("2GB", "8GB"), ("768MB", "1GB"), ("6GB", "100MB")]


async def _after(prepare: Callable[[], object], call: Call, rounds: int, pause: float) -> float:
    times = []
    for _ in range(rounds):
        prepare()
        await asyncio.sleep(pause)
        times.append(await once_ms(call))
    return median(times)


async def time_paths(ways: Ways, rounds: int) -> None:
    docker = await median_ms(partial(peers.docker_run, ways, TABLE), rounds, 0)
    table = partial(ways.over_http, TABLE)
    numbers, caps, tenants = itertools.count(), itertools.cycle(CAPS), itertools.cycle(TENANTS)

    async def row(label: str, timing: Awaitable[float]) -> None:
        own = await timing
        print_row(label, [ms(own), f"{docker / own:.1f}×"])

    def with_other_caps() -> None:
        memory, storage = next(caps)
        table(memory=memory, storage=storage)

    def new_chat() -> None:
        table(keep_state=True, chat=f"chat-{next(numbers)}")

    def next_tenant() -> None:
        table(workspace=next(tenants))

    def change_environment() -> None:
        variables = {"ROUND": str(next(numbers))}
        ways.apply({"kind": "Environment", "name": "default", "variables": variables}, workspace="changing")

    print_head(f"The table job, which takes {ms(docker)} ms with {DOCKER}", "Median, ms", "Speed-up")
    table()
    await asyncio.sleep(SETTLE_SECONDS)
    await row("With other caps on each run", median_ms(with_other_caps, rounds))
    time_out = partial(ways.over_http, Job("while True: pass", status="timed_out"), timeout=1)
    await row("Half a second after a timeout", _after(time_out, table, rounds, 0.5))
    await row("The first run of a session, one every 2.5 s", median_ms(new_chat, rounds, 2.5))
    await row("A workspace's first run, one every 2 s", median_ms(next_tenant, len(TENANTS) - 1, 2))
    await row("30 workspaces in turn", median_ms(next_tenant, len(TENANTS), 0.1))
    for tenant in TENANTS:
        ways.command("--workspace", tenant, "apply", HOOKS)
        next_tenant()
    await asyncio.sleep(SETTLE_SECONDS)
    await row("The same, with all shipped hooks", median_ms(next_tenant, len(TENANTS), 0.1))
    await row("With nothing warm", _after(change_environment, partial(table, workspace="changing"), rounds, 4))
    for workspace in [*TENANTS, "changing"]:
        ways.command("workspace", "delete", workspace)
    ways.close_sessions()


async def time_crowded_step(ways: Ways, _: int) -> None:
    step = partial(ways.over_http, TABLE, keep_state=True, chat="open")
    step()
    await asyncio.sleep(2 * SETTLE_SECONDS)
    usual = await median_ms(step, 30, 0.05)
    with ThreadPoolExecutor(16) as threads:
        chats = [
            threads.submit(ways.over_http, TABLE, ways.connect(), keep_state=True, chat=f"new-{n}") for n in range(16)
        ]
        times = []
        while not all(chat.done() for chat in chats):
            await asyncio.sleep(0.05)
            times.append(await once_ms(step))
    assert all(chat.result() for chat in chats)
    print(f"A session's step takes {ms(usual)} ms, and {ms(median(times))} ms (at worst {ms(p99(times))})", end=" ")
    print("while 16 new chats start.")
    ways.close_sessions()


async def time_learned_imports(ways: Ways, rounds: int) -> None:
    print_head("From the third use, median ms", DOCKER, "HTTP", "Speed-up")
    ratios = []
    for name, job in LIBRARIES.items():
        ways.over_http(job)
        calls: dict[str, Call] = {DOCKER: partial(peers.docker_run, ways, job), "HTTP": partial(ways.over_http, job)}
        docker, own = map(median, (await in_turn(calls, max(rounds // 3, 1), 0.1)).values())
        ratios.append(docker / own)
        print_row(name, [ms(docker), ms(own), f"{docker / own:.1f}×"])
    print_row("Geometric mean", ["", "", f"{geometric_mean(ratios):.1f}×"])


async def time_throughput(ways: Ways, rounds: int) -> None:
    def rate(callers: list[Call]) -> float:
        sustain(callers, SETTLE_SECONDS)
        return sustain(callers, rounds)[0]

    def over_http(job: Job) -> float:
        with contextlib.ExitStack() as stack:
            connections = [stack.enter_context(contextlib.closing(ways.connect())) for _ in range(CALLERS)]
            return rate([partial(ways.over_http, job, each, workspace="busy") for each in connections])

    print_head(f"From {CALLERS} callers", "Runs a second")
    bare = partial(subprocess.run, [sys.executable, "-c", STANDARD.code], check=True, stdout=subprocess.DEVNULL)
    print_row("The standard-library job, with `python -c` and no sandbox", [f"{rate([bare] * CALLERS):.0f}"])
    print_row("The standard-library job", [f"{over_http(STANDARD):.0f}"])
    print_row("The table job", [f"{over_http(TABLE):.0f}"])
    folder = ways.folder / "hooks"
    (folder / "seed").mkdir(parents=True)
    for name in ("old.log", "older.log"):
        (folder / "seed" / name).write_text("x" * 3_000_000)
    for name in ("audit-log.yaml", "cost-tracker.yaml"):
        (folder / name).write_text((HOOKS / name).read_text() + "home: {from: seed}\n")
        ways.command("--workspace", "busy", "apply", folder / name)
    print_row(
        "The table job, with the cost tracker and the audit log, each with a 6 MB home", [f"{over_http(TABLE):.0f}"]
    )
    ways.command("workspace", "delete", "busy")
