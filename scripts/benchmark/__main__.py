import argparse
import asyncio
import tempfile
from pathlib import Path

from . import day, files, growth, hooks, live, paths, runs, search, sleep
from .ways import serve

PARTS = {
    "day": day.time_day,
    "paths": paths.time_paths,
    "crowd": paths.time_crowded_step,
    "imports": paths.time_learned_imports,
    "throughput": paths.time_throughput,
    "jobs": runs.time_jobs,
    "libraries": runs.time_libraries,
    "load": runs.time_load,
    "state": runs.time_kept_state,
    "wake": sleep.time_waking,
    "sleepers": sleep.weigh_sleepers,
    "e2b": live.time_sdk,
    "cold": runs.time_cold_start,
    "hooks": hooks.time_hooks,
    "gigabyte": files.move_a_gigabyte,
    "mount": files.use_a_stored_input,
    "outputs": files.write_many_outputs,
    "memory": growth.watch_memory,
    "scale": growth.time_at_scale,
    "search": search.time_search,
}

parser = argparse.ArgumentParser(prog="scripts/bench", description="docs/reference/speed.md explains the method.")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
parser.add_argument("--rounds", type=int, default=9)
parser.add_argument("--binary", required=True, help=argparse.SUPPRESS)
options = parser.parse_args()


async def main(folder: Path) -> None:
    async with serve(options.binary, folder) as ways:
        for timing in [PARTS[name] for name in options.parts or PARTS]:
            await timing(ways, options.rounds)
            print(flush=True)


with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    asyncio.run(main(Path(folder)))
