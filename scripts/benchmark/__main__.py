import argparse
import asyncio
import tempfile
from pathlib import Path

from . import agents, commands
from .setting import Bench

parser = argparse.ArgumentParser(prog="scripts/bench", description="docs/speed.md explains the method.")
parser.add_argument("parts", nargs="*", help="jobs by name, `cold`, `gigabyte` or `agents` (default: all)")
parser.add_argument("--rounds", type=int, default=15)
parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
options = parser.parse_args()


def wanted(part: str) -> bool:
    return not options.parts or part in options.parts


with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    bench = Bench(options.binary, Path(folder))
    try:
        commands.time_jobs(bench, options.rounds, wanted)
        if wanted("cold"):
            commands.time_cold_start(bench)
        if wanted("gigabyte"):
            commands.pass_a_gigabyte(bench)
        if wanted("agents"):
            asyncio.run(agents.time_all(bench, options.rounds))
    finally:
        bench.ask("stop")
