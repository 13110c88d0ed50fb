"""What must hold on every engine. `scripts/test-hosts` runs this on each."""

import functools
import http.server
import threading
import time
import zipfile

import pytest
from conftest import docker

GROW = "[b'x' * 2**20 for _ in range(600)]"
# The machine's own address. A rootless engine cannot reach its loopback interface.
ADDRESS = "192.0.2.1"


def test_doctor_passes(hotbed):
    report = hotbed.command("doctor")
    print(*(check["detail"] for check in report["checks"]), sep="\n")
    assert report["passed"]


def test_a_run_has_no_privileges_and_no_network_and_leaves_nothing(hotbed):
    write_everywhere = """
import contextlib, os, socket, subprocess
subprocess.Popen(["sleep", "900"])
written = []
for folder in "/ /tmp /var/tmp /run /run/lock /dev /dev/shm /etc /opt/venv".split():
    with contextlib.suppress(OSError):
        open(folder + "/left", "x")
        written.append(folder)
open("output.txt", "w").write("text")
os.getuid(), written, socket.socket().connect_ex(("ADDRESS", 22)) != 0"""
    first = hotbed.run(write_everywhere.replace("ADDRESS", ADDRESS))
    assert (first["value"], first["outputs"][0]["size"]) == ([61000, ["/tmp", "/dev/shm"], True], 4)
    look = "ls /tmp/left /dev/shm/left; cat /proc/[0-9]*/comm | grep -c sleep"
    assert hotbed.run(look, "failed", language="bash")["stdout"] == "0\n"
    has_no_new_privileges = "import ctypes; ctypes.CDLL(None).prctl(39, 0, 0, 0, 0)"
    assert hotbed.run(has_no_new_privileges)["value"] == 1


@pytest.mark.parametrize(
    "code", ["b'x' * (600 << 20)", GROW, f"import subprocess; subprocess.run(['python3', '-c', {GROW!r}])"]
)
def test_the_memory_cap_is_hard_and_named(hotbed, code):
    assert hotbed.run(f"print('began'); {code}", "memory_exceeded")["stdout"] == "began\n"


def test_a_warm_sandbox_takes_a_lower_memory_cap_and_a_kill_is_not_taken_for_it(hotbed):
    hotbed.run("import os; os.kill(os.getpid(), 9)", "failed")
    hotbed.run("len(b'x' * (140 << 20))")
    hotbed.run("len(b'x' * (140 << 20))", "memory_exceeded", memory="128MB")


def test_the_storage_cap_is_hard_and_named(hotbed):
    run = hotbed.run("with open('/tmp/big', 'wb', 0) as f:\n  while True: f.write(bytes(2**20))", "storage_exceeded")
    assert run["peak_storage_bytes"] <= 48 << 20


def test_the_time_cap_is_hard_and_named(hotbed):
    assert hotbed.run("print('began')\nwhile True: pass", "timed_out", timeout="3s")["stdout"] == "began\n"


def test_the_process_cap_is_hard_and_a_fork_bomb_is_cleared(hotbed):
    count = """
import os
started = 0
try:
    while started < 100:
        os.posix_spawn("/bin/sleep", ["sleep", "900"], {})
        started += 1
except BlockingIOError:
    pass
started"""
    assert 30 < hotbed.run(count)["value"] < 48
    hotbed.run("f() { f & f & sleep 900; }; f", "timed_out", language="bash", timeout="5s")
    assert hotbed.run("6 * 7")["value"] == 42


def test_a_session_is_interrupted_saved_and_woken(hotbed):
    step = functools.partial(hotbed.run, chat="kept", keep_state=True)
    step("x = 41; open('note', 'w').write('text')")
    assert step("while True: pass", "timed_out", timeout="2s")["state_kept"]
    assert hotbed.command("session", "fork", "kept", "copy").get("chat") == "copy"
    assert step("x + 1, open('note').read()", chat="copy")["value"] == [42, "text"]
    for chat in ("kept", "copy"):
        hotbed.command("session", "close", chat)


def test_a_live_session_has_background_processes_terminals_caps_and_pauses(hotbed):
    open_it = functools.partial(hotbed.call, "PUT", "sessions/live/live", {"environment": "small", "lifetime": "1h"})
    cell = functools.partial(hotbed.run, chat="live", keep_state=True)
    command = functools.partial(cell, language="bash")
    opened = open_it()
    assert "live" in opened, opened
    cell("x = 42")
    command("(while sleep 0.2; do echo >>ticks; done) >/dev/null 2>&1 &")
    time.sleep(2)
    assert int(command("wc -l <ticks")["stdout"]) > 1
    assert "10 70" in command("stty size", process={"terminal": {"rows": 10, "columns": 70}})["stdout"]
    command("setsid sleep 900 & sleep 900", "timed_out", timeout="2s")
    paused = hotbed.call("POST", "sessions/live/live/pause")
    assert paused.get("live", {}).get("state") == "paused", paused
    open_it()
    assert cell("x")["value"] == 42
    assert hotbed.call("POST", "sessions/live/live/disk", {"type": "stat", "path": "ticks"})[0]["size"] > 1
    command(f'python3 -c "{GROW}"', "memory_exceeded")
    hotbed.command("session", "close", "live")


def test_a_hook_decides_and_keeps_its_home(hotbed):
    code = "echo >>/var/log/calls; wc -l </var/log/calls >&2; exit 2"
    hotbed.apply(kind="Hook", name="h", event="Stop", language="bash", environment="small", timeout="2m", code=code)
    decisions = [hotbed.command("event", "fire", "Stop", stdin="{}") for _ in range(2)]
    assert [decision["stopReason"] for decision in decisions] == ["1", "2"]


def test_an_environment_is_built_extended_and_pruned(hotbed, tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        with zipfile.ZipFile(tmp_path / name / f"{name}-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"NAME = {name!r}")
            wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
            wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{name}-1.dist-info/RECORD", f"{name}.py,,\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer((ADDRESS, 0), handler) as index, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        hotbed.command("stop")
        patch.setenv("PIP_INDEX_URL", f"http://{ADDRESS}:{index.server_port}/")
        # Rootless Podman gives the machine's own address to the container.
        patch.setenv("HOTBED_BUILD_NETWORK", "host")
        hotbed.define_environment("one", packages=["first"])
        hotbed.define_environment("two", extends="one", packages=["second"])
        assert hotbed.run("import first, second; first.NAME + second.NAME", environment="two")["value"] == "firstsecond"
        index.shutdown()
    hotbed.command("stop")
    for name in ("two", "one"):
        hotbed.command("env", "delete", name)
    before = docker("images", "-q")
    assert str(hotbed.command("env", "prune")).count("hotbed/environment:") == 2
    assert len(docker("images", "-q")) < len(before)
