//! `tests/state` has a state folder of each format, with its database as SQL, and a backup of those that could make one.

use serde_json::json;

use crate::cluster::program;
use crate::harness::*;
use crate::http::*;

#[test]
fn every_earlier_state_folder_opens_whole() {
    for fixture in std::fs::read_dir(repository("tests/state")).unwrap() {
        let (hotbed, fixture) = (Hotbed::new(), fixture.unwrap().path().display().to_string());
        if let Some(folder) = fixture.strip_suffix(".tar") {
            assert_eq!(
                hotbed.json(&["restore", &fixture, "--key", &format!("{folder}/secrets.key")])["restored"],
                true
            );
        } else {
            let copy = "import shutil, sqlite3, sys; shutil.copytree(*sys.argv[1:]); sqlite3.connect(sys.argv[2] + '/hotbed.db').executescript(open(sys.argv[2] + '/hotbed.sql').read())";
            program("python3", &["-c", copy, &fixture, hotbed.path("home").to_str().unwrap()], "");
        }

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
