"""Searching a thousand runs, and a million."""

import contextlib
import sqlite3
import time
from functools import partial
from statistics import median

import httpx

from .timing import in_turn, ms, print_head, print_row
from .ways import Service, Ways

COUNTS = (1000, 1_000_000)
# Copies of one failed run, a second apart. Each has a word of its own, and one in a hundred shares another.
COPY_RUN = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?),
     ids AS (SELECT n, printf('%012x%020x', (strftime('%s') - n) * 1000, n) AS new_id FROM numbers)
INSERT INTO runs (id, workspace, chat, message, status, summary, record, code, environment, created)
SELECT new_id, workspace, chat, message, status, replace(summary, id, new_id), replace(record, id, new_id),
       printf('import pandas; rows = pandas.read_csv("file_%d.csv"); print(rows.group%c)', n, iif(n % 100, 'a', 'b')),
       environment, created - n
FROM ids, (SELECT * FROM runs LIMIT 1) ORDER BY n DESC
"""
QUERIES = {
    "Words that all runs have": {"search": "pandas read_csv"},
    "A word of one run in a hundred": {"search": "groupb"},
    "A common word, and one of a single run": {"search": "file_777"},
    "A word of no run": {"search": "pandas absent"},
    "Words, a status and a time": {"search": "pandas", "status": "failed", "until": "ten minutes ago"},
    "A time alone": {"until": "ten minutes ago"},
}


def fill(service: Service, count: int) -> httpx.Client:
    service.apply({"kind": "Environment", "name": "bare", "description": "Nothing."})
    transport = httpx.HTTPTransport(uds=str(service.home / "service.sock"))
    client = httpx.Client(transport=transport, base_url="http://hotbed/v1/", timeout=None)
    client.post("runs", json={"code": "1 / 0", "environment": "bare"}).raise_for_status()
    service.ask("stop")
    with contextlib.closing(sqlite3.connect(service.home / "hotbed.db")) as database, database:
        database.execute(COPY_RUN, [count])
    service.ask("status")
    began = time.monotonic()
    while client.get("runs", params={"search": "pandas"}).is_error:
        pass
    print(f"Indexing {count:,} runs took {time.monotonic() - began:.1f} s.")
    return client


async def time_search(ways: Ways, rounds: int) -> None:
    services = [Service(ways.binary, ways.folder / f"search-{count}") for count in COUNTS]
    until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 600))

    def ask(client: httpx.Client, query: dict[str, str]) -> None:
        times = {"until": until} if "until" in query else {}
        client.get("runs", params={**query, **times, "limit": 10}).raise_for_status()

    try:
        clients = [fill(service, count) for service, count in zip(services, COUNTS)]
        print_head("Ten results, median ms", *(f"{count:,} runs" for count in COUNTS), "Ratio")
        for name, query in QUERIES.items():
            calls = {str(count): partial(ask, client, query) for count, client in zip(COUNTS, clients)}
            few, many = map(median, (await in_turn(calls, 5 * rounds, 0.01)).values())
            print_row(name, [ms(few), ms(many), f"{many / few:.1f}"])
    finally:
        for service in services:
            service.ask("stop")
