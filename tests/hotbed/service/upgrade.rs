//! `tests/state` has a state folder of each format, with its database as SQL, and a backup of those that could make one.

use serde_json::json;

use crate::support::cluster::program;
use crate::support::harness::*;
use crate::support::http::*;

/// A state folder, or a backup beside the folder that has its key.
fn open(fixture: &str) -> Hotbed {
    let hotbed = Hotbed::new();
    if let Some(folder) = fixture.strip_suffix(".tar") {
        assert_eq!(hotbed.json(&["restore", fixture, "--key", &format!("{folder}/secrets.key")])["restored"], true);
    } else {
        program("cp", &["-rT", fixture, hotbed.path("home").to_str().unwrap()], "");
        hotbed.execute_sql(&hotbed.read("home/hotbed.sql"));
        std::fs::remove_file(hotbed.path("home/hotbed.sql")).unwrap();
    }
    hotbed
}

/// The fixture has a run whose card number a guard denied, one whose number a filter rewrote, one whose guard crashed,
/// and one that was let through. Two more hooks echoed each event, and failed.
#[track_caller]
fn assert_withheld_text_is_gone(hotbed: &Hotbed) {
    assert_eq!(
        field(hotbed.json(&["runs", "list"]).as_array().unwrap(), "status"),
        ["succeeded", "denied", "succeeded", "denied"]
    );
    assert!(!hotbed.has_stored("4111000"));
    assert_mentions(&hotbed.calls("hook", "a-echoes", 4)[3]["stdout"], "harmless");
    assert!(hotbed.json(&["usage"])["record_bytes"].as_u64() > Some(4000));
    hotbed.json(&["runs", "delete", text(&hotbed.newest_run()["id"])]);
    hotbed.calls("hook", "a-echoes", 3);
}

#[test]
fn text_that_format_7_kept_although_it_was_withheld_is_removed() {
    for fixture in ["tests/state/withheld-7", "tests/state/withheld-7.tar"] {
        assert_withheld_text_is_gone(&open(&repository(fixture)));
    }
}

#[cfg(feature = "cluster")]
#[test]
fn a_postgres_database_of_format_7_is_upgraded_alike() {
    let mut hotbed = Hotbed::without_images();
    let database = crate::support::cluster::new_database();
    let dump = std::fs::read_to_string(repository("tests/state/withheld-7.postgres.sql")).unwrap();
    program("psql", &["--no-psqlrc", "--set=ON_ERROR_STOP=1", &database], &dump);
    hotbed.configure(json!({"database": database}));
    assert!(hotbed.has_stored("4111000"));
    assert_withheld_text_is_gone(&hotbed);
}

#[test]
fn every_earlier_state_folder_opens_whole() {
    let fixtures = std::fs::read_dir(repository("tests/state")).unwrap();
    let fixtures = fixtures.map(|entry| entry.unwrap().path().display().to_string());
    for fixture in fixtures.filter(|path| path.contains("state/format-")) {
        let hotbed = open(&fixture);
        let served = Served::new(hotbed);
        let run = served.newest_run();
        assert_eq!((&run["stdout"], &run["value"]), (&json!("before\n"), &json!(4)));
        served.json(&["runs", "fetch", text(&run["id"]), "--output", "out"]);
        assert_eq!(served.read("out/kept.txt"), "kept");
        assert_eq!(field(&served.caller(&["--admin"]).all("/v1/outputs"), "path"), ["kept.txt"]);
        assert_eq!(
            served.json(&["run", "--snippet", "measure", "--param", "extra=1", LIGHT[0], LIGHT[1]])["value"],
            12
        );
        assert_eq!(served.json(&["workspace", "show", "acme"])["custom_environments"], false);
        if !fixture.ends_with("format-2") {
            assert_eq!(served.home_file("count", "calls"), "called\n");
            assert_status(&served.calls("hook", "count", 1)[0], "succeeded");
            assert_eq!(served.json(&["token", "list"])[0]["agent"], "clerk");
        }
    }
}
