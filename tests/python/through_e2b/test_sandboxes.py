"""Lifecycle, commands and files, with both the newest SDK and an older one."""

import hashlib
import io
import os
import random
import tarfile

import httpx
import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    FilesystemEventType,
    FileType,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxException,
    SandboxQuery,
    TimeoutException,
)

from .support import eventually, key_of


@pytest.fixture
def sandbox():
    with Sandbox.create() as sandbox:
        yield sandbox


def output(sandbox, command, **options):
    return sandbox.commands.run(command, **options).stdout.strip()


def test_a_sandbox_is_found_by_its_metadata_until_it_is_killed():
    sandbox = Sandbox.create(metadata={"owner": "a & b=ü"}, envs={"COLOUR": "it's $red"})
    query = SandboxQuery(metadata={"owner": "a & b=ü"})
    assert [found.sandbox_id for found in Sandbox.list(query=query).next_items()] == [sandbox.sandbox_id]
    assert output(Sandbox.connect(sandbox.sandbox_id), 'echo "$COLOUR"') == "it's $red"
    assert sandbox.kill() and not sandbox.is_running() and not sandbox.kill()
    assert Sandbox.list(query=query).next_items() == []
    with pytest.raises(NotFoundException):
        Sandbox.connect(sandbox.sandbox_id)


def test_a_sandbox_ends_with_its_lifetime_which_is_at_most_a_day(sandbox):
    with pytest.raises(SandboxException, match="at most"):
        sandbox.set_timeout(24 * 3600 + 1)
    sandbox.set_timeout(1)
    eventually(lambda: not sandbox.is_running())


def test_a_command_is_a_recorded_run_without_privileges(sandbox, shared):
    assert output(sandbox, "id -u; echo $HOME $PWD", user="root") == "61000\n/home/user /home/user"
    assert (
        output(sandbox, "echo $A; python -c 'import pandas'; pwd", envs={"A": "1"}, cwd="/workspace") == "1\n/workspace"
    )
    with pytest.raises(CommandExitException) as failure:
        sandbox.commands.run("echo out; touch /etc/mine")
    assert (failure.value.exit_code, failure.value.stdout) == (1, "out\n")
    newest = shared.ask("runs", "show", shared.ask("runs", "list", "--chat", sandbox.sandbox_id)[0]["id"])
    assert (newest["language"], newest["status"], newest["agent"]) == ("bash", "failed", "coder")
    assert "Read-only" in newest["stderr"]


def test_a_process_goes_on_between_calls_and_takes_input_and_signals(sandbox):
    first = sandbox.commands.run("while read line; do echo got $line; done", background=True, stdin=True)
    first.disconnect()
    again = sandbox.commands.connect(first.pid)
    sandbox.commands.send_stdin(first.pid, "é\n")
    assert next(iter(again))[0] == "got é\n"
    assert [process.pid for process in sandbox.commands.list()] == [first.pid]
    assert sandbox.commands.kill(first.pid) and not sandbox.commands.kill(first.pid)
    assert sandbox.commands.list() == []


def test_a_commands_helpers_finish_their_output_and_a_server_does_not_hold_it(sandbox):
    assert output(sandbox, "exec > >(tee log); echo hi") == "hi"
    assert output(sandbox, "sleep 900 & echo started") == "started"


def test_a_command_cannot_tell_whether_its_shell_was_started_ahead(sandbox):
    look = "echo $A $PWD $(ls); absent"
    for _ in range(2):
        with pytest.raises(CommandExitException, match="line 1: absent: command not found"):
            sandbox.commands.run(look)
    assert output(sandbox, "echo $A", envs={"A": "1"}) == "1"
    assert output(sandbox, "mkdir d; echo $A") == ""
    assert output(sandbox, "pwd", cwd="d") == "/home/user/d"
    sandbox.files.rename("d", "old")
    sandbox.files.write("d/new", "")
    assert output(sandbox, "ls", cwd="d") == "new"
    sandbox.files.write(".profile", "export A=2")
    assert output(sandbox, "echo $A; rm ~/.profile", cwd="d") == "2"
    assert output(sandbox, f"wc -c <<'END'\n{'é' * 500_000}\nEND") == "1000001"


def test_a_timeout_ends_all_that_the_command_has_started(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.commands.run("setsid sleep 901 & sleep 902", timeout=1)
    eventually(lambda: "sleep" not in output(sandbox, "cat /proc/[0-9]*/comm || true"))


def test_a_terminal_has_its_size_and_takes_keys(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=10, cols=70))
    sandbox.pty.resize(terminal.pid, PtySize(rows=11, cols=71))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    shown = []
    terminal.wait(on_pty=shown.append)
    assert b"11 71" in b"".join(shown)


def test_files_keep_their_names_and_bytes(sandbox):
    content = random.Random(1).randbytes(5_000_000)
    name = "a folder/ü $(x) 'q'.bin"
    assert sandbox.files.write(name, content).path == f"/home/user/{name}"
    assert output(sandbox, "cat a*/* | sha256sum")[:64] == hashlib.sha256(content).hexdigest()
    sandbox.files.rename(name, "/workspace/moved")
    assert sandbox.files.read("/workspace/moved", format="bytes") == content
    listed = [(entry.name, entry.type, entry.size) for entry in sandbox.files.list("/workspace")]
    assert listed == [("moved", FileType.FILE, len(content))]
    sandbox.files.remove("/workspace/moved")
    with pytest.raises(NotFoundException):
        sandbox.files.read("/workspace/moved")
    for refused in ("/etc/mine", "/proc/1/mem"):
        with pytest.raises(SandboxException):
            sandbox.files.write(refused, "x")
    with pytest.raises(SandboxException):
        sandbox.files.read("/proc/1/environ")


def test_a_watch_sees_what_a_command_writes(sandbox):
    watch = sandbox.files.watch_dir("/workspace", recursive=True)
    sandbox.commands.run("mkdir -p /workspace/a/b; echo 1 > /workspace/a/b/c")
    seen = []
    wanted = ("a/b/c", FilesystemEventType.CREATE)
    eventually(lambda: seen.extend(watch.get_new_events()) or wanted in [(event.name, event.type) for event in seen])


def test_a_signed_url_opens_only_its_own_file(sandbox):
    sandbox.files.write_files([{"path": "shown", "data": "one"}, {"path": "hidden", "data": "two"}])
    url = sandbox.download_url("shown")
    assert httpx.get(url).text == "one"
    assert httpx.get(url.replace("shown", "hidden")).status_code == 401
    assert httpx.post(url, files={"file": b"changed"}).status_code == 401
    assert httpx.get(sandbox.download_url("shown", use_signature_expiration=-5)).status_code == 401


def test_a_pause_and_a_snapshot_keep_the_files_and_end_no_other_process(sandbox):
    sandbox.commands.run(
        "mkdir /workspace/a; echo kept > /workspace/a/b; chmod 700 /workspace/a/b; ln -s /workspace/a l"
    )
    sleeper = sandbox.commands.run("sleep 900", background=True)
    snapshot = sandbox.create_snapshot()
    assert [process.pid for process in sandbox.commands.list()] == [sleeper.pid]
    sandbox.files.write("later", "")
    sandbox.pause()
    assert not sandbox.is_running()
    look = "cat l/b; stat -c %a l/b; ls"
    assert output(sandbox.connect(), look) == "kept\n700\nl\nlater"
    assert sandbox.commands.list() == []
    with Sandbox.create(snapshot.snapshot_id) as copy:
        assert output(copy, look) == "kept\n700\nl"
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)


def test_every_call_needs_the_sandboxs_own_token(sandbox, shared):
    with pytest.raises(AuthenticationException):
        Sandbox.create(api_key="e2b_" + "0" * 40)
    shared.apply("{kind: Agent, name: other}")
    others_key = key_of(shared.token("--agent", "other"))
    with pytest.raises(NotFoundException):
        Sandbox.connect(sandbox.sandbox_id, api_key=others_key)

    def health(token):
        return httpx.get(
            f"{shared.url}/health", headers={"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": token}
        )

    def token_of(sandbox):
        url = f"{shared.url}/sandboxes/{sandbox.sandbox_id}"
        return httpx.get(url, headers={"X-API-Key": os.environ["E2B_API_KEY"]}).json()["envdAccessToken"]

    with Sandbox.create() as second:
        tokens = ["", os.environ["E2B_API_KEY"], token_of(second), token_of(sandbox)]
        assert [health(token).status_code for token in tokens] == [401, 401, 401, 204]


def test_an_archive_passes_through_a_commands_streams(sandbox):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(__file__, "copy.py")
    unpacking = sandbox.commands.run(f"head -c {packed.tell()} | tar xzv", background=True, stdin=True)
    sandbox.commands.send_stdin(unpacking.pid, packed.getvalue())
    assert unpacking.wait().stdout == "copy.py\n"


def test_what_is_not_supported_is_refused_with_hotbeds_own_way():
    with pytest.raises(SandboxException, match="does not support network rules.*environment"):
        Sandbox.create(network={"allow_out": ["example.com"], "deny_out": ["0.0.0.0/0"]})
    with pytest.raises(SandboxException, match="no environment `absent`"):
        Sandbox.create("absent")
