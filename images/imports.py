"""Checks that each distribution or `module:NAME` in the arguments imports. Each module gets a new interpreter."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata


def top_modules(distribution: metadata.Distribution) -> "set[str]":
    """Returns a distribution's outermost public modules, such as `google.protobuf` but not the `google` namespace."""
    files = [file for file in distribution.files or () if file.suffix in (".py", ".so")]
    found = {(*file.parts[:-1], file.name.partition(".")[0]) for file in files}
    modules = {parts[:-1] if parts[-1] == "__init__" else parts for parts in found}
    public = {parts for parts in modules if parts and all(p.isidentifier() and p[0] != "_" for p in parts)}
    public = {parts for parts in public if parts[0] not in ("test", "tests", "docs", "examples", "benchmarks")}
    depth = min(map(len, public), default=0)
    shallowest = {".".join(parts) for parts in public if len(parts) == depth}
    # Prefer the module that is named after the distribution. The others may be adapters that need optional packages.
    return shallowest & {distribution.metadata["Name"].lower().replace("-", "_")} or shallowest


def fault(name: str) -> "str | None":
    try:
        is_module = name.startswith("module:")
        modules = {name.partition(":")[2]} if is_module else top_modules(metadata.distribution(name))
    except metadata.PackageNotFoundError:
        return "it is not installed"
    for module in sorted(modules):
        outcome = subprocess.run([sys.executable, "-c", f"import {module}"], capture_output=True, check=False)
        if outcome.returncode:
            last_line = outcome.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            return f"import {module}: {last_line or f'exit code {outcome.returncode}'}"
    return None


names = sys.argv[1:]
with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 4)) as pool:
    faults = [f"error: {name}: {found}" for name, found in zip(names, pool.map(fault, names)) if found]
sys.exit("\n".join(faults) or None)
