"""The API against its own document."""

import subprocess
import sys
from pathlib import Path

import pytest

DEFINITIONS = """
{kind: Snippet, name: double, mode: function, parameters: {n: {type: integer, default: 1}}, code: "return 2 * <<n>>"}
---
{kind: Module, name: helpers.py, code: pass}
---
{kind: Agent, name: analyst, snippets: [double]}
"""
# These would stop the service, take its token away, or install and pull whatever names are made up.
LEFT_OUT = "^(stop|revoke_token|build|verify|add_packages|lock|prune|doctor)$"


@pytest.mark.parametrize("service", ["ceiling: {memory: 256MB, timeout: 2s}"], indirect=True)
def test_schemathesis_finds_nothing(service):
    service.apply(DEFINITIONS)
    run = service.ask("run", "-c", "open('a.txt', 'w').write('a')", "--keep-state", "--chat", "c")
    command = [
        *(
            Path(sys.executable).with_name("schemathesis"),
            "--config-file",
            Path(__file__).with_name("schemathesis.toml"),
        ),
        *("run", f"{service.url}/openapi.json", "--header", f"Authorization: Bearer {service.token('--operator')}"),
        *("--exclude-operation-id-regex", LEFT_OUT),
    ]
    outcome = subprocess.run(
        command, cwd=service.folder, env=service.variables | {"RUN": run["id"]}, capture_output=True, text=True
    )
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert '"status":5' not in (service.folder / "serve.log").read_text()
