use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use crate::support::harness::*;
use crate::support::http::Served;

/// The loop device under a service's one sandbox, as the file that exists while it is attached, and its disk's number.
fn loop_device(owned: &str) -> (String, String) {
    let format = "{{if .Options}}{{.Options.device}}{{end}}";
    let volumes = docker(&["volume", "ls", "-q", "--filter", owned]);
    let device: String =
        volumes.iter().flat_map(|volume| docker(&["volume", "inspect", "--format", format, volume])).collect();
    let sequence = format!("/sys/block/{}/diskseq", device.trim_start_matches("/dev/"));
    (std::fs::read_to_string(&sequence).unwrap(), sequence)
}

#[track_caller]
fn assert_nothing_left(owned: &str, (disk, sequence): &(String, String)) {
    assert_eq!(docker(&["ps", "-aq", "--filter", owned]), [""; 0]);
    assert_eq!(docker(&["volume", "ls", "-q", "--filter", owned]), [""; 0]);
    // The kernel counts up when a disk is detached, so this holds even if another test has the device by now.
    eventually("the loop device is let go", || std::fs::read_to_string(sequence).ok().as_ref() != Some(disk));
}

#[test]
fn stop_records_live_runs_and_returns_once_all_is_gone() {
    let hotbed = Hotbed::new();
    let mut cli = hotbed.start(SLEEP, &[]);
    let (owned, pid) = (hotbed.owned(), hotbed.pid());
    let device = loop_device(&owned);
    assert_eq!(hotbed.json(&["stop"])["stopped"], true);
    assert_nothing_left(&owned, &device);
    assert_eq!(cli.wait().unwrap().code(), Some(130));
    assert_eq!(hotbed.json(&["stop"])["stopped"], false);
    assert_status(&hotbed.newest_run(), "cancelled");
    assert_ne!(hotbed.pid(), pid);
}

#[test]
fn after_a_crash_the_code_stops_and_only_our_leftovers_are_removed() {
    let (hotbed, neighbour) = (Hotbed::new(), Hotbed::new());
    neighbour.succeed("pass", &[]);
    let neighbours = neighbour.sandboxes();
    let finished = hotbed.succeed("open('a', 'w').write('reported')", &[]);
    let mut cli = hotbed.start(SLEEP, &[]);
    let owned = hotbed.owned();
    let device = loop_device(&owned);

    signal("KILL", hotbed.pid());
    assert_eq!(cli.wait().unwrap().code(), Some(125));
    eventually("the code stops", || docker(&["ps", "-q", "--filter", &owned]).is_empty());
    assert_status(&hotbed.newest_run(), "lost");
    assert_nothing_left(&owned, &device);
    assert_eq!(neighbour.sandboxes(), neighbours);
    assert_eq!(hotbed.json(&["runs", "fetch", text(&finished["id"]), "--output", "out"]), finished);
    assert_eq!(hotbed.read("out/a"), "reported");
}

#[test]
fn the_code_stops_when_its_caller_goes() {
    let hotbed = Hotbed::new();
    // Not SIGINT, which does the same, because a suite that runs in the background inherits it ignored.
    for name in ["TERM", "KILL"] {
        let mut cli = hotbed.start(SLEEP, &[]);
        signal(name, cli.id());
        cli.wait().unwrap();
        eventually("the run is cancelled", || hotbed.newest_run()["status"] == "cancelled");
        assert_eq!(hotbed.succeed(crate::runs::caps::LIST_PROCESSES, &[])["value"], 1);
    }
}

#[test]
fn a_sandbox_that_dies_loses_its_run_and_no_other() {
    let hotbed = Hotbed::new();
    let mut cli = hotbed.start(SLEEP, &[]);
    docker(&["kill", &hotbed.sandboxes()[0]]);
    assert_eq!(cli.wait().unwrap().code(), Some(125));
    let run = hotbed.newest_run();
    assert_status(&run, "lost");
    assert_eq!(run["stdout"], "began\n");

    eventually("the dead sandbox is gone", || hotbed.sandboxes().is_empty());
    hotbed.succeed("pass", &[]);
    docker(&["rm", "--force", "--volumes", &hotbed.sandboxes()[0]]);
    hotbed.succeed("pass", &[]);
}

#[test]
fn many_first_commands_start_one_private_service_and_say_so_once() {
    let hotbed = Hotbed::without_images();
    std::fs::remove_dir_all(hotbed.path("home")).unwrap();
    let start =
        |_| hotbed.command(&["status", "--json"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let outputs = [(); 8].map(start).map(|child| child.wait_with_output().unwrap());
    assert!(outputs.iter().all(|output| parse(output)["pid"] == parse(&outputs[0])["pid"]));
    assert_eq!(outputs.iter().filter(|output| !output.stderr.is_empty()).count(), 1);
    for path in ["home", "home/service.sock", "home/hotbed.db", "home/outputs"] {
        assert_eq!(hotbed.path(path).metadata().unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
}

#[test]
fn serve_takes_over_from_a_background_service_unless_that_is_in_use() {
    let hotbed = Hotbed::new();
    hotbed.succeed("pass", &["--keep-state", "--chat", "c"]);
    assert_refused(&hotbed.json(&["serve"]), "conflict", "already running");
    hotbed.json(&["session", "close", "c"]);
    let background = hotbed.pid();
    let served = Served::new(hotbed);
    assert_ne!(served.pid(), background);
    assert_refused(&served.json(&["serve"]), "conflict", "already running");
}

#[test]
fn a_changed_binary_replaces_the_service_once_no_run_is_live() {
    let hotbed = Hotbed::new();
    // Not `fs::copy`: another test's fork could inherit the open file, and make it too busy to execute.
    assert!(Command::new("cp").arg(env!("CARGO_BIN_EXE_hotbed")).arg(hotbed.path("newer")).status().unwrap().success());
    let pid_seen_by_newer = || {
        let mut newer = Command::new(hotbed.path("newer"));
        parse(&newer.args(["status", "--json"]).env("HOTBED_HOME", hotbed.path("home")).output().unwrap())["pid"]
            .to_string()
    };
    let mut cli = hotbed.start(SLEEP, &[]);
    let pid = hotbed.pid();
    assert_eq!(pid_seen_by_newer(), pid);
    hotbed.json(&["runs", "cancel", text(&hotbed.newest_run()["id"])]);
    cli.wait().unwrap();
    assert_ne!(pid_seen_by_newer(), pid);
}

#[test]
fn an_idle_service_cleans_up_and_exits() {
    let hotbed = Hotbed::with_config("service_idle: 2s");
    let owned = hotbed.owned();
    hotbed.succeed("import time; time.sleep(4)", &[]);
    eventually("the service exits", || !hotbed.path("home/service.sock").exists());
    eventually("its sandbox is gone", || docker(&["ps", "-aq", "--filter", &owned]).is_empty());
}

#[test]
fn no_command_is_cut_off_while_the_service_is_replaced() {
    let hotbed = Hotbed::without_images();
    for slots in 1..8 {
        hotbed.write("home/config.yaml", format!("slots: {slots}"));
        let start =
            |_| hotbed.command(&["status", "--json"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        for answer in [(); 12].map(start).map(|child| parse(&child.wait_with_output().unwrap())) {
            assert!(answer["pid"].is_u64(), "{answer}");
        }
    }
}

#[test]
fn a_shell_and_an_mcp_client_with_fewer_variables_share_one_service() {
    let mut hotbed = Hotbed::without_images();
    let listing = [
        serde_json::json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
            "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"},
        }}),
        serde_json::json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
    ];
    let mut client = hotbed.command(&["mcp"]);
    hotbed.set("PIP_INDEX_URL", "http://127.0.0.1:1/simple");
    let pid = hotbed.pid();

    let mut client = client.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(client.stdin.as_mut().unwrap(), "{}\n{}", listing[0], listing[1]).unwrap();
    assert!(BufReader::new(client.stdout.as_mut().unwrap()).lines().nth(1).unwrap().unwrap().contains("run_code"));
    client.wait().unwrap();
    if hotbed.settings["files"].is_null() {
        hotbed.set("AWS_PROFILE", "work");
    }
    assert_eq!(hotbed.pid(), pid);
}
