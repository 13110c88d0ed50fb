//! A sandbox that serves one run after another, and spares.

use serde_json::json;

use crate::support::harness::*;

const LEAVE: &str = "import os, subprocess, time
open('/tmp/left', 'w').close(); subprocess.Popen(['sleep', '900'], start_new_session=True); print('began')";
const LOOK: &str = "import glob, os
os.path.exists('/tmp/left') or any(open(path).read() == 'sleep\\n' for path in glob.glob('/proc/*/comm'))";

#[test]
fn a_sandbox_is_wiped_and_reused_after_a_timeout_a_cancel_or_a_session() {
    let hotbed = Hotbed::new();
    hotbed.succeed("", &[]);
    let first = hotbed.sandboxes();
    let assert_clean = || {
        assert_eq!(hotbed.succeed(LOOK, &[])["value"], false);
        assert_eq!(hotbed.sandboxes(), first);
    };
    let endless = format!("{LEAVE}\ntime.sleep(900)");
    let time_out = |session: &[&str]| {
        assert_status(&hotbed.run(&endless, &[&LIGHT, session, &["--timeout", "1s"]].concat()), "timed_out");
    };
    time_out(&[]);
    assert_clean();
    // A session outlives a timeout, and keeps its sandbox until it is closed.
    time_out(&["--keep-state", "--chat", "stopped"]);
    hotbed.json(&["session", "close", "stopped"]);
    assert_clean();
    let mut caller = hotbed.start(&endless, &[]);
    assert_status(&hotbed.json(&["runs", "cancel", text(&hotbed.newest_run()["id"])]), "cancelled");
    caller.wait().unwrap();
    assert_clean();
    hotbed.succeed(LEAVE, &["--keep-state", "--chat", "c"]);
    hotbed.json(&["session", "close", "c"]);
    assert_clean();
}

#[test]
fn a_warm_sandbox_takes_each_runs_own_caps() {
    let hotbed = Hotbed::new();
    let allocate = |megabytes: u32| format!("import pandas; len(b'x' * ({megabytes} << 20))");
    let write = |megabytes: u32| format!("import os; os.posix_fallocate(os.open('/tmp/f', 65), 0, {megabytes} << 20)");
    assert_status(&hotbed.run(&allocate(1), &[]), "succeeded");
    let first = hotbed.sandboxes();
    for (code, caps) in [
        (write(18), ["--storage", "20MB"]),
        (write(2000), ["--storage", "2GB"]),
        (allocate(300), ["--memory", "512MB"]),
        (allocate(700), ["--memory", "1GB"]),
    ] {
        assert_status(&hotbed.run(&code, &caps), "succeeded");
    }
    assert!(is_on_cluster() || hotbed.sandboxes() == first, "one sandbox should have served all");
    for (code, caps, status) in [
        (allocate(700), ["--memory", "600MB"], "memory_exceeded"),
        (write(21), ["--storage", "20MB"], "storage_exceeded"),
    ] {
        assert_status(&hotbed.run("", &[]), "succeeded");
        assert_status(&hotbed.run(&code, &caps), status);
    }
}

#[test]
fn a_run_can_change_neither_the_fork_servers_nor_the_next_runs_home() {
    let hotbed = Hotbed::with_config("scratch: tmpfs");
    let look = "import glob, os, zlib
files = glob.glob(os.path.expanduser('~/.cache/*/*'))
[os.nice(0), len(os.sched_getaffinity(0)), [zlib.crc32(open(file, 'rb').read()) for file in files]]";
    let before = hotbed.succeed(look, &[])["value"].take();
    assert_ne!(before[2], json!([]));
    let through_mmap = "import glob, mmap, os
view = mmap.mmap(os.open(glob.glob(os.path.expanduser('~/.cache/*/*'))[0], os.O_RDWR | os.O_NOATIME), 0)
view[0] ^= 1";
    let killing = "import contextlib, os\nwith contextlib.suppress(OSError): os.kill(-1, 9)";
    for attempt in [through_mmap, killing, "import os; os.setpriority(os.PRIO_PROCESS, os.getppid(), 9)"] {
        hotbed.succeed(attempt, &[]);
        assert_eq!(hotbed.succeed(look, &[])["value"], before, "{attempt}");
    }
}

#[test]
fn a_new_workspace_gets_a_spare_that_has_served_nobody() {
    let hotbed = Hotbed::with_config("spares: 1");
    let has_pandas = "import sys; had = 'pandas' in sys.modules\nimport pandas\nhad";
    assert_status(&hotbed.run(LEAVE, &[]), "succeeded");
    eventually("a spare is ready", || hotbed.json(&["status"])["idle_sandboxes"] == 2);
    let started = hotbed.sandboxes();
    let step = hotbed.run(has_pandas, &["--workspace", "other", "--keep-state", "--chat", "c"]);
    assert_eq!(step["value"], true);
    eventually("it is replaced", || hotbed.json(&["status"])["idle_sandboxes"] == 2);
    let now = hotbed.sandboxes();
    assert!(now.len() == 3 && started.iter().all(|sandbox| now.contains(sandbox)), "{started:?} {now:?}");
    for workspace in ["other", "default"] {
        hotbed.json(&["workspace", "delete", workspace]);
    }
    eventually("no sandbox is left", || hotbed.sandboxes().is_empty());
}
