use std::io::Write;

use serde_json::json;

use super::sessions::{KEEP, keep};
use crate::support::harness::*;
use crate::support::http::*;

#[test]
fn a_timeout_interrupts_the_step_and_ends_only_the_processes_that_it_started() {
    let hotbed = Hotbed::new();
    let imports = "import asyncio, multiprocessing, os, subprocess, time\n";
    hotbed.succeed(&format!("{imports}server = subprocess.Popen(['sleep', '900'])\nlate = False"), &KEEP);
    let living = "[open(f'/proc/{p}/cmdline').read() for p in os.listdir('/proc') if p.isdigit()]";
    for stuck in [
        "while True: pass",
        "time.sleep(900)",
        "subprocess.run('trap \"\" INT; setsid sleep 800 & sleep 800', shell=True)",
        "with multiprocessing.Pool(3) as pool: pool.map(time.sleep, [900])",
        "await asyncio.sleep(1.5); late = True",
    ] {
        let run = keep(&hotbed, &format!("reached = {stuck:?}\n{stuck}"), &["--timeout", "1s"]);
        assert_status(&run, "timed_out");
        assert_eq!((&run["state_kept"], &run["exit_code"]), (&json!(true), &json!(null)), "{run:#}");
        assert_mentions(&run["exception"]["traceback"], stuck);
        let after = keep(&hotbed, &format!("reached, server.poll(), [c for c in {living} if '800' in c[:20]]"), &[]);
        assert_eq!((&after["value"], &after["state_restored"]), (&json!([stuck, null, []]), &json!(null)));
    }
    assert_eq!(keep(&hotbed, "await asyncio.sleep(1); late", &[])["value"], false);
}

#[test]
fn a_step_that_waits_for_the_lock_of_a_killed_worker_is_interrupted_again() {
    let hotbed = Hotbed::new();
    let code = "import multiprocessing, signal, time
lock = multiprocessing.Lock()
def hold(): signal.signal(signal.SIGINT, signal.SIG_IGN); lock.acquire(); time.sleep(900)
multiprocessing.Process(target=hold).start()
try: time.sleep(900)
finally: lock.acquire()";
    let run = keep(&hotbed, code, &[&LIGHT[..], &["--timeout", "2s"]].concat());
    assert_eq!((&run["status"], &run["state_kept"]), (&json!("timed_out"), &json!(true)), "{run:#}");
}

#[test]
fn code_that_ignores_the_interrupt_is_killed_and_shows_where_it_stood() {
    let hotbed = Hotbed::new();
    for stubborn in [
        "import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass",
        "import time\nwhile True:\n    try: time.sleep(9)\n    except BaseException: pass",
    ] {
        let run = keep(&hotbed, stubborn, &[&LIGHT[..], &["--timeout", "1s"]].concat());
        assert_eq!((&run["status"], &run["state_kept"]), (&json!("timed_out"), &json!(false)));
        assert_mentions(&run["stderr"], "main.py\", line");
        assert_mentions(&keep(&hotbed, "import os; os._exit(0)", &[])["state_lost"], "timed_out");
    }
}

#[test]
fn a_cancel_or_a_dropped_client_keeps_the_session() {
    let served = Served::new(Hotbed::new());
    let admin = served.caller(&["--admin"]);
    let step = |code: &str| json!({"code": code, "chat": "c", "keep_state": true});
    let id = admin.start(step(&format!("x = 1; {SLEEP}")));
    let cancelled = admin.ask(&format!("POST /v1/runs/{id}/cancel"));
    assert_eq!((&cancelled["status"], &cancelled["state_kept"]), (&json!("cancelled"), &json!(true)));
    assert_eq!(cancelled["exception"]["type"], "KeyboardInterrupt");

    let request = admin.request("POST /v1/runs").json(&step(&format!("x += 1; {SLEEP}")));
    assert!(events(request).any(|(name, _)| name == "stdout"));

    // This client leaves halfway through an input that replaces another.
    admin.succeed(with(step(""), json!({"inputs": [{"name": "a", "text": "old"}]})));
    let line = with(step("x = 0"), json!({"inputs": [{"name": "a", "size": 9_000_000}]}));
    let head =
        "POST /v1/runs HTTP/1.1\r\nHost: h\r\nContent-Type: application/vnd.hotbed.run\r\nContent-Length: 9999999";
    let mut stream = std::net::TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
    write!(stream, "{head}\r\nAuthorization: Bearer {}\r\n\r\n{line}\n{}", admin.token, "x".repeat(5_000_000)).unwrap();
    eventually("the run is under way", || served.newest_run()["status"] == "running");
    drop(stream);

    let after = admin.succeed(with(step("x, open('a').read()"), json!({"inputs": [{"name": "a", "text": "old"}]})));
    assert_eq!((&after["value"], &after["state_restored"]), (&json!([2, "old"]), &json!(null)));
}
