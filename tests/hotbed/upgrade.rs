//! Each folder of `tests/state` is a state folder as an earlier hotbed left it, with its database as SQL.

use serde_json::json;

use crate::harness::*;
use crate::http::*;

#[test]
fn every_earlier_state_folder_opens_whole() {
    for folder in std::fs::read_dir(repository("tests/state")).unwrap() {
        let hotbed = Hotbed::new();
        let restore = "import shutil, sqlite3, sys; shutil.copytree(sys.argv[1], 'home'); sqlite3.connect('home/hotbed.db').executescript(open('home/hotbed.sql').read())";
        let mut python = std::process::Command::new("python3");
        assert!(
            python
                .args(["-c", restore])
                .arg(folder.unwrap().path())
                .current_dir(hotbed.path(""))
                .status()
                .unwrap()
                .success()
        );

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
    }
}
