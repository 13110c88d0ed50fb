"""The OpenAI Agents SDK's E2B adapter, with a scripted model."""

import asyncio
import io
from pathlib import Path

import pytest
from agents import RunConfig, Runner
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File
from agents.testing import ScriptedModel, assistant_message, function_call

MANIFEST = Manifest(entries={"data/sales.csv": File(content=b"amount\n1\n2\n")})


def test_a_sandbox_agent_works_on_its_workspace():
    total = "python -c \"import pandas; print('total', pandas.read_csv('data/sales.csv').amount.sum())\""
    calls = [{"cmd": total}, {"cmd": "tty", "tty": True}, {"cmd": "exit 3"}]
    steps = [[function_call("exec_command", call, call_id=str(number))] for number, call in enumerate(calls)]
    model = ScriptedModel([*steps, [assistant_message("done")]])
    agent = SandboxAgent(name="analyst", model=model, default_manifest=MANIFEST, capabilities=[Shell()])
    sandbox = SandboxRunConfig(client=E2BSandboxClient(), options=E2BSandboxClientOptions("e2b"))
    result = asyncio.run(Runner.run(agent, "go", run_config=RunConfig(sandbox=sandbox, tracing_disabled=True)))
    summed, on_terminal, failed = (item.output for item in result.new_items if item.type == "tool_call_output_item")
    assert "total 3" in summed and "/dev/pts/" in on_terminal and "code 3" in failed


@pytest.mark.parametrize("persistence", ["tar", "snapshot"])
def test_a_workspace_is_carried_into_another_session(persistence):
    async def carry():
        client, options = E2BSandboxClient(), E2BSandboxClientOptions("e2b", workspace_persistence=persistence)
        async with await client.create(manifest=MANIFEST, options=options) as first:
            await first.write(Path("made/note.bin"), io.BytesIO(b"\xff\x00"))
            assert sorted(Path(entry.path).name for entry in await first.ls(".")) == ["data", "made"]
            saved = await first.persist_workspace()
        async with await client.create(options=options) as second:
            await second.hydrate_workspace(saved)
            return (await second.read(Path("made/note.bin"))).read()

    assert asyncio.run(carry()) == b"\xff\x00"
