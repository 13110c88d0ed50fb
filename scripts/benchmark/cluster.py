"""A service on the test cluster beside one on Docker, and what a run costs each part of the cluster."""

import argparse
import asyncio
import collections
import contextlib
import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from .jobs import MAIN, Job
from .timing import in_turn, median_ms, ms, once_ms, p99, print_head, print_row
from .ways import Ways, serve

SERVER = os.environ["HOTBED_TEST_POSTGRES"]
COUNTED_RUNS = 1000
# By the names of their processes. In the cluster's own process namespace there are no others.
PARTS = {
    "The sandbox": ["python3"],
    "The replica": ["hotbed"],
    "Postgres": ["postgres"],
    "S3": ["weed"],
    "The API server": ["kube-apiserver"],
    "Kubelets and container runtimes": ["kubelet", "containerd", "containerd-shim"],
}
WRITE = Job("import os; open('a', 'wb').writelines([os.urandom(1 << 20)] * 512)")


def sql(query: str) -> str:
    return subprocess.run(
        ["psql", "-XAtc", query, f"{SERVER}/postgres"], check=True, capture_output=True, text=True
    ).stdout


def cpu_ms() -> collections.Counter[str]:
    spent: collections.Counter[str] = collections.Counter()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            name, _, fields = stat.read_text().partition("(")[2].rpartition(") ")
            spent[name] += sum(map(int, fields.split()[11:15])) * 1000 // os.sysconf("SC_CLK_TCK")
    return spent


def log_bytes() -> int:
    return int(sql("SELECT pg_current_wal_lsn() - '0/0'"))


async def compare(docker: Ways, cluster: Ways, other: Ways, rounds: int) -> None:
    print_head("Median (p99) over HTTP, ms", "Docker", "Cluster", "More")
    calls = {name: (partial(docker.over_http, job), partial(cluster.over_http, job)) for name, job in MAIN.items()}
    in_session = [partial(ways.over_http, Job("1 + 1"), chat="c", keep_state=True) for ways in (docker, cluster, other)]
    calls["`1 + 1` in a session"] = in_session[0], in_session[1]
    calls["The same, through the other replica"] = in_session[0], in_session[2]
    for name, (here, there) in calls.items():
        times = (await in_turn({"here": here, "there": there}, rounds)).values()
        first, second = map(median, times)
        print_row(name, [*(f"{ms(median(found))} ({ms(p99(found))})" for found in times), ms(second - first)])
    sizes = iter(range(200, 300))
    for name, job, is_new in (("Empty, in a new sandbox", Job("pass"), True), ("512 MB of output", WRITE, False)):

        def run(ways: Ways, job: Job = job, is_new: bool = is_new) -> None:
            ways.over_http(job, None, **({"memory": f"{next(sizes)}MB"} if is_new else {}))

        first, second = [await median_ms(partial(run, ways), 3) for ways in (docker, cluster)]
        print_row(name, map(ms, (first, second, second - first)))


async def count_costs(cluster: Ways) -> None:
    columns = []
    for job in list(MAIN.values())[:2]:
        before, logged = cpu_ms(), log_bytes()
        for _ in range(COUNTED_RUNS):
            await once_ms(partial(cluster.over_http, job))
        spent = cpu_ms() - before
        costs = [sum(spent[name] for name in names) for names in PARTS.values()] + [(log_bytes() - logged) // 1024]
        columns.append([f"{cost / COUNTED_RUNS:.1f}" for cost in costs])
    print_head("CPU for each run, ms", *list(MAIN)[:2])
    for label, *cells in zip([*PARTS, "Postgres's log, in KB"], *columns):
        print_row(label, cells)


async def main(binary: str, folder: Path, rounds: int) -> None:
    sql(f"CREATE DATABASE {folder.name}")
    shared = {
        "database": f"{SERVER}/{folder.name}",
        "files": f"{os.environ['HOTBED_TEST_BUCKET']}/{folder.name}",
        "secret_key_file": str(folder / "secrets.key"),
        "kubernetes": {"repository": os.environ["HOTBED_TEST_REPOSITORY"]},
    }
    async with contextlib.AsyncExitStack() as stack:
        services = []
        for name, settings in {"docker": {}, "one": shared, "other": shared}.items():
            (folder / name / "home").mkdir(parents=True)
            (folder / name / "home/config.yaml").write_text(json.dumps(settings))
            services.append(await stack.enter_async_context(serve(binary, folder / name)))
        await compare(services[0], services[1], services[2], rounds)
        print()
        await count_costs(services[1])


parser = argparse.ArgumentParser(prog="scripts/bench cluster", description="docs/reference/speed.md has the method.")
parser.add_argument("--rounds", type=int, default=9)
parser.add_argument("--binary", required=True, help=argparse.SUPPRESS)
options = parser.parse_args()
with tempfile.TemporaryDirectory(prefix="bench_", dir="/tmp") as made:
    asyncio.run(main(options.binary, Path(made), options.rounds))
