"""What a hook adds to a run."""

import asyncio
import time
from functools import partial

from .jobs import EMPTY
from .timing import median_ms, ms, print_head, print_row, rushed_ms
from .ways import Ways

APPEND = {
    "bash": "jq -c '{tool_name}' >>calls.log",
    "python": "import json, sys; print(json.load(sys.stdin)['tool_name'], file=open('calls.log', 'a'))",
    "javascript": "const fs = require('fs'); fs.appendFileSync('calls.log', JSON.parse(fs.readFileSync(0)).tool_name)",
}
FILL = "[ -f large ] || head -c 6M /dev/urandom >large; "


async def time_run(ways: Ways, rounds: int) -> tuple[float, float]:
    run = partial(ways.over_http, EMPTY)
    return await median_ms(run, 2 * rounds), await rushed_ms(run, 5 * rounds)


async def time_hooks(ways: Ways, rounds: int) -> None:
    hooks = [(language, language, code) for language, code in APPEND.items()]
    bare = await time_run(ways, rounds)
    print_head("A hook adds, ms", "0.3 s apart", "Back to back")
    for label, language, code in [*hooks, ("bash, with 6 MB in its home", "bash", FILL + APPEND["bash"])]:
        ways.apply({"kind": "Hook", "name": "timed", "event": "PreToolUse", "language": language, "code": code})
        print_row(label, (ms(hooked - plain) for hooked, plain in zip(await time_run(ways, rounds), bare)))
    ways.ask("hook", "delete", "timed")

    code = "async def handle(event, ctx): ctx.audit('seen', event)"
    ways.apply({"kind": "Action", "name": "timed", "event": "alert", "code": code})
    ways.ask("action", "test", "timed")
    began = time.perf_counter()
    accepted = await median_ms(partial(ways.client.fire, "alert"), 199, 0)
    while ways.ask("action", "calls", "timed", "--limit", "1")[0]["status"] != "succeeded":
        await asyncio.sleep(0.1)
    rate = 200 / (time.perf_counter() - began)
    print(f"\nAn event is accepted in {accepted:.1f} ms, and one action in Python handles {rate:.0f} a second.")
    ways.ask("action", "delete", "timed")
