use serde_json::{Value, json};

use crate::support::engine_proxy::{self, Disguise, PLAIN};
use crate::support::harness::*;

fn behind(disguise: Disguise) -> Hotbed {
    let mut hotbed = Hotbed::new();
    hotbed.set("DOCKER_HOST", engine_proxy::serve(&hotbed.path("engine.sock"), disguise));
    hotbed
}

#[test]
fn a_missing_engine_is_named_and_records_can_still_be_read() {
    let mut hotbed = Hotbed::new();
    let run = hotbed.succeed("pass", &[]);
    let address = format!("unix://{}", hotbed.path("nothing.sock").display());
    hotbed.set("DOCKER_HOST", &address);
    assert_refused(&hotbed.run("pass", &[]), "engine_unavailable", &address);
    assert_eq!(hotbed.output(&["doctor"]).status.code(), Some(1));
    assert_eq!(hotbed.newest_run(), run);

    engine_proxy::serve(&hotbed.path("nothing.sock"), PLAIN);
    hotbed.succeed("pass", &[]);
}

#[test]
fn the_current_docker_context_is_followed() {
    let mut hotbed = Hotbed::new();
    let address = engine_proxy::serve(&hotbed.path("podman/podman.sock"), PLAIN);
    let config = hotbed.path("docker").display().to_string();
    docker(&["--config", &config, "context", "create", "other", "--docker", &format!("host={address}")]);
    docker(&["--config", &config, "context", "use", "other"]);
    hotbed.set("DOCKER_CONFIG", &config);
    hotbed.set("DOCKER_HOST", "");
    let report = hotbed.json(&["doctor"]);
    assert_eq!(report["passed"], true);
    assert_mentions(&report["checks"][0]["detail"], &address);

    hotbed.set("DOCKER_CONTEXT", "absent");
    assert_refused(&hotbed.run("pass", &[]), "engine_unavailable", "absent");
}

#[test]
fn engines_that_accept_only_old_or_only_new_versions_both_serve() {
    for (oldest, newest) in [(24, 41), (44, 52), (44, 99)] {
        assert_eq!(behind(Disguise { oldest, newest, ..PLAIN }).succeed("6 * 7", &[])["value"], 42);
    }
    assert_refused(&behind(Disguise { newest: 40, ..PLAIN }).run("pass", &[]), "engine_unavailable", "API 1.40");
}

#[test]
fn an_engine_that_cannot_cap_memory_runs_nothing() {
    let hotbed = behind(Disguise { has_memory_controller: false, ..PLAIN });
    assert_refused(&hotbed.run("pass", &[]), "cap_unenforceable", "no memory controller");
    assert_eq!(hotbed.json(&["doctor"])["passed"], false);
    assert_eq!(hotbed.json(&["runs", "list"]), json!([]));
}

#[test]
fn an_engine_without_loop_devices_caps_storage_in_memory() {
    let hotbed = behind(Disguise { has_loop_devices: false, ..PLAIN });
    let run = hotbed.run("open('a', 'wb').write(b'x' * (20 << 20))", &["--storage", "10MB", LIGHT[0], LIGHT[1]]);
    assert_status(&run, "storage_exceeded");
    assert_mentions(&run["reason"], "files are kept in memory");
    assert_mentions(&hotbed.json(&["doctor"])["checks"][2]["detail"], "/dev/loop-control");
}

#[test]
fn a_sandbox_that_is_not_confined_as_asked_refuses_and_names_the_cause() {
    type Fault = (fn(&mut Value), &'static str);
    let faults: [Fault; 7] = [
        (|host| (host["Memory"], host["MemorySwap"]) = (json!(0), json!(0)), "memory limit is unset"),
        (|host| host["NanoCpus"] = json!(0), "limit on cores is unset"),
        (|host| host["PidsLimit"] = json!(9999), "limit on processes is 9999"),
        (|host| host["Tmpfs"]["/var/tmp"] = json!("rw"), "could write to /var/tmp"),
        (|host| host["ReadonlyRootfs"] = json!(false), "could write to /"),
        (|host| host["Tmpfs"]["/tmp"] = json!("rw,size=20g"), "not the scratch space"),
        (|host| (host["NetworkMode"], host["Sysctls"]) = (json!("host"), json!({})), "can reach the network"),
    ];
    for (meddle, cause) in faults {
        let mut hotbed = behind(Disguise { meddle: Some(meddle), ..PLAIN });
        hotbed.configure(json!({"scratch": "tmpfs"}));
        assert_refused(&hotbed.run("pass", &LIGHT), "cap_unenforceable", cause);
        assert_eq!(hotbed.json(&["doctor"])["passed"], false);
    }
}

#[test]
fn doctor_runs_a_job_and_reports_what_its_sandbox_saw() {
    let report = String::from_utf8(Hotbed::new().output(&["doctor"]).stdout).unwrap();
    for part in ["512 processes", "of ext4", "no network", "it ran as user 61000"] {
        assert!(report.contains(part), "{report}");
    }
}

#[test]
fn on_a_small_engine_runaway_code_meets_its_own_cap() {
    let hotbed = behind(Disguise { memory_bytes: Some(1 << 30), ..PLAIN });
    let run = hotbed.run("b'x' * (600 << 20)", &[]);
    assert_status(&run, "memory_exceeded");
    assert_mentions(&run["reason"], "512");
}
