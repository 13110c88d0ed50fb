"""Both transports, through the official client."""

import asyncio
import base64
import contextlib
import io
import json
import re
import subprocess

import httpx2
import PIL.Image
import pytest
import tomllib
from mcp.client.streamable_http import streamable_http_client

from mcp import Client, StdioServerParameters

DEFINITIONS = """
{kind: Environment, name: maps, description: Maps., extends: default, file_types: [shp], instructions: Save as HTML.}
---
{kind: Environment, name: vault, description: Payroll., extends: default}
---
{kind: Snippet, name: example, environment: maps, mode: guide, description: A join., code: join_them()}
---
kind: Snippet
name: greet
description: Greets someone.
mode: function
parameters:
  who: {type: string, description: Whom to greet}
  inputs: {type: integer, default: 1, enum: [1, 2]}
code: |
  import os
  return ["hello <<who>>"] * <<inputs>> + os.listdir(os.environ["INPUT_DIR"])
---
{kind: Snippet, name: run_code, mode: function, code: return "stored"}
---
{kind: Snippet, name: private, mode: script, code: pass}
---
{kind: Agent, name: coder, environments: [maps], snippets: [greet, example, run_code]}
---
{kind: Agent, name: clerk, code: false, snippets: [greet]}
"""
CHART = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\nopen('fake.png', 'w').write('no image')"


@contextlib.asynccontextmanager
async def connect(service, transport, token=None, options=(), query="", **settings):
    if transport == "stdio":
        variables = service.variables | ({"HOTBED_TOKEN": token} if token else {})
        server = StdioServerParameters(command=service.binary, args=["mcp", *options], env=variables)
        async with Client(server, **settings) as client:
            yield client
        return
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http:
        async with Client(streamable_http_client(f"{service.url}/mcp{query}", http_client=http), **settings) as client:
            yield client


async def call(client, tool, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result
    return result


def field(result, name):
    return re.search(f"^{name}: (.*)", result.content[0].text, re.MULTILINE)[1]


async def tools(client):
    return {tool.name: tool for tool in (await client.list_tools()).tools}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_an_agent_chooses_runs_repairs_and_fetches(service, transport, mode):
    service.apply(DEFINITIONS)

    async def journey():
        async with connect(service, transport, service.token("--agent", "coder"), mode=mode) as client:
            listed = await tools(client)
            renamed = next(name for name in listed if name.startswith("run_code_"))
            assert set(listed) == {"run_code", "choose_environment", "upload_file", "get_output", "greet", renamed}
            assert "vault" not in str(listed) and "host_" not in str(listed)
            greet = listed["greet"].input_schema
            assert greet["required"] == ["who"] and greet["properties"]["inputs"]["enum"] == [1, 2]

            chosen = (await call(client, "choose_environment", task="Draw it", files=["a.shp"])).content[0].text
            assert all(part in chosen for part in ["environment: maps", "Save as HTML.", "join_them()"])
            file = (await call(client, "upload_file", base64=base64.b64encode(b"1,2").decode())).structured_content
            inputs = [{"name": "a.csv", "file": file["file"]}]
            failed = await call(client, "run_code", fails=True, code="open('/content/a.csv')", inputs=inputs)
            assert "INPUT_DIR" in failed.content[0].text

            chart = await call(client, "run_code", code=CHART)
            assert [block.type for block in chart.content] == ["text", "image"]
            assert base64.b64decode(chart.content[1].data).startswith(b"\x89PNG")
            again = await call(client, "get_output", run=field(chart, "run"), path="figure-1.png")
            assert again.content[0].data == chart.content[1].data

            code = "print(*range(50_000))\n_ = open('long.txt', 'w').write('é' * 9000)"
            long = await call(client, "run_code", code=code)
            assert len(long.content[0].text) < 17_000 and "49999" in long.content[0].text
            run = long.structured_content["run"]
            assert "0 1 2 3" in (await call(client, "get_output", run=run)).content[0].text
            first, _, note = (
                (await call(client, "get_output", run=run, path="long.txt")).content[0].text.partition("\n")
            )
            rest = await call(client, "get_output", run=run, path="long.txt", offset=int(note.split()[-1].strip("]")))
            assert first + rest.content[0].text == "é" * 9000

            chat = (await call(client, "run_code", code="x = 20", keep_state=True)).structured_content["chat"]
            assert (await call(client, "run_code", code="x + 1", keep_state=True, chat=chat)).structured_content[
                "value"
            ] == 21

            earlier = [{"name": "b", "run": run, "path": "long.txt"}]
            greeting = await call(client, "greet", who="it's me", inputs=2, inputs_=earlier)
            assert greeting.structured_content["value"] == ["hello it's me", "hello it's me", "b"]
            assert (await call(client, renamed)).structured_content["value"] == "stored"
            for tool, arguments, remedy in [
                ("greet", {"whom": "x"}, "Did you mean `who`?"),
                ("private", {}, "List the tools"),
                ("run_code", {"code": "1", "environment": "vault"}, "default, maps"),
                ("run_code", {"cod": "1"}, "`code`"),
                ("run_code", {"code": "1", "host_paths": [str(service.folder)]}, "No folder is shared"),
                ("get_output", {"run": run, "path": "absent"}, "long.txt"),
            ]:
                assert remedy in (await call(client, tool, fails=True, **arguments)).content[0].text

        async with connect(service, transport, service.token("--agent", "clerk"), mode=mode) as client:
            assert set(await tools(client)) == {"upload_file", "get_output", "greet"}
            assert "greet" in (await call(client, "run_code", fails=True, code="1")).content[0].text
            await call(client, "get_output", fails=True, run=run)

    asyncio.run(journey())


def test_host_files_are_reached_only_under_the_named_folders(service):
    shared, outside = service.folder / "shared", service.folder / "shared-not"
    for folder in shared / "data", outside:
        folder.mkdir(parents=True)
        (folder / "a.txt").write_text(folder.name)
    (shared / "link").symlink_to(outside)
    (shared / "trap").mkdir()
    (shared / "trap/a.txt").symlink_to(outside / "a.txt")
    copy = "import os, shutil; shutil.copy(os.environ['INPUT_DIR'] + '/data/a.txt', 'b.txt')"

    async def journey():
        async with connect(service, "stdio", options=["--folder", str(shared)]) as client:
            assert str(shared) in str((await tools(client))["run_code"].input_schema)
            run = (await call(client, "run_code", code=copy, host_paths=["data"], keep_state=True)).structured_content[
                "run"
            ]
            await call(client, "get_output", run=run, path="b.txt", host_path="saved.txt")
            assert (shared / "saved.txt").read_text() == "data"
            assert (await call(client, "upload_file", host_path="saved.txt")).structured_content["size"] == 4
            for path in [str(outside / "a.txt"), "../shared-not/a.txt", "link/a.txt", "trap/a.txt"]:
                await call(client, "run_code", fails=True, code="", host_paths=[path])
                await call(client, "upload_file", fails=True, host_path=path)
                await call(client, "get_output", fails=True, run=run, path="b.txt", host_path=path)
            await call(client, "run_code", fails=True, code="", host_paths=["trap"])
            await call(client, "get_output", fails=True, run=run, path="b.txt", host_path="link/new.txt")

    asyncio.run(journey())
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("a.txt", "shared-not")]
    assert service.ask("session", "list") == []


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_cancelled_call_ends_its_run(service, transport):
    async def statuses_become(status):
        while [run["status"] for run in await asyncio.to_thread(service.ask, "runs", "list")] != [status]:
            await asyncio.sleep(0.1)

    async def journey():
        async with connect(service, transport, service.token("--admin")) as client:
            calling = asyncio.create_task(client.call_tool("run_code", {"code": "import time; time.sleep(900)"}))
            await statuses_become("running")
            calling.cancel()
            await statuses_become("cancelled")

    asyncio.run(asyncio.wait_for(journey(), 60))


def test_a_page_in_a_browser_is_refused(service):
    headers = {"Authorization": f"Bearer {service.token('--admin')}", "Accept": "application/json, text/event-stream"}
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    with httpx2.Client(headers=headers, trust_env=False) as http:
        assert http.post(f"{service.url}/mcp", json=ping).status_code == 200
        assert http.post(f"{service.url}/mcp", json=ping, headers={"Origin": "https://example.com"}).status_code == 403


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_chat_keeps_its_state_and_each_environment_has_a_session_of_its_own(service, transport):
    service.apply(
        "{kind: Module, name: atlas.py, code: SIZE = 7}\n---\n"
        "{kind: Environment, name: maps, description: Maps., extends: default, modules: [atlas.py], file_types: [shp]}"
    )
    chat = {"chat": "talk"} if transport == "http" else {}
    unused = {"environment": "", "task": None, "timeout": 0, "inputs": "[]", "stdin": ""}

    async def journey():
        async with connect(service, transport, service.token("--admin")) as client:
            description = (await tools(client))["run_code"].description
            assert all(library in description for library in ["pandas", "pdfplumber", "python-docx"])

            async def run(code, fails=False, **more):
                return await call(client, "run_code", fails, code=code, **{**unused, **chat, **more})

            await run("x = 1")
            moved = await run("import atlas; y = atlas.SIZE; 'x' in dir()")
            assert (field(moved, "environment"), field(moved, "value")) == ("maps", "false")
            assert "session of its own" in field(moved, "session")
            assert field(await run("y", environment="maps"), "value") == "7"
            assert field(await run("y", task="open roads.shp"), "value") == "7"
            assert field(await run("x", task="add it up"), "value") == "1"
            await run("x", fails=True, keep_state="false")
            if transport == "http":
                await run("x", fails=True, chat="")

    asyncio.run(journey())
    assert len(service.ask("session", "list")) == (2 if transport == "http" else 0)


def test_pictures_fit_the_clients_and_the_rest_are_named(service):
    code = """
import matplotlib.pyplot as plt, numpy as np, PIL.Image
plt.figure(figsize=(12, 4)).gca().plot([1, 2]); plt.savefig("wide.png", dpi=300); plt.show()
for number in range(9):
    PIL.Image.fromarray(np.random.randint(0, 255, (400, 400, 3), "uint8")).show()
"""

    async def journey():
        async with connect(service, "stdio") as client:
            return await call(client, "run_code", code=code)

    result = asyncio.run(journey())
    sizes = [PIL.Image.open(io.BytesIO(base64.b64decode(block.data))).size for block in result.content[1:]]
    assert (len(sizes), sizes[0][0], result.structured_content) == (8, 2000, None)
    assert len(result.model_dump_json()) < 1_000_000
    assert field(result, "images_not_shown").startswith("figure-8.png, figure-9.png.")


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_long_run_gives_progress_then_its_output_so_far_and_goes_on(service, transport):
    async def journey():
        notified = []

        async def note(progress, total, message):
            notified.append(progress)

        soon = {"options": ["--answer-within", "3s"], "query": "?answer_within=3s"}
        async with connect(service, transport, service.token("--admin"), **soon) as client:

            async def until(is_reached, result):
                while not is_reached(result.content[0].text):
                    result = await call(client, "get_output", run=field(result, "run"), wait=True)
                return result

            endless = {"code": "import time; print('began'); time.sleep(900)"}
            first = await client.call_tool("run_code", endless, progress_callback=note)
            assert notified and field(first, "status") == "running"
            await until(lambda text: "stdout: began" in text, first)

            second = await call(client, "run_code", code="import time; time.sleep(4); 5", cancel=field(first, "run"))
            assert field(await until(lambda text: "status: running" not in text, second), "value") == "5"
            assert service.ask("runs", "show", field(first, "run"))["status"] == "cancelled"

    asyncio.run(asyncio.wait_for(journey(), 120))


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_document_is_shown_as_pages_with_a_link_for_the_user(service, transport):
    code = """
import pptx
deck = pptx.Presentation()
for number in range(5):
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = str(number)
deck.save("the plan.pptx")
"""

    async def journey():
        async with connect(service, transport, service.token("--admin")) as client:
            run = field(await call(client, "run_code", code=code), "run")
            return await call(client, "get_output", run=run, path="the plan.pptx", page=4)

    link, pages, *pictures = asyncio.run(journey()).content
    assert (pages.text, [picture.type for picture in pictures]) == ("Pages 4 to 5 of 5.", ["image", "image"])
    url = link.text.split()[-1]
    assert httpx2.get(url, trust_env=False).content.startswith(b"PK")
    assert httpx2.get(url.replace("the%20plan", "other"), trust_env=False).status_code == 401


@pytest.mark.parametrize(
    ("client", "parse", "key"),
    [([], json.loads, "mcpServers"), (["vscode"], json.loads, "servers"), (["codex"], tomllib.loads, "mcp_servers")],
)
def test_the_printed_configuration_starts_the_server_from_a_desktop_client(service, client, parse, key):
    (service.folder / "data").mkdir()
    command = [service.binary, "mcp", "--print-config", *client, "--folder", "~/data"]
    printed = subprocess.check_output(command, env=service.variables | {"HOME": str(service.folder)})
    settings = parse(printed.decode())[key]["hotbed"]

    async def journey():
        async with Client(StdioServerParameters(**settings, cwd="/")) as client:
            assert str(service.folder / "data") in str((await tools(client))["run_code"].input_schema)

    asyncio.run(journey())
