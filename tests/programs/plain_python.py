"""Runs each program given on stdin as `python main.py`, in the folders that hotbed would give it."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

Path.home().mkdir()
results = {}
for name, code in json.load(sys.stdin).items():
    script = Path("/tmp/default/parity", name, "main.py")
    output = script.with_name("output")
    output.mkdir(parents=True)
    script.write_text(code)
    variables = {**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1", "MPLBACKEND": "Agg"}
    done = subprocess.run(["python3", script], cwd=output, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
    files = [path for path in output.rglob("*") if path.is_file()]
    results[name] = {
        "stdout": done.stdout.decode(errors="replace"),
        "stderr": done.stderr.decode(errors="replace"),
        "exit_code": done.returncode if done.returncode >= 0 else 128 - done.returncode,
        "files": {str(path.relative_to(output)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files},
    }
print(json.dumps(results))
