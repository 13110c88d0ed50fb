"""Taking times, and printing them as Markdown."""

import asyncio
import inspect
import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping

Call = Callable[[], object]
Times = list[float]

# An agent thinks between two runs.
PAUSE_SECONDS = 0.3
SETTLE_SECONDS = 6


async def once_ms(call: Call) -> float:
    began = time.perf_counter()
    if inspect.isawaitable(outcome := call()):
        await outcome
    return (time.perf_counter() - began) * 1000


async def in_turn(calls: Mapping[str, Call], rounds: int, pause: float = PAUSE_SECONDS) -> dict[str, Times]:
    """After a round that is not counted."""
    times: dict[str, Times] = {name: [] for name in calls}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            await asyncio.sleep(pause)
            times[name].append(await once_ms(call))
    return {name: found[1:] for name, found in times.items()}


async def median_ms(call: Call, rounds: int, pause: float = PAUSE_SECONDS) -> float:
    return statistics.median((await in_turn({"": call}, rounds, pause))[""])


async def rushed_ms(call: Call, rounds: int) -> float:
    """Back to back, once that has gone on long enough for the service to settle."""
    began = time.monotonic()
    while time.monotonic() - began < SETTLE_SECONDS:
        await once_ms(call)
    return await median_ms(call, rounds, 0)


def p99(times: Times) -> float:
    return sorted(times)[math.ceil(0.99 * len(times)) - 1]


def ms(value: float) -> str:
    return f"{value:,.1f}" if value < 100 else f"{value:,.0f}"


def print_head(*names: str) -> None:
    print(f"| {' | '.join(names)} |\n|---|{'--:|' * (len(names) - 1)}")


def print_row(label: str, cells: Iterable[str]) -> None:
    print(f"| {label} | {' | '.join(cells)} |", flush=True)
