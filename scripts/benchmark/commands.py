"""Whole commands, beside `docker run --rm`."""

import filecmp
import statistics
import sys
from collections.abc import Callable

from .setting import COPY, JOBS, Bench


def time_jobs(bench: Bench, rounds: int, wanted: Callable[[str], bool]) -> None:
    if not any(wanted(job[0]) for job in JOBS):
        return
    print("| Job | `docker run --rm` | `hotbed run` | Ratio | Back to back | Ratio |\n|---|--:|--:|--:|--:|--:|")
    for name, code, source, result in (job for job in JOBS if wanted(job[0])):
        ours, theirs = bench.hotbed(code, source), bench.docker(code, source)
        bench.time_ms(ours, result)
        pairs = [(bench.time_ms(theirs, result), bench.time_ms(ours, result)) for _ in range(rounds)]
        docker, paused = map(statistics.median, zip(*pairs))
        rushed = statistics.median(bench.time_ms(ours, result, pause=0) for _ in range(rounds))
        cells = "".join(f" {ms:,.1f} ms | {docker / ms:.1f} |" for ms in (paused, rushed))
        print(f"| {name} | {docker:,.0f} ms |{cells}", flush=True)


def time_cold_start(bench: Bench) -> None:
    _, code, source, result = JOBS[2]
    pairs = []
    for _ in range(3):
        bench.ask("stop")
        pairs.append([bench.time_ms(command(code, source), result) for command in (bench.docker, bench.hotbed)])
    docker, cold = map(statistics.median, zip(*pairs))
    print(f"\nThe chart with no service or sandbox: {cold:,.0f} ms, {cold / docker:.1f} times `docker run`.")


def pass_a_gigabyte(bench: Bench) -> None:
    bench.write_gigabyte()
    bench.time_ms(bench.hotbed("pass", None), None)
    seconds = bench.time_ms(bench.hotbed(COPY, "large.bin"), "large.bin") / 1000
    if not filecmp.cmp(bench.inputs / "large.bin", bench.outputs / "large.bin", shallow=False):
        sys.exit("the file came back changed")
    print(f"\n1 GB in, copied and out: {seconds:.1f} s. The service's peak memory: {bench.peak_memory_mb():.0f} MB.")
