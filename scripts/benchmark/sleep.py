"""Sessions that are saved, sleep and wake."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from . import peers
from .jobs import TABLE, Job
from .runs import DOCKER
from .timing import SETTLE_SECONDS, median_ms, ms, once_ms, print_head, print_row
from .ways import Ways

CUT = """import os, pandas as pd
rows = pd.read_csv(os.environ["INPUT_DIR"] + "/big.csv", nrows={count})
rows.to_csv("rows.csv", index=False)"""
STEP = Job('rows.groupby("region")["amount"].sum().to_csv("totals.csv")')
SLEEPERS = 2000


def _fork(ways: Ways, chat: str, new: str) -> None:
    """A fork is asleep until its first run."""
    ways.client.session(chat=chat).fork(new)


async def time_waking(ways: Ways, rounds: int) -> None:
    docker = await median_ms(partial(peers.docker_run, ways, TABLE), rounds, 0)
    print_head(
        f"The table job takes {ms(docker)} ms with {DOCKER}", "Save and fork, ms", "Wake and step, ms", "Speed-up"
    )
    for count in (100_000, 1_000_000):
        part = ways.client.run(CUT.format(count=count), inputs=[ways.inputs / "big.csv"])
        session = ways.client.session(chat=f"origin-{count}")
        session.run("import pandas as pd\nrows = pd.read_csv('rows.csv')", inputs=[part.output("rows.csv")])
        await asyncio.sleep(SETTLE_SECONDS)
        forks, wakes = [], []
        for number in range(rounds):
            session.run("pass")
            forks.append(await once_ms(partial(_fork, ways, session.chat, f"fork-{count}-{number}")))
            await asyncio.sleep(2.5)
            # The service may have closed the idle connection. The next request opens another.
            ways.connection.close()
            wakes.append(await once_ms(partial(ways.over_http, STEP, keep_state=True, chat=f"fork-{count}-{number}")))
        cells = [ms(median(forks)), ms(median(wakes)), f"{docker / median(wakes):.1f}×"]
        print_row(f"A frame of {count:,} rows, and its CSV file", cells)
        ways.close_sessions()


async def weigh_sleepers(ways: Ways, _: int) -> None:
    def weigh() -> list[str]:
        status = ways.ask("status")
        return [f"{ways.memory_mb():.0f}", str(status["sessions"])]

    ways.connection.close()
    ways.over_http(Job("x = 1"), keep_state=True, chat="origin")
    for number in range(100):
        _fork(ways, "origin", f"first-{number}")
    print_head("Sleeping sessions", "The service's memory, MB", "Sessions with a sandbox")
    print_row("100", weigh())
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(partial(_fork, ways, "origin"), (f"sleeper-{number}" for number in range(SLEEPERS))))
    print_row(f"{100 + SLEEPERS:,}", weigh())
    for session in ways.ask("session", "list"):
        ways.client.session(chat=session["chat"]).close()
