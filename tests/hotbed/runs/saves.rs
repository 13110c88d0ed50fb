use serde_json::{Value, json};

use super::sessions::{KEEP, await_save, keep};
use crate::support::harness::*;
use crate::support::http::*;

fn step(code: &str) -> Value {
    json!({"code": code, "chat": "c", "keep_state": true})
}

#[test]
fn a_session_comes_back_after_a_stop_and_names_what_it_could_not_keep() {
    let hotbed = Hotbed::new();
    let first = keep(&hotbed, include_str!("../../programs/saved_state.py"), &["--message", "m1"]);
    assert_status(&first, "succeeded");
    hotbed.json(&["stop"]);
    assert_eq!(hotbed.json(&["session", "list"])[0]["is_awake"], false);
    hotbed.json(&["session", "fork", "c", "copy"]);

    let missing = ["numbers", "connection", "half_savable", "unloadable", "holder_of_unloadable"];
    for options in [["--chat", "c", "--message", "m2"], ["--chat", "copy", "--message", "m1"]] {
        let run = hotbed.run("check()", &[&["--keep-state"], &options[..]].concat());
        assert_status(&run, "succeeded");
        assert_eq!(run["state_restored"], json!({"run": first["id"], "missing": missing}));
        assert_eq!((&run["state_lost"], &run["outputs"], &run["stderr"]), (&json!(null), &json!([]), &json!("")));
    }
    assert_mentions(&keep(&hotbed, "Account(None).grown()", &[])["stderr"], "return Account(self.balance * rate)");
}

#[test]
fn saving_changes_nothing_that_the_code_can_see() {
    let hotbed = Hotbed::new();
    let code = "
import os, random, signal, sys
open('lines', 'w').write('one\\ntwo\\n')
class Meddler:
    def __reduce__(self):
        print('pickled'); seen.append('pickled'); random.random(); os.read(lines, 4); next(numbers)
        os.system('sleep 900 &')
        return int, ()
meddler, seen, numbers, lines = Meddler(), [], iter(range(5)), os.open('lines', os.O_RDONLY)
signal.signal(signal.SIGCHLD, lambda *_: seen.append('child'))
def look():
    processes = [pid for pid in os.listdir('/proc') if pid.isdigit() and os.stat(f'/proc/{pid}').st_uid == os.getuid()]
    others = [pid for pid in processes if 'sleep' in open(f'/proc/{pid}/cmdline').read()[:9]]
    score = open('/proc/self/oom_score_adj').read()
    return repr((seen, others, os.listdir('/proc/self/fd'), list(sys.modules), random.getstate(), score))
before = look()";
    hotbed.succeed(code, &KEEP);
    assert_eq!(await_save(&hotbed)["save_failure"], Value::Null);
    let run = keep(&hotbed, "look() == before, next(numbers), os.read(lines, 3).decode()", &[]);
    assert_eq!((&run["value"], &run["stdout"]), (&json!([true, 0, "one"]), &json!("")));
}

#[test]
fn a_save_that_hangs_or_runs_out_of_memory_harms_no_step_and_leaves_its_cause_out() {
    for (reduce, why) in [("while True: pass", "time cap"), ("[b'x' * 10**7 for _ in range(99)]", "out of memory")] {
        let hotbed = Hotbed::new();
        hotbed.apply("{kind: Environment, name: default, limits: {timeout: 4s}}");
        hotbed.succeed(&format!("class Bad:\n    def __reduce__(self):\n        {reduce}\nbad, x = Bad(), 1"), &KEEP);
        // What could be saved is listed a moment before the failure is.
        let mut failure = Value::Null;
        eventually("the save has failed", || {
            failure = hotbed.json(&["session", "list"])[0]["save_failure"].take();
            !failure.is_null()
        });
        assert_mentions(&failure, why);
        assert_mentions(&failure, "\"bad\"");
        assert_eq!(hotbed.succeed("x", &KEEP)["state_restored"], Value::Null);
        hotbed.json(&["stop"]);
        let run = hotbed.succeed("x", &KEEP);
        assert_eq!((&run["value"], &run["state_restored"]["missing"]), (&json!(1), &json!(["bad"])));
    }
}

#[test]
fn a_step_cuts_a_save_short() {
    let hotbed = Hotbed::new();
    let slow = "import os, time\nclass Slow:\n    def __reduce__(self):\n        open('/tmp/begun', 'w'); time.sleep(9)\n        open('/tmp/ended', 'w')\nslow = Slow()";
    hotbed.succeed(slow, &KEEP);
    let mut seen = Value::Null;
    eventually("a save has begun", || {
        std::thread::sleep(std::time::Duration::from_secs(3));
        seen = hotbed.succeed("[os.path.exists(f'/tmp/{name}') for name in ('begun', 'ended')]", &KEEP);
        seen["value"][0] == true
    });
    assert_eq!((&seen["value"][1], &seen["state_restored"]), (&json!(false), &json!(null)));
    hotbed.json(&["session", "close", "c"]);
}

#[test]
fn a_variable_that_crashes_its_loading_does_not_keep_the_session_from_waking() {
    let hotbed = Hotbed::new();
    let code = "import os\nbomb = type('Bomb', (), {'__reduce__': lambda _: (os._exit, (1,))})()\nx = bytes(9_000_000)";
    hotbed.succeed(code, &KEEP);
    hotbed.json(&["stop"]);
    let run = hotbed.succeed("len(x)", &KEEP);
    assert_eq!((&run["value"], &run["state_restored"]["missing"]), (&json!(9_000_000), &json!(["bomb"])));
}

#[test]
fn a_memory_kill_or_a_crash_goes_back_to_the_last_save() {
    let mut served = Served::new(Hotbed::new());
    let admin = served.caller(&["--admin"]);
    let inputs = json!({"inputs": [{"name": "in.txt", "text": "given"}]});
    let saved = admin.succeed(with(step("x = 1; open('out.txt', 'w').write('made')"), inputs));
    await_save(&served);
    let assert_restored = || {
        let look =
            "import os; x, open('in.txt').read(), open('out.txt').read(), os.access(os.environ['INPUT_DIR'], os.W_OK)";
        let run = admin.succeed(step(look));
        assert_eq!((&run["value"], &run["outputs"]), (&json!([1, "given", "made", false]), &json!([])));
        run["state_restored"]["run"].clone()
    };
    assert_status(&admin.run(step("x = 2; open('out.txt', 'w'); b'x' * 10**9")), "memory_exceeded");
    assert_eq!(assert_restored(), saved["id"]);
    served.crash_and_restart();
    assert!(assert_restored().is_string());
}

#[test]
fn after_a_change_of_image_the_files_come_back_and_the_variables_that_still_load() {
    let hotbed = Hotbed::new();
    hotbed.apply("{kind: Environment, name: e, description: E., packages: [six==1.14.0]}");
    hotbed.succeed(
        "import six\nx, f = 1, lambda: x\nopen('a', 'w').write('kept')",
        &[&KEEP[..], &["--env", "e"]].concat(),
    );
    hotbed.apply("{kind: Environment, name: e, description: E.}");
    let run = hotbed.succeed("f(), open('a').read()", &KEEP);
    assert_eq!((&run["value"], &run["state_restored"]["missing"]), (&json!([1, "kept"]), &json!(["six"])));
}

#[test]
fn a_file_that_is_written_through_shared_memory_is_saved_as_it_stands() {
    for scratch in ["auto", "tmpfs"] {
        let hotbed = Hotbed::with_config(&format!("scratch: {scratch}"));
        let map = "import mmap\ndef mapped(name):\n    with open(name, 'a+b') as file:\n        file.truncate(3)\n        \
                   return mmap.mmap(file.fileno(), 3)\nheld = mapped('a'); held[:] = mapped('b')[:] = b'one'";
        hotbed.succeed(map, &KEEP);
        await_save(&hotbed);
        let rewrite = "with open('b', 'r+b') as file: held[:] = mmap.mmap(file.fileno(), 3)[:] = b'two'";
        hotbed.succeed(rewrite, &KEEP);
        hotbed.json(&["stop"]);
        assert_eq!(hotbed.succeed("open('a').read() + open('b').read()", &KEEP)["value"], "twotwo");
    }
}

#[test]
fn saved_state_is_encrypted_and_fetched_files_are_masked_or_withheld() {
    let served = Served::new(Hotbed::new());
    served.set_secret("KEY", "sk-live-0123456789", &[]);
    served.apply("{kind: Environment, name: default, secrets: [KEY]}\n---\n{kind: Agent, name: a, description: A.}");
    let code = "import os\nkey, made = os.environ['KEY'], 'PRIVATE'.lower() * 3\nos.mkdir('d')\n\
                open('d/é 1.txt', 'w').write(f'is {key}'); open('b.bin', 'w').write(f'\\0{key}')\n\
                open('empty', 'w'); open('/tmp/outside', 'w').write(made)";
    served.succeed(code, &KEEP);
    let paths = |files: Value| json!(field(files.as_array().unwrap(), "path"));
    assert_eq!(paths(served.json(&["session", "files", "c"])), json!(["b.bin", "d/é 1.txt", "empty"]));
    assert_eq!(paths(served.json(&["session", "files", "c", "--output", "out"])), json!(["d/é 1.txt", "empty"]));
    assert_eq!([served.read("out/d/é 1.txt"), served.read("out/empty")], ["is [secret KEY]", ""]);
    assert!(!served.has_stored("sk-live-0123456789") && !served.has_stored("privateprivate"));

    let agent = served.caller(&["--agent", "a"]);
    assert_refused(&agent.ask("GET /v1/sessions/c/files"), "not_found", "no such session");
    assert_refused(&agent.post("/v1/sessions/c/fork", json!({"chat": "d"})), "not_found", "no such session");
    served.set_secret("KEY", "another-value-entirely", &[]);
    assert_refused(&served.json(&["session", "files", "c"]), "conflict", "secret");
}

#[test]
fn a_backup_has_the_saved_sessions() {
    let old = Hotbed::new();
    old.succeed("x = 41; open('a', 'w').write('kept')", &KEEP);
    await_save(&old);
    old.json(&["backup", "backup.tar"]);
    let backup = old.path("backup.tar").display().to_string();
    let key = old.path("home/secrets.key");

    let new = Hotbed::new();
    new.json(&["restore", &backup, "--key", key.to_str().unwrap()]);
    assert_eq!(new.succeed("x + 1, open('a').read()", &KEEP)["value"], json!([42, "kept"]));
    assert_eq!(new.json(&["session", "list"])[0]["saved_bytes"], old.json(&["session", "list"])[0]["saved_bytes"]);
}
