"""What a hook adds to a run."""

import asyncio
import functools
import json
import time

from .agents import Ways, medians_ms, rushed_ms
from .setting import PAUSE_SECONDS

APPEND = {
    "bash": "jq -c '{tool_name}' >>calls.log",
    "python": "import json, sys; print(json.load(sys.stdin)['tool_name'], file=open('calls.log', 'a'))",
    "javascript": "const fs = require('fs'); fs.appendFileSync('calls.log', JSON.parse(fs.readFileSync(0)).tool_name)",
}
FILL = "[ -f large ] || head -c 6M /dev/urandom >large; "


def define(ways: Ways, kind: str, **fields: str) -> None:
    path = ways.bench.folder / "hook.yaml"
    path.write_text(json.dumps({"kind": kind, "name": "timed", **fields}))
    ways.bench.ask("apply", str(path))


async def time_run(ways: Ways, rounds: int) -> tuple[float, float]:
    run = functools.partial(ways.over_http, "print(1)", [], {})
    return (await medians_ms({"": run}, rounds, PAUSE_SECONDS))[""], await rushed_ms(run, rounds)


async def time_hooks(ways: Ways, rounds: int) -> None:
    hooks = [(language, language, code) for language, code in APPEND.items()]
    bare = await time_run(ways, 3 * rounds)
    print(f"\nAn empty run with no hook: {bare[0]:.1f} ms, and {bare[1]:.1f} ms back to back.")
    print("\n| A hook in | Adds | Back to back |\n|---|--:|--:|")
    for label, language, code in [*hooks, ("bash, with 6 MB in its home", "bash", FILL + APPEND["bash"])]:
        define(ways, "Hook", event="PreToolUse", language=language, code=code)
        hooked = await time_run(ways, 3 * rounds)
        print(f"| {label} | {hooked[0] - bare[0]:.1f} ms | {hooked[1] - bare[1]:.1f} ms |", flush=True)
    ways.bench.ask("hook", "delete", "timed")

    define(ways, "Action", event="alert", code="async def handle(event, ctx): ctx.audit('seen', event)")
    ways.bench.ask("action", "test", "timed")
    began = time.perf_counter()
    accepted = (await medians_ms({"fire": lambda: ways.client.fire("alert")}, 199, 0))["fire"]
    while "succeeded" not in str(ways.bench.ask("action", "calls", "timed", "--limit", "1")):
        await asyncio.sleep(0.1)
    rate = 200 / (time.perf_counter() - began)
    print(f"\nAn event is accepted in {accepted:.1f} ms, and one action in Python handles {rate:.0f} a second.")
    ways.bench.ask("action", "delete", "timed")
