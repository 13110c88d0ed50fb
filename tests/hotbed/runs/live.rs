//! Live sessions through hotbed's own routes. `tests/python/through_e2b` has their caps and guards.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::harness::*;
use crate::support::http::*;

const LIVE: &str = "/v1/sessions/c/live";

fn open(caller: &Caller) -> Value {
    answer(caller.request(&format!("PUT {LIVE}")).json(&light(json!({}))))
}

fn cell(code: &str) -> Value {
    json!({"code": code, "chat": "c", "keep_state": true})
}

fn command(code: &str) -> Value {
    with(cell(code), json!({"language": "bash"}))
}

#[test]
fn a_process_goes_on_between_calls_takes_input_and_is_a_run() {
    let served = Served::new(Hotbed::new());
    let admin = served.caller(&["--admin"]);
    assert_eq!(open(&admin)["live"]["state"], "running");
    let id = admin.start(with(command("echo began; cat >typed"), json!({"process": {"keeps_stdin_open": true}})));
    let process = admin.ask(&format!("GET {LIVE}/activity"))["processes"][0].take();
    assert_eq!(process["run"], id);
    let input = json!({"base64": "/wA=", "closes_stdin": true});
    assert_eq!(admin.post(&format!("{LIVE}/processes/{}", process["pid"]), input), json!({}));
    assert_status(&admin.ask(&format!("GET /v1/runs/{id}/follow")), "succeeded");
    assert_eq!(admin.request(&format!("GET {LIVE}/file?path=typed")).send().unwrap().bytes().unwrap(), &b"\xff\0"[..]);

    let sleeper = admin.start(command("echo began; sleep 900"));
    assert_status(&admin.post(&format!("/v1/runs/{sleeper}/cancel"), json!({})), "cancelled");
    assert_eq!(admin.ask(&format!("GET {LIVE}/activity"))["processes"], json!([]));
}

#[test]
fn files_watches_and_contexts_have_routes() {
    let served = Served::new(Hotbed::new());
    let admin = served.caller(&["--admin"]);
    open(&admin);
    let watch = admin.post(&format!("{LIVE}/watches"), json!({"path": "/workspace"}));
    assert_eq!(answer(admin.request(&format!("PUT {LIVE}/file?path=/workspace/a")).body("text"))["size"], 4);
    let change = admin.ask(&format!("GET {LIVE}/watches/{}", text(&watch["id"])))[0].take();
    assert_eq!((text(&change["kind"]), text(&change["name"])), ("created", "a"));
    assert_refused(
        &admin.post(&format!("{LIVE}/disk"), json!({"type": "stat", "path": "b"})),
        "not_found",
        "/home/user/b",
    );

    admin.post(&format!("{LIVE}/contexts"), json!({"id": "second", "folder": "/workspace"}));
    let in_second = |code| with(cell(code), json!({"process": {"context": "second"}}));
    assert_eq!(admin.succeed(in_second("x = open('a').read(); x"))["value"], "text");
    assert_eq!(admin.run(cell("x"))["exception"]["type"], "NameError");
}

#[test]
fn after_a_crash_a_live_session_resumes_only_when_it_is_asked_to() {
    let mut served = Served::new(Hotbed::new());
    let admin = served.caller(&["--admin"]);
    open(&admin);
    admin.succeed(cell("x = 1"));
    assert_eq!(admin.post(&format!("{LIVE}/pause"), json!({}))["live"]["state"], "paused");
    open(&admin);
    admin.succeed(cell("x = 2"));
    let sleeper = admin.start(command("echo began; sleep 900"));
    served.crash_and_restart();
    eventually("its process is lost", || admin.ask(&format!("GET /v1/runs/{sleeper}"))["status"] == "lost");
    assert_refused(&admin.run(cell("x")), "conflict", "not running");
    open(&admin);
    assert_eq!(admin.succeed(cell("x"))["value"], 1);
}

#[test]
fn nothing_of_a_live_session_lasts_into_the_next_one() {
    let served = Served::new(Hotbed::new());
    let admin = served.caller(&["--admin"]);
    let look = "ls -A ~/ /workspace/ /dev/shm; sort /proc/[0-9]*/comm | grep sleep; echo $LEFT";
    open(&admin);
    let clean = admin.succeed(command(look))["stdout"].take();
    admin.succeed(command("touch ~/a /workspace/b /dev/shm/c; setsid sleep 900 >/dev/null 2>&1 &"));
    admin.succeed(cell("import os, subprocess; os.environ['LEFT'] = left = 'x'; subprocess.Popen(['sleep', '900']);"));
    admin.ask("DELETE /v1/sessions/c");
    open(&admin);
    assert_eq!(admin.succeed(command(look))["stdout"], clean);
    assert_eq!(admin.succeed(cell("import os; 'left' in dir() or 'LEFT' in os.environ"))["value"], false);
}

#[test]
fn an_admin_gets_a_terminal_in_an_agents_session_and_another_agent_gets_nothing() {
    let served = Served::new(Hotbed::new());
    served.apply("{kind: Agent, name: a}\n---\n{kind: Agent, name: b}");
    let [owner, other] = ["a", "b"].map(|agent| served.caller(&["--agent", agent]));
    open(&owner);
    owner.succeed(command("echo forty-two >note"));
    assert_refused(&other.ask(&format!("GET {LIVE}/file?path=note&agent=a")), "not_found", "no such session");
    assert_refused(&other.run(with(command("ls"), json!({"process": {"agent": "a"}}))), "not_found", "no such session");

    let mut shell = served.command(&["session", "shell", "c", "--agent", "a"]);
    let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    shell.stdin.take().unwrap().write_all(b"cat note; tty; (exit 4)\n").unwrap();
    let ended = shell.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(4));
    let shown = String::from_utf8(ended.stdout).unwrap();
    assert!(shown.contains("forty-two") && shown.contains("/dev/pts/"), "{shown}");
    assert!(served.json(&["audit"]).to_string().contains("run in session"));
}
