"""A mixed day: a seeded series of runs by many tenants, which each contender is given in turn."""

import contextlib
import math
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from . import peers
from .jobs import Job
from .library_jobs import LIBRARIES, STANDARD
from .runs import DOCKER
from .timing import Times, ms, print_head, print_row
from .ways import Ways

TENANTS = [f"day-{number}" for number in range(12)]
RUNS_PER_ROUND = 15
# The day's first third is not counted, for any contender.
MORNING_SHARE = 1 / 3
MEAN_PAUSE_SECONDS = 1.0
NEW_CHAT_SHARE, OPEN_CHAT_SHARE, OTHER_CAPS_SHARE = 0.15, 0.25, 0.25
TIMEOUT = Job("while True: pass", status="timed_out")
WEIGHTS = {
    STANDARD: 16,
    Job("import pandas as pd\npd.DataFrame({'a': [1]})['b']", status="failed"): 5,
    TIMEOUT: 2,
    **{LIBRARIES[name]: weight for name, weight in {"pandas": 30, "matplotlib": 16, "openpyxl": 7}.items()},
    **{LIBRARIES[name]: 4 for name in ("scikit-learn", "SciPy", "seaborn", "python-docx")},
    **{LIBRARIES[name]: 2 for name in ("statsmodels", "python-pptx", "reportlab", "Beautiful Soup")},
}


class Run(NamedTuple):
    tenant: str
    chat: str | None
    job: Job
    caps: dict[str, Any]
    pause_seconds: float


Contender = Callable[[Run], object]


def plan_day(count: int) -> list[Run]:
    """A chat goes on with the kind of job that it began with, or with a table."""
    chance = random.Random(1)
    day: list[Run] = []
    for number in range(count):
        tenant = chance.choices(TENANTS, [1 / rank for rank in range(1, len(TENANTS) + 1)])[0]
        job = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        run = Run(tenant, None, job, {}, chance.expovariate(1 / MEAN_PAUSE_SECONDS))
        kind, chats = chance.random(), [earlier for earlier in day if earlier.chat]
        if job is TIMEOUT:
            run = run._replace(caps={"timeout": 1})
        elif kind < NEW_CHAT_SHARE:
            run = run._replace(chat=f"chat-{number}")
        elif kind < NEW_CHAT_SHARE + OPEN_CHAT_SHARE and chats:
            earlier = chance.choice(chats[-8:])
            job = chance.choice([earlier.job, LIBRARIES["pandas"]])
            run = earlier._replace(job=job, pause_seconds=run.pause_seconds)
        elif chance.random() < OTHER_CAPS_SHARE:
            run = run._replace(caps={"memory": f"{chance.choice([2, 4, 8])}GB", "storage": f"{chance.randint(1, 9)}GB"})
        day.append(run)
    return day


@contextlib.contextmanager
def _hotbed(ways: Ways) -> Iterator[Contender]:
    def run(run: Run) -> None:
        session: dict[str, Any] = {"chat": run.chat, "keep_state": True} if run.chat else {}
        ways.over_http(run.job, workspace=run.tenant, **session, **run.caps)

    yield run
    for tenant in TENANTS:
        with contextlib.suppress(AssertionError):
            ways.command("workspace", "delete", tenant)


@contextlib.contextmanager
def _shared(peer: contextlib.AbstractContextManager[peers.Peer]) -> Iterator[Contender]:
    """One container serves all tenants, which flatters it."""
    with peer as execute:
        yield lambda run: execute(run.job)


@contextlib.contextmanager
def _kernels(ways: Ways) -> Iterator[Contender]:
    """A tenant's runs outside any chat share one kernel."""
    started: dict[str, peers.Peer] = {}
    with contextlib.ExitStack() as stack:

        def run(run: Run) -> None:
            owner = run.chat or run.tenant
            if owner not in started:
                started[owner] = stack.enter_context(peers.jupyter(ways))
            started[owner](run.job)

        yield run


def _used_mb() -> float:
    table = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    return sum(int(table[name].split()[0]) for name in ("AnonPages", "Shmem")) / 1024


def _live_through(day: list[Run], contender: contextlib.AbstractContextManager[Contender], name: str) -> Times:
    times: Times = []
    before = peak = _used_mb()
    with contender as execute:
        for number, run in enumerate(day):
            is_counted = number >= len(day) * MORNING_SHARE and run.job is not TIMEOUT
            # The others do no work between runs, and only a kernel gains from the morning.
            if name == "hotbed":
                time.sleep(run.pause_seconds)
            elif not is_counted and (name != "A Jupyter kernel for each chat" or run.job is TIMEOUT):
                continue
            began = time.perf_counter()
            execute(run)
            times += [(time.perf_counter() - began) * 1000] if is_counted else []
            peak = max(peak, _used_mb())
    print_row(name, [ms(median(times)), ms(_p95(times)), f"{peak - before:,.0f}"])
    return times


def _p95(times: Times) -> float:
    return sorted(times)[math.ceil(0.95 * len(times)) - 1]


async def time_day(ways: Ways, rounds: int) -> None:
    day = plan_day(RUNS_PER_ROUND * rounds)
    others = {
        DOCKER: _shared(contextlib.nullcontext(partial(peers.docker_run, ways))),
        "llm-sandbox": _shared(peers.llm_sandbox(ways)),
        "AutoGen": _shared(peers.autogen(ways)),
        "A Jupyter kernel for each chat": _kernels(ways),
    }
    print_head(f"A mixed day of {len(day)} runs", "Median, ms", "p95, ms", "Memory between runs, MB")
    own = _p95(_live_through(day, _hotbed(ways), "hotbed"))
    best = min(_p95(_live_through(day, contender, name)) for name, contender in others.items())
    print(f"\nAt p95, hotbed is {best / own:.1f} times as fast as the best of the others.")
