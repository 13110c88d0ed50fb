use crate::support::harness::*;

pub const LIST_PROCESSES: &str = "import os; sum(open(f'/proc/{p}/status').read().count('Uid:\\t61000') \
                              for p in os.listdir('/proc') if p.isdigit())";

#[test]
fn the_default_caps_are_the_promised_ones() {
    let hotbed = Hotbed::new();
    let limits = &hotbed.run("pass", &[])["limits"];
    assert_eq!(
        [&limits["memory_bytes"], &limits["storage_bytes"], &limits["timeout_seconds"]],
        [10u64 << 30, 10 << 30, 900]
    );
    let run = hotbed.run("import os; os.posix_fallocate(os.open('big', os.O_CREAT | os.O_WRONLY), 0, 11 << 30)", &[]);
    assert_status(&run, "storage_exceeded");
    assert!(run["outputs"].as_array().unwrap().iter().all(|output| output["size"] == 0), "{run:#}");
}

#[test]
fn a_timeout_ends_every_process_and_keeps_the_evidence() {
    let hotbed = Hotbed::new();
    let code = "
import os, signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.Popen(['sh', '-c', 'trap \"\" TERM; while :; do :; done'], start_new_session=True)
print('so far', end='')
with open('partial.txt', 'w') as file: file.write('kept')
while True: pass";
    let output =
        hotbed.output(&["run", "--json", "-c", code, "--timeout", "2s", "--output", "out", LIGHT[0], LIGHT[1]]);
    let run = parse(&output);
    assert_status(&run, "timed_out");
    assert_eq!(output.status.code(), Some(124));
    assert_mentions(&run["reason"], "time cap of 2s");
    assert_eq!((text(&run["stdout"]), &*hotbed.read("out/partial.txt")), ("so far", "kept"));
    assert_eq!(hotbed.succeed(LIST_PROCESSES, &[])["value"], 1);
}

#[test]
fn a_child_that_holds_the_pipe_does_not_hold_the_run() {
    let hotbed = Hotbed::new();
    hotbed.succeed("import subprocess; child = subprocess.Popen(['sleep', '900'])", &["--timeout", "30s"]);
    assert_eq!(hotbed.succeed(LIST_PROCESSES, &[])["value"], 1);
}

#[test]
fn the_cause_is_never_guessed_from_the_exit_code() {
    let hotbed = Hotbed::new();
    for code in ["import sys; sys.exit(137)", "import os; os.kill(os.getpid(), 9)"] {
        let run = hotbed.run(code, &LIGHT);
        assert_status(&run, "failed");
        assert_eq!(run["exit_code"], 137);
    }
    assert_mentions(
        &hotbed.succeed("import warnings; warnings.warn('Killed: out of memory')", &[])["stderr"],
        "Killed",
    );
}

#[test]
fn the_memory_cap_holds_however_it_is_reached() {
    let hotbed = Hotbed::new();
    let grow = "held = []\nwhile True: held.append(b'x' * (1 << 20))";
    let ways = [
        grow.to_owned(),
        format!("import subprocess, time; subprocess.run(['python3', '-c', {grow:?}]); time.sleep(900)"),
        format!("with open('/proc/self/oom_score_adj', 'w') as file: file.write('0')\n{grow}"),
    ];
    for way in ways {
        let code = format!("print('began')\nwith open('kept.txt', 'w') as file: file.write('x')\n{way}");
        let output = hotbed.output(&["run", "--json", "-c", &code, "--memory", "128MB", "--timeout", "60s"]);
        let run = parse(&output);
        assert_status(&run, "memory_exceeded");
        assert_eq!(output.status.code(), Some(137));
        assert_mentions(&run["reason"], "memory cap of 128 MB");
        assert_eq!((text(&run["stdout"]), output_paths(&run)), ("began\n", vec!["kept.txt"]));
    }
    let in_shared_memory = "with open('/dev/shm/x', 'wb') as file:\n while True: file.write(b'x' * (1 << 20))";
    assert_status(&hotbed.run(in_shared_memory, &["--memory", "128MB"]), "memory_exceeded");
}

#[test]
fn peak_memory_is_each_runs_own() {
    let hotbed = Hotbed::new();
    let peak = |code| hotbed.succeed(code, &[])["peak_memory_bytes"].as_u64().unwrap() >> 20;
    assert!((150..256).contains(&peak("held = b'x' * (150 << 20)")));
    assert!((1..50).contains(&peak("pass")));
}

pub fn check_storage_cap(hotbed: &Hotbed) {
    let write = "def write(file, megabytes):\n for _ in range(megabytes): file.write(b'x' * (1 << 20)); file.flush()\n";
    let options = ["--storage", "50MB", "--timeout", "60s", LIGHT[0], LIGHT[1]];
    let run = |code: &str| hotbed.run(&format!("import os, time\n{write}print('began')\n{code}"), &options);

    // The cap is there to be used, by each run anew.
    for _ in 0..2 {
        assert_status(&run("write(open('/tmp/fits', 'wb'), 47)"), "succeeded");
    }
    for code in [
        "write(open('a', 'wb'), 40); write(open('/tmp/b', 'wb'), 40)",
        "write(open(os.path.expanduser('~/a'), 'wb'), 51)",
        "os.posix_fallocate(os.open('/tmp/a', os.O_CREAT | os.O_WRONLY), 0, 1 << 40)",
        "file = open('a', 'wb'); os.unlink('a'); write(file, 60)",
        "for number in range(5_000_000): open(f'/tmp/{number}', 'w').close()",
        "open('sparse', 'wb').truncate(1 << 40)",
        "write(open('a', 'wb'), 30); os.link('a', 'b')",
        "try: write(open('/tmp/a', 'wb'), 60)\nexcept OSError: time.sleep(900)",
    ] {
        let run = run(code);
        assert_status(&run, "storage_exceeded");
        assert_mentions(&run["reason"], "storage cap of 50 MB");
        assert_eq!(run["stdout"], "began\n");
        let stored = hotbed.path("home/outputs").join(text(&run["id"])).metadata().map_or(0, |pack| pack.len());
        assert!(stored <= 50 << 20, "{code} stored {stored} bytes");
    }
    // Inputs that fit by their bytes, and not once folders and HOME are there too.
    hotbed.write("exact.bin", vec![1; 50 << 20]);
    assert_status(&hotbed.run("pass", &[&options[..], &["--input", "exact.bin"]].concat()), "storage_exceeded");
}

#[test]
fn the_storage_cap_holds_on_a_loop_device() {
    let hotbed = Hotbed::with_config("scratch: loop");
    check_storage_cap(&hotbed);
    // Files on the disk take no memory.
    hotbed.succeed("with open('/tmp/a', 'wb') as file:\n for _ in range(400): file.write(b'x' * (1 << 20))", &[]);
    assert_mentions(&hotbed.json(&["doctor"])["checks"][2]["detail"], "loop device");
}

#[test]
fn the_storage_cap_holds_on_a_tmpfs() {
    let hotbed = Hotbed::with_config("scratch: tmpfs");
    check_storage_cap(&hotbed);
    let run = hotbed.run("with open('/tmp/a', 'wb') as file:\n while True: file.write(b'x' * (1 << 20))", &LIGHT);
    assert_status(&run, "memory_exceeded");
    assert_mentions(&run["reason"], "files are kept in memory");
    assert_mentions(&hotbed.json(&["doctor"])["checks"][2]["detail"], "count towards the memory cap");
}

#[test]
fn processes_are_capped_and_a_fork_bomb_is_cleared() {
    let hotbed = Hotbed::with_config("ceiling: {processes: 40}");
    let many = "for count in range(100): child = subprocess.Popen(['sleep', '900']); print(count)";
    let run = hotbed.run(&format!("import subprocess\n{many}\nchild.wait()"), &LIGHT);
    assert_status(&run, "failed");
    // In a pod no cgroup refuses the one too many, and the guest ends the run when it next looks.
    assert!((30..if is_on_cluster() { 101 } else { 40 }).contains(&text(&run["stdout"]).lines().count()));
    assert_mentions(&run["hint"], "40 processes");

    let bomb = "import os\nwhile True:\n try: os.fork()\n except OSError: pass";
    assert_status(
        &hotbed.run(bomb, &["--timeout", if is_on_cluster() { "60s" } else { "1s" }, "--memory", "400MB"]),
        if is_on_cluster() { "failed" } else { "timed_out" },
    );
    assert_eq!(hotbed.succeed(LIST_PROCESSES, &[])["value"], 1);
}

#[test]
fn libraries_size_themselves_to_the_sandbox() {
    let hotbed = Hotbed::with_config("ceiling: {cpus: 1}");
    let code = "
import numpy, threadpoolctl
from multiprocessing import shared_memory
numpy.ones((500, 500)) @ numpy.ones((500, 500))
block = shared_memory.SharedMemory(create=True, size=200 << 20)
block.buf[:] = b'x' * (200 << 20)
block.unlink()
max(pool['num_threads'] for pool in threadpoolctl.threadpool_info())";
    let run = hotbed.run(code, &["--memory", "1GB"]);
    assert_status(&run, "succeeded");
    assert_eq!(run["value"], 1);
    let quota = "import glob; files = glob.glob('/sys/fs/cgroup/cpu.max') or ['/sys/fs/cgroup/cpu/cpu.cfs_quota_us']
int(open(files[0]).read().split()[0])";
    assert_eq!(hotbed.run(quota, &["--memory", "1GB"])["value"], 100_000);
}

#[test]
fn verify_proves_the_default_environment() {
    let output = Hotbed::new().output(&["env", "verify", "default", "--json"]);
    let report = parse(&output);
    assert!(output.status.success() && report["passed"] == true, "{report:#}");
    assert_eq!(names(&report["checks"]), ["build", "imports", "check", "memory", "storage", "time"]);
}
