"""What must not grow with use: memory, descriptors, and the time of lists, selection and start-up."""

import contextlib
import os
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import httpx

from .jobs import EMPTY, TABLE, Job
from .timing import Call, in_turn, ms, once_ms, print_head, print_row
from .ways import Service, Ways

# Copies of a real run, a second apart, in a hundred chats.
COPY_RUN = """
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
INSERT INTO runs (id, workspace, chat, message, status, summary, record, code, output_count, environment, created)
SELECT printf('%012x%020x', (created - n) * 1000, n), workspace, 'chat-' || (n % 100), message, status, summary, record,
       code, output_count, environment, created - n
FROM numbers, (SELECT * FROM runs LIMIT 1)
"""
TOPICS = "maps audio genomes finance physics poetry weather chess logistics chemistry".split()


async def watch_memory(ways: Ways, _: int) -> None:
    def run_some(count: int) -> None:
        connection = ways.connect()
        for number in range(count):
            job = (EMPTY, TABLE, Job("print('x' * 100_000)"), Job(f"open('a', 'w').write('{number}')"))[number % 4]
            ways.over_http(job, connection)

    print_head("The service after", "Memory, MB", "Descriptors")
    for label, count in (("starting", 0), ("1,000 runs", 1000), ("10,000 runs", 9000)):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(run_some, [count // 4] * 4))
        time.sleep(2)
        print_row(label, [f"{ways.memory_mb():.0f}", str(len(os.listdir(f"/proc/{ways.process.pid}/fd")))])


def fill(service: Service, runs: int, environments: int) -> None:
    service.command("run", "-c", "open('a', 'w').write('a')", "--memory", "256MB")
    described = [
        (f"e{number}", f"{TOPICS[number % 10]} and {TOPICS[number // 10 % 10]}, part {number}")
        for number in range(environments)
    ]
    service.apply(*({"kind": "Environment", "name": name, "description": text} for name, text in described))
    service.ask("select", "plot the weather")
    service.ask("stop")
    with contextlib.closing(sqlite3.connect(service.home / "hotbed.db")) as database, database:
        database.execute(COPY_RUN, [runs])


def questions(service: Service) -> dict[str, Call]:
    client = httpx.Client(
        transport=httpx.HTTPTransport(uds=str(service.home / "service.sock")), base_url="http://hotbed/v1/", timeout=60
    )

    def ask(path: str, task: str | None = None) -> None:
        client.request("POST" if task else "GET", path, json=task and {"task": task}).raise_for_status()

    lists = {
        "runs": "runs",
        "one chat's runs": "runs?chat=chat-7",
        "failed runs": "runs?status=failed",
        "outputs": "outputs",
        "20 environments": "environments?limit=20",
        "workspaces": "workspaces",
    }
    return {f"List {name}": partial(ask, path) for name, path in lists.items()} | {
        "Select": partial(ask, "select", "study a chess opening")
    }


async def time_at_scale(ways: Ways, rounds: int) -> None:
    services = [Service(ways.binary, ways.folder / name) for name in ("tenth", "whole")]
    try:
        for service, share in zip(services, (1, 10)):
            fill(service, 10_000 * share, 25 * share)
        subprocess.run("sync", check=True)
        starts = []
        for _ in range(rounds):
            starts.append(
                [await once_ms(partial(service.ask, "runs", "list")) for service in services if service.ask("stop")]
            )
        rows = {"Start, and list runs": [median(times) for times in zip(*starts)]}
        small, large = map(questions, services)
        for name in small:
            rows[name] = [
                median(times)
                for times in (await in_turn({"": small[name], "10": large[name]}, 5 * rounds, 0.01)).values()
            ]
    finally:
        for service in services:
            service.ask("stop")
    print_head("Median, ms", "10,000 runs, 25 environments", "Ten times that", "Ratio")
    for name, (tenth, whole) in rows.items():
        print_row(name, [ms(tenth), ms(whole), f"{whole / tenth:.1f}"])
