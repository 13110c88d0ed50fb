"""The Python client, against a real service."""

import asyncio
import dataclasses
import hashlib
import http.server
import os
import pickle
import subprocess
import tempfile
import threading
import tracemalloc
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import httpx
import pytest
from conftest import BINARY
from hotbed import AsyncHotbed, Hotbed, HotbedError, Run, Update, report

SMALL = {"memory": "256MB"}
LIST_INPUTS = """
import os, pathlib
root = pathlib.Path(os.environ["INPUT_DIR"])
{str(path.relative_to(root)): path.read_text() if path.is_file() else None for path in root.rglob("*")}
"""
HASH_INPUT = (
    "import hashlib, os; hashlib.file_digest(open(os.environ['INPUT_DIR'] + '/big', 'rb'), 'sha256').hexdigest()"
)
PRINT_AND_HANG = "import time; print('begun'); time.sleep(600)"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    """So that no test reaches its user's own service."""
    for name in ("HOTBED_URL", "HOTBED_TOKEN", "HOTBED_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        monkeypatch.setenv("HOTBED_HOME", home)
        yield


@pytest.fixture
def hotbed(service):
    with Hotbed(service.url, token=service.token("--admin")) as hotbed:
        yield hotbed


@pytest.fixture
def traffic(monkeypatch):
    """The sync client's requests. `after` sees each with its response, before the client does."""

    class Traffic(list):
        def after(self, request, response):
            return response

    def send(client, request, **options):
        traffic.append(request)
        return traffic.after(request, real_send(client, request, **options))

    traffic, real_send = Traffic(), httpx.Client.send
    monkeypatch.setattr(httpx.Client, "send", send)
    return traffic


def refusal(call, *arguments, **options):
    with pytest.raises(HotbedError) as caught:
        call(*arguments, **options)
    assert caught.value.hint
    return caught.value


def test_runs_take_inputs_of_every_kind(hotbed, traffic, tmp_path):
    (tmp_path / "data/empty").mkdir(parents=True)
    (tmp_path / "data/été.txt").write_text("in a folder")
    (tmp_path / "data/link").symlink_to("été.txt")
    (tmp_path / "one.txt").write_text("a file")
    (tmp_path / "nothing").touch()

    run = hotbed.run(LIST_INPUTS, inputs=[tmp_path / "data", str(tmp_path / "one.txt"), tmp_path / "nothing"], **SMALL)
    folder = {"data": None, "data/empty": None, "data/été.txt": "in a folder", "data/link": "in a folder"}
    assert run.value == {**folder, "one.txt": "a file", "nothing": ""}
    assert len(traffic) == 1
    assert traffic[0].extensions["timeout"]["read"] is None

    first = hotbed.run("open('made #1?.txt', 'w').write('an output')", timeout=timedelta(seconds=30), **SMALL)
    assert (first.ok, first.limits.timeout_seconds, first.limits.memory_bytes) == (True, 30, 256 << 20)
    output, upload = first.output("made #1?.txt"), hotbed.upload(tmp_path / "one.txt")
    assert hotbed.read(output) == b"an output"
    assert "made #1?.txt" in refusal(first.output, "other").hint
    by_own_names = hotbed.run(LIST_INPUTS, inputs=[output, upload], **SMALL)
    assert by_own_names.value == {"made #1?.txt": "an output", "one.txt": "a file"}

    inputs = {"a": b"bytes", "b": hotbed.upload(b"uploaded"), "c": output, "d": tmp_path / "one.txt"}
    expected = {"a": "bytes", "b": "uploaded", "c": "an output", "d": "a file"}
    assert hotbed.run(LIST_INPUTS, inputs=inputs, **SMALL).value == expected
    assert hotbed.wait(hotbed.start(LIST_INPUTS, inputs=inputs, **SMALL)).value == expected
    hotbed.delete_upload(upload)
    assert refusal(hotbed.run, "1", inputs=upload).code == "not_found"

    failed = hotbed.run("print('x' * 100_000); import no_such_module", **SMALL)
    assert (failed.ok, failed.status, failed.exit_code) == (False, "failed", 1)
    assert len(report(failed)) < 18_000
    assert report(failed).endswith(failed.hint)


def test_runs_are_streamed_polled_and_cancelled(hotbed):
    accepted, *updates, run = hotbed.stream("import sys; print('a\\u2028b' * 50_000); sys.exit('c')", **SMALL)
    assert accepted == Update("accepted", run.id)
    assert "".join(update.text for update in updates if update.kind == "stdout") == "a\u2028b" * 50_000 + "\n"
    assert "".join(update.text for update in updates if update.kind == "stderr") == run.stderr == "c\n"

    with closing(hotbed.stream(PRINT_AND_HANG, **SMALL)) as events:
        left = next(events).text
        assert next(event for event in events if event.kind == "stdout").text.startswith("begun")
    assert hotbed.wait(left).status == "cancelled"

    started = hotbed.start(PRINT_AND_HANG, **SMALL)
    events = hotbed.follow(started)
    next(event for event in events if event.kind == "stdout")
    assert hotbed.get(started.id).status == "running"
    assert refusal(hotbed.download, started, "unused").code == "conflict"
    assert hotbed.cancel(started).status == list(events)[-1].status == "cancelled"
    assert [summary.id for summary in hotbed.runs()] == [started.id, left, run.id]
    assert refusal(list, hotbed.stream("1", environment="defualt")).hint == "Did you mean `default`?"


def test_downloads_are_checked_and_stay_in_their_folder(hotbed, tmp_path):
    code = "import os; os.mkdir('sub')\nfor n in range(1005): open(f'sub/{n}', 'w').write('x' * n)"
    run, out, elsewhere = hotbed.run(code, chat="many", **SMALL), tmp_path / "out", tmp_path / "elsewhere"
    assert tuple(hotbed.outputs(chat="many")) == run.outputs
    assert {path.name: path.read_text() for path in hotbed.download(run.id, out)} == {
        str(n): "x" * n for n in range(1005)
    }

    elsewhere.mkdir()
    output = run.output("sub/3")
    (out / "sub/3").unlink()
    (out / "sub/3").symlink_to(elsewhere / "target")
    assert hotbed.download(output, out) == [out / "sub/3"]
    assert not (out / "sub/3").is_symlink()

    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/sub").symlink_to(elsewhere)
    assert "through a link" in refusal(hotbed.download, run, tmp_path / "linked").message
    for path in ("../elsewhere/x", str(elsewhere / "x"), "sub/../../elsewhere/x"):
        renamed = dataclasses.replace(run, outputs=(dataclasses.replace(run.outputs[0], path=path),))
        assert "no plain relative path" in refusal(hotbed.download, renamed, out).message
    assert list(elsewhere.iterdir()) == []

    assert "checksum" in refusal(hotbed.download, dataclasses.replace(output, sha256="0"), tmp_path / "bad").message
    assert "cut off" in refusal(hotbed.download, dataclasses.replace(output, size=4), tmp_path / "bad").message
    assert list((tmp_path / "bad/sub").iterdir()) == []


def test_large_files_move_with_flat_memory(hotbed, tmp_path):
    (tmp_path / "big").write_bytes(os.urandom(1 << 20) * 32)
    sha256 = hashlib.sha256((tmp_path / "big").read_bytes()).hexdigest()
    tracemalloc.start()
    try:
        upload = hotbed.upload(tmp_path / "big")
        code = "import os, shutil; shutil.copy(os.environ['INPUT_DIR'] + '/big', 'copy')"
        [copy] = hotbed.download(hotbed.run(code, inputs=tmp_path / "big", **SMALL), tmp_path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 << 20
    assert upload.sha256 == hashlib.sha256(copy.read_bytes()).hexdigest() == sha256
    assert "upload()" in refusal(hotbed.start, "1", inputs=tmp_path / "big").hint
    assert refusal(hotbed.run, "1", inputs=tmp_path / "big", environment="absent").code == "not_found"


def test_a_fork_tries_something_else_from_the_same_state(hotbed):
    with hotbed.session(**SMALL) as session:
        loaded = session.run("rows, lazy = [1], (n for n in [1]); open('é 1.txt', 'w').write('one')")
        with session.fork() as fork:
            run = fork.run("rows.append(2); open('é 1.txt', 'a').write(' two'); rows")
            assert (run.value, run.state_restored.run, run.state_restored.missing) == ([1, 2], loaded.id, ["lazy"])
            assert "lazy" in run.report and session.run("rows").value == [1]
            assert [fork.read(file) for file in fork.files()] == [b"one two"] and session.read("é 1.txt") == b"one"


def test_a_session_keeps_state_and_gets_each_input_once(service, hotbed, traffic):
    def run_and_measure(session, content):
        assert session.run(HASH_INPUT, inputs={"big": content}).value == hashlib.sha256(content).hexdigest()
        return int(traffic[-1].headers["content-length"])

    def close_once_listed(request, response):
        if request.url.path.endswith("/inputs"):
            response.read()
            service.ask("session", "close", session.chat)
        return response

    content = os.urandom(100_000)
    with hotbed.session(**SMALL) as session:
        session.run("x = 41")
        assert session.run("x + 1").value == 42
        assert run_and_measure(session, content) > len(content)
        assert run_and_measure(session, content) < 1000
        assert run_and_measure(session, content[::-1]) > len(content)
        traffic.after = close_once_listed
        assert run_and_measure(session, content[::-1]) > len(content)
        assert "NameError" in session.run("x").stderr
    assert service.ask("session", "list") == []
    session.close()


def test_retries_never_run_code_twice(service, hotbed, traffic, monkeypatch):
    def lose_next_answer(request, response):
        response.read()
        del traffic.after
        raise httpx.ReadError("lost")

    traffic.after = lose_next_answer
    assert "cut off" in refusal(hotbed.run, "1", chat="unkeyed", **SMALL).message
    assert "idempotency-key" not in traffic[-1].headers
    traffic.after = lose_next_answer
    keyed = {"chat": "keyed", "idempotency_key": "once", "inputs": {"a": b"1"}, **SMALL}
    run = hotbed.run(LIST_INPUTS, **keyed)
    assert run.value == {"a": "1"}
    assert hotbed.run(LIST_INPUTS, **keyed).id == run.id
    assert [summary.chat for summary in hotbed.runs()] == ["keyed", "unkeyed"]

    service.apply("{kind: Agent, name: slow, rate_limit: 1/50s}\n---\n{kind: Agent, name: daily, rate_limit: 1/day}")
    for agent, expected_waits in (("slow", 2), ("daily", 0)):
        with Hotbed(service.url, token=service.token("--agent", agent)) as limited, monkeypatch.context() as patch:
            limited.start("1", **SMALL)
            waits = []
            patch.setattr("time.sleep", waits.append)
            error = refusal(limited.run, "1")
        assert (error.code, len(waits)) == ("rate_limited", expected_waits)
        assert all(0 < error.retry_after <= wait <= 50 for wait in waits)

    service.apply("{kind: Agent, name: brisk, rate_limit: 1/1s}")
    with Hotbed(service.url, token=service.token("--agent", "brisk")) as limited:
        assert [limited.run(LIST_INPUTS, inputs={"a": b"1"}, **SMALL).value for _ in range(2)] == [{"a": "1"}] * 2


def test_the_async_client_does_the_same(service, tmp_path, monkeypatch):
    service.apply(
        "{kind: Snippet, name: double, mode: function, parameters: {n: {type: integer}}, code: 'return 2 * <<n>>'}"
    )
    monkeypatch.setenv("HOTBED_HOME", str(service.home))
    content = os.urandom(1 << 20)

    async def scenario():
        async with AsyncHotbed() as hotbed:
            [environment], [snippet] = await hotbed.environments(), await hotbed.snippets()
            assert (environment.name, environment.network) == ("default", ())
            assert snippet.parameters == {"n": {"type": "integer"}}
            assert (await hotbed.select("draw a chart", files=["a.csv"])).candidates[0].name == "default"

            runs = await asyncio.gather(*(hotbed.run(snippet="double", parameters={"n": n}, **SMALL) for n in range(3)))
            assert [run.value for run in runs] == [0, 2, 4]
            for source in (content, await hotbed.upload(content)):
                run = await hotbed.run(HASH_INPUT, inputs={"big": source}, **SMALL)
                assert run.value == hashlib.sha256(content).hexdigest()

            async with hotbed.session(**SMALL) as session:
                await session.run("x = 'kept'")
                events = [event async for event in session.stream("print(x, file=open('x', 'w'), flush=True)")]
            assert isinstance(events[-1], Run)
            assert [path.read_text() for path in await hotbed.download(events[-1], tmp_path)] == ["kept\n"]

            task = asyncio.create_task(hotbed.run(PRINT_AND_HANG, chat="left", **SMALL))
            while not (live := [run async for run in hotbed.runs(chat="left")]):
                await asyncio.sleep(0.01)
            task.cancel()
            assert (await hotbed.wait(live[0])).status == "cancelled"

    asyncio.run(scenario())


def test_settings_come_from_variables(service, monkeypatch):
    service.ask("--workspace", "acme", "env", "list")
    monkeypatch.setenv("HOTBED_URL", service.url + "/")
    assert refusal(Hotbed().snippets).code == "unauthorized"
    monkeypatch.setenv("HOTBED_TOKEN", service.token("--operator") + "\n")
    monkeypatch.setenv("HOTBED_WORKSPACE", "acme")
    assert Hotbed().start("1", **SMALL).workspace == "acme"
    assert list(Hotbed(workspace="default").runs()) == []


def test_the_local_service_is_started_on_demand(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert "not on PATH" in refusal(Hotbed().snippets).message
    (tmp_path / "hotbed").symlink_to(BINARY)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("HOTBED_MODEL", "none")
    config = Path(os.environ["HOTBED_HOME"], "config.yaml")
    config.write_text("no_such_setting: 1")
    assert "no_such_setting" in refusal(Hotbed().snippets).message
    config.unlink()
    with Hotbed() as hotbed:
        for _ in range(2):
            try:
                assert hotbed.environment("default").packages
            finally:
                subprocess.run([BINARY, "stop"], check=True)


def test_bad_input_is_refused_before_anything_is_sent(traffic, tmp_path, monkeypatch):
    (tmp_path / "folder").mkdir()
    (tmp_path / "secret").touch()
    (tmp_path / "folder/link").symlink_to(tmp_path / "secret")
    os.mkfifo(tmp_path / "fifo")
    hotbed = Hotbed()
    for options, fault in [
        ({"inputs": [tmp_path / "absent"]}, "No such file"),
        ({"inputs": [tmp_path / "folder"]}, "is a link"),
        ({"inputs": [tmp_path / "fifo"]}, "not a regular file"),
        ({"inputs": [b"bytes"]}, "has no name"),
        ({"inputs": b"bytes"}, "type bytes has no name"),
        ({"inputs": [""]}, "has no name"),
        ({"inputs": {"a": 1}}, "has no content"),
        ({"parameters": {"a": float("nan")}}, "JSON"),
        ({"idempotency_key": "two words"}, "malformed"),
    ]:
        assert fault in refusal(hotbed.run, "1", **options).message
    assert "cannot be a name" in refusal(hotbed.get, "../tokens").message
    with pytest.raises(TypeError, match="no option 'env'; it has .*environment"):
        hotbed.run("1", env="geo")
    for url in ("", "localhost:8420", "http://user:password@localhost", "http://localhost:port"):
        assert "plain http" in refusal(Hotbed, url).message
    assert "empty" in refusal(Hotbed, token=" ").message
    monkeypatch.setenv("HOTBED_TOKEN", "")
    assert "empty" in pickle.loads(pickle.dumps(refusal(Hotbed))).message
    assert traffic == []


def test_a_newer_service_is_understood(hotbed, traffic):
    def from_the_future(request, response):
        response.read()
        run = response.json()
        return httpx.Response(200, json={**run, "status": "novel", "new": 1, "limits": {**run["limits"], "new": 1}})

    traffic.after = from_the_future
    run = hotbed.start("1", **SMALL)
    assert (run.status, run.has_ended, run.ok) == ("novel", True, False)


def test_another_kind_of_server_is_named_as_such():
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        hotbed = Hotbed(f"http://127.0.0.1:{server.server_port}", retries=0)
        threading.Thread(target=server.handle_request).start()
        assert "501, and not as hotbed does" in refusal(hotbed.snippets).message
    assert "cannot reach" in refusal(hotbed.snippets).message


def test_a_result_has_its_displays_and_its_exception(service):
    with Hotbed(service.url, token=service.token("--admin")) as hotbed:
        run = hotbed.run("display(1)\nraise KeyError('a')", memory="256MB")
    assert [(shown.type, shown.text) for shown in run.displays] == [("text", "1")]
    assert (run.exception.type, run.exception.message) == ("KeyError", "'a'")
