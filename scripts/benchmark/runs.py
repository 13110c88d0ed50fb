"""Runs beside their peers: one at a time, under load, with kept state, and from cold."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from . import peers
from .jobs import CHART, MAIN, OTHERS, TABLE, Job
from .timing import SETTLE_SECONDS, Call, Times, in_turn, ms, once_ms, p99, print_head, print_row, rushed_ms
from .ways import ENVIRONMENT, Service, Ways

DOCKER = "`docker run --rm`"
CALLERS = 8


async def time_jobs(ways: Ways, rounds: int) -> None:
    with peers.llm_sandbox(ways) as pooled, peers.autogen(ways) as reused, peers.jupyter(ways) as kernel:
        others: dict[str, peers.Peer] = {
            DOCKER: partial(peers.docker_run, ways),
            "llm-sandbox": pooled,
            "AutoGen": reused,
            "Jupyter kernel": kernel,
        }
        columns = []
        for job in MAIN.values():
            columns.append(
                await in_turn({name: partial(run, job) for name, run in others.items()} | ways.calls(job), rounds)
            )
    print_head("Median (p99), ms", *MAIN)
    for name in columns[0]:
        print_row(name, (f"{ms(median(times[name]))} ({ms(p99(times[name]))})" for times in columns))
    for label, rivals in ((DOCKER, [DOCKER]), ("the better of llm-sandbox and AutoGen", ["llm-sandbox", "AutoGen"])):
        ratios = (min(median(times[name]) for name in rivals) / median(times["HTTP"]) for times in columns)
        print_row(f"HTTP against {label}", (f"{ratio:.1f}×" for ratio in ratios))


async def time_libraries(ways: Ways, rounds: int) -> None:
    print_head("Median, ms", DOCKER, *ways.calls(TABLE))
    for name, job in OTHERS.items():
        ways.over_http(job)
        await asyncio.sleep(SETTLE_SECONDS)
        times = await in_turn({DOCKER: partial(peers.docker_run, ways, job), **ways.calls(job)}, rounds)
        peer, *ours = map(median, times.values())
        print_row(name, [ms(peer), *(f"{ms(own)} ({peer / own:.1f}×)" for own in ours)])


def sustain(callers: Sequence[Call], seconds: float) -> tuple[float, Times]:
    """Runs a second, and each one's time."""

    def call_again_and_again(call: Call) -> Times:
        times = []
        while (now := time.perf_counter()) < began + seconds:
            call()
            times.append((time.perf_counter() - now) * 1000)
        return times

    began = time.perf_counter()
    with ThreadPoolExecutor(len(callers)) as threads:
        times = [each for own in threads.map(call_again_and_again, callers) for each in own]
    return len(times) / (time.perf_counter() - began), times


async def time_load(ways: Ways, rounds: int) -> None:
    def measure(name: str, callers: Sequence[Call]) -> None:
        sustain(callers, 2 * SETTLE_SECONDS)
        rate, times = sustain(callers, 2 * rounds)
        print_row(name, [f"{rate:.1f}", ms(median(times)), ms(p99(times))])

    print_head(f"Table jobs from {CALLERS} callers", "Runs a second", "Median, ms", "p99, ms")
    measure("hotbed", [partial(ways.over_http, TABLE, ways.connect()) for _ in range(CALLERS)])
    with peers.llm_sandbox(ways, CALLERS) as pooled:
        measure("llm-sandbox", [partial(pooled, TABLE)] * CALLERS)
    with contextlib.ExitStack() as stack:
        measure("AutoGen", [partial(stack.enter_context(peers.autogen(ways)), TABLE) for _ in range(CALLERS)])


async def time_kept_state(ways: Ways, rounds: int) -> None:
    job = Job("1 + 1")
    with peers.jupyter(ways) as kernel:
        calls: dict[str, Call] = {
            "Jupyter kernel": partial(kernel, job),
            **ways.calls(job, keep_state=True, chat="bench"),
        }
        spaced = [median(times) for times in (await in_turn(calls, 10 * rounds, 0.02)).values()]
        rushed = [await rushed_ms(call, 30 * rounds) for call in calls.values()]
    print_head("`1 + 1` with kept state, ms", *calls)
    for label, (peer, *ours) in (("20 ms apart", spaced), ("Back to back", rushed)):
        print_row(label, [ms(peer), *(f"{ms(own)} ({peer / own:.1f}×)" for own in ours)])
    ways.ask("session", "close", "bench")


async def time_cold_start(ways: Ways, _: int) -> None:
    service, pairs = Service(ways.binary, ways.folder / "cold"), []
    service.apply(ENVIRONMENT)
    service.ask("env", "build", "default")
    for _ in range(5):
        service.ask("stop")
        calls = (partial(peers.docker_run, ways, CHART), partial(ways.on_command_line, CHART, service))
        pairs.append([await once_ms(call) for call in calls])
    service.ask("stop")
    docker, cold = map(median, zip(*pairs))
    print(f"The chart with no service or sandbox: {ms(cold)} ms, {cold / docker:.1f} times {DOCKER}.")
