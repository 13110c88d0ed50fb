use serde_json::{Value, json};

use crate::support::harness::*;
use crate::support::http::*;

pub const KEEP: [&str; 3] = ["--keep-state", "--chat", "c"];

pub fn keep(hotbed: &Hotbed, code: &str, options: &[&str]) -> Value {
    hotbed.run(code, &[&KEEP, options].concat())
}

/// Returns once the first save of the only session has ended, well or badly.
pub fn await_save(hotbed: &Hotbed) -> Value {
    let mut session = Value::Null;
    eventually("it is saved", || {
        session = hotbed.json(&["session", "list"])[0].take();
        session["saved_bytes"] != 0 || !session["save_failure"].is_null()
    });
    session
}

#[test]
fn variables_and_files_last_as_in_a_notebook() {
    let hotbed = Hotbed::new();
    hotbed.apply("{kind: Environment, name: other, description: Another., extends: default}");
    let code =
        "import os\ndef half(n):\n    return 1 / n\nfor name in 'a', 'b', '/tmp/t':\n    open(name, 'w').close()";
    let first = hotbed.succeed(code, &[&KEEP[..], &["--env", "other", "--message", "m1"]].concat());
    assert_eq!(
        (output_paths(&first), &first["state_kept"], &first["state_lost"]),
        (vec!["a", "b"], &json!(true), &Value::Null)
    );

    for count in 1..20 {
        let run = keep(&hotbed, &format!("open('b', 'w').write('{}')\nsorted(os.listdir())", count % 10), &[]);
        assert_eq!(
            (output_paths(&run), &run["value"], &run["environment"]),
            (vec!["b"], &json!(["a", "b"]), &json!("other"))
        );
    }
    assert_mentions(&keep(&hotbed, "y = 1\nhalf(0)", &[])["stderr"], "return 1 / n");
    assert_eq!(keep(&hotbed, "raise SystemExit(3)", &[])["exit_code"], 3);
    assert_status(&keep(&hotbed, "def (", &[]), "failed");
    keep(&hotbed, "import asyncio; task = asyncio.create_task(asyncio.sleep(0.01, 2)); await asyncio.sleep(0)", &[]);
    let later = "y, await task, os.getcwd(), os.environ['INPUT_DIR'], os.path.exists('/tmp/t'), open('../../m1/output/b').read()";
    let run = keep(&hotbed, later, &["--message", "m2", "--task", "anything"]);
    assert_eq!(run["value"], json!([1, 2, "/tmp/default/c/m2/output", "/tmp/default/c/m2/input", true, "9"]));
    assert_mentions(&keep(&hotbed, "open('a')", &[])["hint"], "/tmp/default/c/m1/output/a");

    assert_refused(&keep(&hotbed, "", &["--env", "default"]), "conflict", "`other`");
    assert_refused(&keep(&hotbed, "", &["--memory", "1GB"]), "conflict", "256 MB");
    assert_refused(&hotbed.run("", &["--keep-state"]), "invalid_input", "chat");
    hotbed.succeed("assert 'y' not in globals()", &["--chat", "c"]);
    hotbed.succeed("assert 'y' not in globals()", &["--keep-state", "--chat", "d"]);
    assert_eq!(keep(&hotbed, "y", &[])["value"], 1);
    assert_eq!(hotbed.json(&["session", "list"]).as_array().unwrap().len(), 2);
}

#[test]
fn an_unchanged_input_is_not_sent_again() {
    let hotbed = Hotbed::new();
    let look = "import os, pathlib; d = pathlib.Path(os.environ['INPUT_DIR'])\n{str(p.relative_to(d)): [p.stat().st_ino, p.read_text()[:3]] for p in d.rglob('*') if p.is_file()}";
    let send = |message: &str| {
        let options =
            [&KEEP[..], &["--storage", "16MB", "--message", message, "--input", "a", "--input", "b"]].concat();
        hotbed.succeed(look, &options)["value"].clone()
    };
    let (big, small) = ("big".repeat(3 << 20), "one");
    hotbed.write("a", &big);
    hotbed.write("b", small);
    // A second copy would not fit.
    let first = send("m1");
    assert_eq!([send("m1"), send("m2")], [first.clone(), first.clone()]);

    hotbed.write("a", small);
    hotbed.write("b", &big);
    assert_eq!(send("m2"), json!({"a": first["b"], "b": first["a"]}));
    hotbed.write("a", "two");
    assert_eq!(send("m2")["a"][1], "two");
    std::fs::remove_file(hotbed.path("a")).unwrap();
    hotbed.write("a/inner", "one");
    assert_eq!(send("m2"), json!({"a/inner": first["b"], "b": first["a"]}));
    assert_eq!(keep(&hotbed, "open('../../m1/input/b').read()", &[])["value"], "one");
}

#[test]
fn when_state_is_lost_the_next_result_says_why() {
    let mut served = Served::new(Hotbed::new());
    served.set_secret("KEY", "first-value", &[]);
    served.apply("{kind: Environment, name: default, secrets: [KEY]}");
    let admin = served.caller(&["--admin"]);
    // A file that is longer than the storage cap keeps the session from being saved.
    let unsavable = "import os\nx = open('/tmp/sparse', 'w').truncate(10**9)";
    let kept = |code: &str| admin.run(json!({"code": code, "chat": "c", "keep_state": true, "storage": "32MB"}));
    let assert_lost = |why: &str| {
        let run = kept(&format!("assert 'x' not in globals()\n{unsavable}"));
        assert_status(&run, "succeeded");
        assert_mentions(&run["state_lost"], why);
        assert!(kept("x")["state_lost"].is_null());
    };
    kept(unsavable);
    // Each is within its cap alone.
    for (code, status) in [
        ("kept = [*globals().get('kept', []), b'x' * (150 << 20)]", "memory_exceeded"),
        ("open('/tmp/a', 'ab').write(bytes(20 << 20))", "storage_exceeded"),
    ] {
        assert_status(&kept(code), "succeeded");
        let run = kept(code);
        assert_eq!((&run["status"], &run["state_kept"]), (&json!(status), &json!(false)));
        assert_lost(status);
    }
    kept("os._exit(0)");
    assert_lost("ended the session's process");
    served.set_secret("KEY", "second-value", &[]);
    assert_lost("secrets were changed");
    eventually("one sandbox is left", || served.sandboxes().len() == 1);
    destroy(&served.sandboxes()[0]);
    assert_lost("went away");

    let id = admin.start(json!({"code": SLEEP, "chat": "c", "keep_state": true}));
    served.json(&["session", "close", "c"]);
    assert_status(&admin.ask(&format!("GET /v1/runs/{id}/follow")), "cancelled");
    assert_lost("closed");
    served.crash_and_restart();
    assert_lost("service was stopped");
}

#[test]
fn a_sessions_code_gets_no_time_between_its_runs() {
    let hotbed = Hotbed::new();
    let count = "import subprocess, threading, time\nticks = []\ndef tick():\n    while True: ticks.append(time.time()); time.sleep(0.01)\n\
                 threading.Thread(target=tick).start()\nchild = subprocess.Popen(['sleep', '900'])";
    hotbed.succeed(count, &KEEP);
    await_save(&hotbed);
    let gap = keep(&hotbed, "time.sleep(0.2)\nmax(b - a for a, b in zip(ticks, ticks[1:])) > 1.4, child.poll()", &[]);
    assert_eq!(gap["value"], json!([true, null]));

    let wake = "import ctypes, signal, struct\nlibc, timer = ctypes.CDLL(None), ctypes.c_void_p()\n\
                libc.timer_create(0, struct.pack('Qii48x', 0, signal.SIGCONT, 0), ctypes.byref(timer))\n\
                libc.timer_settime(timer, 0, struct.pack('4q', 0, 0, 1, 0), None)";
    assert_eq!(keep(&hotbed, wake, &[])["state_kept"], true);
    let running = || docker(&["ps", "-q", "--filter", &hotbed.owned(), "--filter", "name=hotbed-sandbox"]);
    eventually("the sandbox that woke itself is ended", || running().is_empty());
}
