"""Starts the local service."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from ._errors import from_problem, unavailable


def start_service(socket: Path) -> None:
    """Runs `hotbed status`. Like other commands, it starts the service and returns once the service is listening."""
    # A wheel may have installed it into a virtual environment that is not active.
    program = shutil.which("hotbed", path=sysconfig.get_path("scripts")) or shutil.which("hotbed")
    if program is None:
        raise unavailable(
            f"no service answers at {socket}, and `hotbed` is not on PATH",
            "Install hotbed, or set HOTBED_URL and HOTBED_TOKEN to use a service elsewhere.",
        )
    callers_own = ("HOTBED_URL", "HOTBED_TOKEN", "HOTBED_WORKSPACE")
    variables = {name: value for name, value in os.environ.items() if name not in callers_own}
    variables["HOTBED_HOME"] = str(socket.parent)
    ended = subprocess.run(
        [program, "status", "--json"], env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if ended.returncode == 0:
        return
    try:
        refusal = from_problem(json.loads(ended.stdout)["error"])
    except (ValueError, KeyError):
        refusal = unavailable(f"the service did not start: {ended.stderr.strip()}", "Run `hotbed doctor`.")
    raise refusal
