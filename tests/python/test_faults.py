"""Mixed load under faults. The seed fixes what is done and in which order; scripts/faults runs the long form."""

import itertools
import os
import random
import shutil
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from faults.callers import Callers, Witness
from faults.stage import Stage, docker, loop_devices, wait_until

SEED = os.environ.get("HOTBED_FAULT_SEED", "1")
ROUNDS = int(os.environ.get("HOTBED_FAULT_ROUNDS", "1"))
SOAK_RUNS = int(os.environ.get("HOTBED_SOAK_RUNS", "300"))
CALLERS = 4
STATE_FILES = {"ballast", "config.yaml", "hotbed.db", "outputs", "service.lock"}
COUNT = """import os, pathlib
count, file = globals().get("count", 0), pathlib.Path("/tmp/counts")
assert globals().get("copies", b"") == (file.read_bytes() if count else b"") == bytes([count]) * (count and 8_000_000)
count += 1
copies = bytes([count]) * 8_000_000
file.write_bytes(copies)
count"""


@pytest.fixture
def callers():
    devices = loop_devices()
    with Witness() as witness, tempfile.TemporaryDirectory(dir="/tmp") as folder:
        stage = Stage(Path(folder), witness.server_address[1])
        try:
            yield Callers(stage, witness, longest_seconds=0)
            stage.stop()
            assert stage.containers() == docker("volume", "ls", "-q", "--filter", stage.owned) == []
            assert set(os.listdir(stage.home)) - {"secrets.key"} == STATE_FILES
            wait_until("its loop devices are gone", lambda: loop_devices() <= devices)
        finally:
            stage.close()


def check_at_rest(callers):
    """While the service that has seen the faults still runs."""
    stage = callers.stage

    def holds_only_what_it_uses():
        status = stage.http.get("status").json()
        used = status["idle_sandboxes"] + status["sessions"]
        disk_helpers = len(docker("ps", "-aq", "--filter", stage.owned, "--filter", "name=hotbed-disk"))
        volumes = len(docker("volume", "ls", "-q", "--filter", stage.owned))
        is_accounted_for = len(stage.containers()) == used + disk_helpers >= volumes
        return not status["live_runs"] and disk_helpers <= 1 and is_accounted_for

    for session in list(callers.listed("sessions")):
        stage.http.delete(f"sessions/{session['chat']}").raise_for_status()
    wait_until("nothing is left over", holds_only_what_it_uses)
    statuses, packs = callers.check_records()
    assert set(os.listdir(stage.home / "outputs")) == packs
    print(dict(statuses))
    return statuses


def test_faults_under_load_lose_nothing_and_leave_nothing(callers):
    callers.longest_seconds, has_ended, chance = 1, threading.Event(), random.Random(SEED)

    def call_until_the_end(number):
        own = random.Random(f"{SEED} {number}")
        for count in itertools.takewhile(lambda _: not has_ended.is_set(), itertools.count()):
            callers.call(own.choice(Callers.HABITS), f"mark-{number}-{count}", own)

    def successes():
        return sum(run["status"] == "succeeded" for run in callers.reported)

    with ThreadPoolExecutor(CALLERS) as threads:
        calling = threads.map(call_until_the_end, range(CALLERS))
        try:
            for _ in range(ROUNDS):
                # The restarts come first, since they would clear up after the others.
                for fault in (
                    *chance.sample(Stage.FAULTS[:2], 2),
                    *chance.sample(Stage.FAULTS[2:], len(Stage.FAULTS) - 2),
                ):
                    time.sleep(chance.random())
                    fault(callers.stage, chance)
                    enough = successes() + 2 * CALLERS
                    wait_until(f"it works again after {fault.__name__}", lambda enough=enough: successes() > enough)
        finally:
            has_ended.set()
        list(calling)
    assert check_at_rest(callers)["lost"] > 0


def test_many_mixed_runs_are_all_right_and_leave_no_descriptors(callers):
    def call_some(name, count):
        own = random.Random(f"{SEED} {name}")
        for number in range(count):
            run = callers.call(own.choice(Callers.GOOD_HABITS), f"{name}-{number}", own)
            assert run.get("status") == "succeeded", run

    def descriptors_after(name, count):
        with ThreadPoolExecutor(CALLERS) as threads:
            list(
                threads.map(
                    call_some, [f"{name}-{number}" for number in range(CALLERS)], itertools.repeat(count // CALLERS)
                )
            )
        # Each sandbox has a stream, and the number of spares follows the demand.
        idle = callers.stage.http.get("status").json()["idle_sandboxes"]
        return len(os.listdir(f"/proc/{callers.stage.process.pid}/fd")) - idle

    before = descriptors_after("first", 100)
    # Connections and sandboxes come and go.
    assert descriptors_after("then", SOAK_RUNS) < before + 20
    assert check_at_rest(callers) == {"succeeded": 100 + SOAK_RUNS}


def test_a_kill_during_saves_leaves_each_session_whole_or_lost(callers):
    stage, chance = callers.stage, random.Random(SEED)
    # Each chat's count after each of its runs.
    counts = {chat: {} for chat in "abc"}

    def step(chat):
        request = {"code": COUNT, "environment": "small", "chat": chat, "keep_state": True}
        run = stage.http.post("runs", json=request).json()
        assert run["status"] == "succeeded", run
        if counts[chat] and run["state_restored"]:
            assert run["state_restored"]["missing"] == []
            assert run["value"] == counts[chat][run["state_restored"]["run"]] + 1
        elif counts[chat]:
            assert run["value"] == 1 and run["state_lost"]
        counts[chat][run["id"]] = run["value"]
        return run

    def saves():
        return {name for name in os.listdir(stage.home / "outputs") if name.startswith("save-")}

    restored = 0
    for round in range(5 * ROUNDS):
        restored += sum(bool(step(chat)["state_restored"]) for chat in counts)
        before = saves()
        deadline = time.monotonic() + 120
        # Each save has two packs. In the first round, some save should be whole.
        new_packs = chance.randint(1, 4) if round else 5
        while len(saves() - before) < new_packs:
            assert time.monotonic() < deadline
            time.sleep(0.001)
        time.sleep(chance.random() / 20)
        stage.kill_service(chance)
    assert restored

    for chat in counts:
        step(chat)
        stage.http.delete(f"sessions/{chat}").raise_for_status()
    assert not saves()


def test_on_a_full_disk_the_service_starts_and_deleting_makes_room(callers):
    stage, request = callers.stage, {"code": "print('private' * 140_000)", "environment": "small"}
    runs = [stage.http.post("runs", json=request).json() for _ in range(30)]
    stage.stop()
    stage.take_all_space()
    stage.start()
    wait_until("it is not ready", lambda: stage.take_all_space() or stage.http.get(f"{stage.url}/readyz").is_error)
    for run in runs[:3]:
        stage.take_all_space()
        assert stage.ask("runs", "delete", run["id"])["id"] == run["id"]
    stage.take_all_space()
    stage.ask("workspace", "delete", "default")
    assert shutil.disk_usage(stage.home).free > 20 << 20
    assert stage.http.get(f"{stage.url}/readyz").is_success
    assert not any(b"private" in file.read_bytes() for file in stage.home.glob("hotbed.db*"))
    (stage.home / "filler").unlink()


def test_a_workspace_that_fills_the_disk_stops_at_the_reserve_and_others_go_on(callers):
    stage, request = callers.stage, {"code": "print('x' * 900_000)", "memory": "256MB"}
    reserve = shutil.disk_usage(stage.home).free - (8 << 20)
    (stage.home / "config.yaml").write_text("reserve: {disk: 32MB}")
    with open(stage.home / "filler", "wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, reserve - (32 << 20))
    stage.drain_service(None)

    def run(workspace, **more):
        return stage.http.post("runs", params={"workspace": workspace}, json=request | more).json()

    statuses = [run("flood")["status"] for _ in range(60)]
    assert (statuses[0], statuses[-1]) == ("succeeded", "storage_exceeded")
    assert "reserve" in run("flood", code="#" * 3_000_000)["error"]["message"]
    assert shutil.disk_usage(stage.home).free > 20 << 20
    assert run("other")["status"] == "succeeded"
    (stage.home / "filler").unlink()
