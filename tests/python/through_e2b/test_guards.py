"""Caps, secrets, hooks and rights hold in a live session as they do for a run."""

import json

import pytest
from e2b import AuthenticationException, CommandExitException, PtySize, SandboxException, TimeoutException
from e2b_code_interpreter import Sandbox

from .support import eventually, key_of

CARD = "4111000000001234"
PRINT_CARD = "echo $((4111 * 10**12 + 1234))"
SECRET = "a-very-secret-value"


def add_hook(service, event, code, **more):
    hook = {"kind": "Hook", "name": event.lower(), "event": event, "language": "bash", "code": code, **more}
    service.apply(json.dumps(hook))


def deny_if(pattern, field):
    return f"if jq -r '{field}' | grep -q '{pattern}'; then echo 'not allowed here' >&2; exit 2; fi"


def processes(sandbox):
    """A zombie has no command line."""
    return sandbox.commands.run("cut -z -c1-5 /proc/[0-9]*/cmdline || true").stdout


@pytest.mark.parametrize(("event", "field"), [("PreToolUse", "code"), ("BeforeShellExecution", "command")])
def test_a_guard_sees_commands_and_their_input_and_so_no_terminal_opens(own, event, field):
    with Sandbox.create() as sandbox:
        terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
        add_hook(own, event, deny_if("touch", f".parameters.{field}"))
        with pytest.raises(SandboxException, match="not allowed here"):
            sandbox.commands.run("touch made")
        assert sandbox.run_code("touch made", language="bash").error.name == "PermissionError"
        shell = sandbox.commands.run("bash", background=True, stdin=True)
        with pytest.raises(SandboxException, match="not allowed here"):
            sandbox.commands.send_stdin(shell.pid, "touch made\n")
        sandbox.commands.send_stdin(shell.pid, "echo fine; # tou")
        with pytest.raises(SandboxException, match="not allowed here"):
            sandbox.commands.send_stdin(shell.pid, "ch\n")
        sandbox.commands.send_stdin(shell.pid, "\nexit\n")
        assert shell.wait().stdout == "fine\n"
        with pytest.raises(SandboxException, match="cannot see"):
            sandbox.pty.create(PtySize(rows=24, cols=80))
        with pytest.raises(SandboxException, match="cannot see"):
            sandbox.pty.send_stdin(terminal.pid, b"touch made\n")
        assert not sandbox.files.exists("made")


def test_a_filter_sees_streams_files_and_listings_and_what_it_withholds_is_not_stored(own):
    add_hook(own, "PostToolUse", deny_if("[0-9]\\{16\\}", ".result | [.stdout, .stderr, .value, .displays]"))
    with Sandbox.create() as sandbox:
        seen = []
        with pytest.raises(SandboxException, match="not allowed here"):
            sandbox.commands.run(f"echo first; sleep 2; {PRINT_CARD}; sleep 900", on_stdout=seen.append)
        assert seen == ["first\n"]
        for code in ("print(4111 * 10**12 + 1234)", "4111 * 10**12 + 1234", "display(4111 * 10**12 + 1234)"):
            execution = sandbox.run_code(code)
            assert execution.error.name == "PermissionError" and CARD not in execution.to_json()

        sandbox.commands.run(f"{PRINT_CARD} >card; echo fine >plain; mkdir d; touch d/$(cat card); printf '\\377' >raw")
        assert sandbox.files.read("plain") == "fine\n"
        for read in (lambda: sandbox.files.read("card"), lambda: sandbox.files.list("d")):
            with pytest.raises(SandboxException, match="not allowed here"):
                read()
        with pytest.raises(SandboxException, match="only text"):
            sandbox.files.read("raw")
    assert not any(CARD.encode() in path.read_bytes() for path in own.home.rglob("*") if path.is_file())


def test_a_filter_can_rewrite_a_stream_and_sees_no_word_cut_in_two(own):
    add_hook(own, "PostToolUse", """jq '{updatedToolOutput: (.result.stdout | gsub("[0-9]{16}"; "CARD"))}'""")
    with Sandbox.create() as sandbox:
        assert sandbox.commands.run(f"{PRINT_CARD}; sleep 1; {PRINT_CARD}").stdout == "CARD\nCARD\n"
        assert sandbox.commands.run("printf 41110000; sleep 1; echo 00001234").stdout == "CARD\n"
        filler = "." * 10_000
        many = f"yes {filler} {CARD} | head -200"
        assert sandbox.commands.run(many).stdout.count("CARD") == 200
        assert sandbox.commands.run(f"{many} | tr '\\n' ' ' | tee long").stdout.count("CARD") == 200
        assert sandbox.files.read("long").count("CARD") == 200


def test_a_hook_decides_on_each_change_to_a_file(own):
    add_hook(own, "BeforeFileWrite", deny_if("forbidden", ".parameters"))
    with Sandbox.create() as sandbox:
        files = sandbox.files
        files.write("plain", "fine")
        for change in (
            lambda: files.write("plain", "forbidden"),
            lambda: files.make_dir("forbidden"),
            lambda: files.rename("plain", "forbidden"),
        ):
            with pytest.raises(SandboxException, match="not allowed here"):
                change()
        assert sandbox.commands.run("ls; cat plain").stdout == "plain\nfine"


def test_a_secret_is_masked_in_streams_results_files_and_names(own):
    own.ask("secret", "set", "KEY", stdin=SECRET.encode())
    own.apply("{kind: Environment, name: default, secrets: [KEY]}")
    with Sandbox.create() as sandbox:
        seen = [
            sandbox.commands.run("printf ${KEY:0:6}; sleep 0.3; echo ${KEY:6}; echo $KEY >text; touch $KEY").stdout,
            sandbox.run_code("import os; print(os.environ['KEY']); os.environ['KEY']").to_json(),
            sandbox.files.read("text"),
            str(sandbox.files.list(".")),
        ]
        assert all(SECRET not in text and "KEY" in text for text in seen), seen
        sandbox.commands.run("gzip text")
        with pytest.raises(SandboxException, match="withheld"):
            sandbox.files.read("text.gz", format="bytes")
        own.ask("secret", "set", "KEY", stdin=b"another-secret-value")
        with pytest.raises((SandboxException, TimeoutException), match="secret"):
            sandbox.commands.run("ls")


def test_no_process_outlasts_the_time_cap_in_the_background_either(own):
    own.apply("{kind: Environment, name: default, limits: {timeout: 3s}}")
    with Sandbox.create() as sandbox:
        sandbox.commands.run("sleep 900", background=True, timeout=0)
        sandbox.commands.run("(setsid nohup sleep 901 >/dev/null 2>&1 &)")
        sandbox.run_code("import subprocess; subprocess.Popen(['sleep', '902'], start_new_session=True); x = 1")
        assert processes(sandbox).count("sleep") == 3
        eventually(lambda: "sleep" not in processes(sandbox))
        assert len(own.ask("runs", "list", "--status", "timed_out")) == 1
        assert sandbox.run_code("x").text == "1"


def test_the_memory_and_storage_caps_cover_all_processes(own):
    own.apply("{kind: Environment, name: default, limits: {memory: 256MB, storage: 32MB}}")
    with Sandbox.create() as sandbox:
        with pytest.raises(CommandExitException) as killed:
            sandbox.commands.run("""python -c 'b"x" * 500_000_000'""")
        assert "memory" in killed.value.error
        assert sandbox.run_code("b'x' * 500_000_000").error.name == "MemoryError"
        with pytest.raises(CommandExitException, match="No space"):
            sandbox.commands.run("head -c 64M /dev/zero >big")
        with pytest.raises(SandboxException, match="storage cap"):
            sandbox.files.write("more", bytes(8 << 20))
        assert sandbox.commands.run("rm big more; echo alive").stdout == "alive\n"


@pytest.mark.parametrize("service", ["{live_sessions: 2, slots: 1}"], indirect=True)
def test_live_sessions_are_bounded_by_themselves_and_their_processes_hold_no_slot(own):
    with Sandbox.create() as first, Sandbox.create():
        for _ in range(4):
            first.commands.run("sleep 900", background=True)
        assert own.ask("run", "-c", "1")["value"] == 1
        with pytest.raises(SandboxException, match="live"):
            Sandbox.create()
        first.pause()
        assert Sandbox.create().kill()


def test_a_key_has_its_tokens_rights_and_ends_with_it(own):
    own.apply("{kind: Agent, name: clerk, code: false}")
    own.apply("{kind: Environment, name: vault, description: Payroll., extends: default}")
    with pytest.raises(SandboxException, match="only call its snippets"):
        Sandbox.create(api_key=key_of(own.token("--agent", "clerk")))
    with pytest.raises(SandboxException, match="vault"):
        Sandbox.create("vault")

    token = own.ask("token", "create", "--agent", "coder")
    sandbox = Sandbox.create(api_key=token["token"])
    own.apply("{kind: Agent, name: coder, code: false}")
    for call in (lambda: sandbox.commands.run("true"), lambda: sandbox.files.list(".")):
        with pytest.raises((SandboxException, TimeoutException)):
            call()
    own.ask("token", "revoke", token["id"])
    with pytest.raises(AuthenticationException):
        sandbox.files.list(".")
