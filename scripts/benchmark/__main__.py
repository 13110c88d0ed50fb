import argparse
import asyncio
import tempfile
from pathlib import Path

from . import agents, commands, hooks
from .setting import Bench

parser = argparse.ArgumentParser(prog="scripts/bench", description="docs/speed.md explains the method.")
parser.add_argument(
    "parts", nargs="*", help="jobs by name, `cold`, `gigabyte`, `agents`, `state` or `hooks` (default: all)"
)
parser.add_argument("--rounds", type=int, default=15)
parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
options = parser.parse_args()


def wanted(part: str) -> bool:
    return not options.parts or part in options.parts


async def time_served(bench: Bench) -> None:
    async with agents.serve(bench) as ways:
        for part, timing in {
            "agents": agents.time_fresh_runs,
            "state": agents.time_kept_state,
            "hooks": hooks.time_hooks,
        }.items():
            if wanted(part):
                await timing(ways, options.rounds)
        if wanted("gigabyte"):
            agents.move_a_gigabyte(ways)


with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    bench = Bench(options.binary, Path(folder))
    try:
        commands.time_jobs(bench, options.rounds, wanted)
        if wanted("cold"):
            commands.time_cold_start(bench)
        if wanted("gigabyte"):
            commands.pass_a_gigabyte(bench)
        asyncio.run(time_served(bench))
    finally:
        bench.ask("stop")
