//! `pip install` in a run, against `tests/programs/index.py`.

use serde_json::{Value, json};

use crate::support::harness::*;
use crate::support::servers::{Index, PASSWORD};

fn with_index(install: Value) -> (Hotbed, Index) {
    let mut hotbed = Hotbed::new();
    let index = Index::start_as_default(&mut hotbed);
    hotbed.define(&[json!({"kind": "Environment", "name": "default", "install": install})]);
    (hotbed, index)
}

#[test]
fn pip_installs_in_any_spelling_for_one_run_or_session_and_downloads_once() {
    let (hotbed, index) = with_index(json!(true));
    for install in [
        "!pip install private-a",
        "%pip install -q --user private-a",
        "!pip3 install -i https://mirror.invalid/simple private-a",
        "import subprocess, sys; subprocess.check_call([sys.executable, '-m', 'pip', 'install', 'private-a'])",
        "import pip; pip.main(['install', 'private-a'])",
    ] {
        let run = hotbed.succeed(&format!("{install}\nimport private_a; private_a.VERSION"), &[]);
        assert_eq!(
            (&run["value"], &run["hint"], output_paths(&run).len()),
            (&json!("2.0"), &json!(null), 0),
            "{install}"
        );
    }
    assert_eq!(hotbed.read("downloads.log").lines().count(), 1);
    assert_mentions(&hotbed.run("import private_a", &LIGHT)["hint"], "`!pip install NAME` adds");

    drop(index);
    let session = ["--keep-state", "--chat", "c"];
    hotbed.succeed("!pip install private-a", &session);
    assert_eq!(hotbed.succeed("!python -c 'import private_a; print(private_a.VERSION)'", &session)["stdout"], "2.0\n");
    hotbed.succeed("import private_a", &session);
    hotbed.json(&["stop"]);
    let woken = hotbed.succeed("!python -c 'import private_a'\nprivate_a.VERSION", &session);
    assert_eq!((&woken["value"], &woken["stderr"]), (&"2.0".into(), &"".into()));
    assert_mentions(&hotbed.succeed("!pip install private-b", &[])["hint"], "could not fetch private-b");
}

#[test]
fn a_new_version_replaces_a_preloaded_library_for_that_run_alone() {
    let (hotbed, _index) = with_index(json!(true));
    let version = "import cycler; getattr(cycler, 'VERSION', 'its own')";
    assert_eq!(hotbed.run(version, &[])["value"], "its own");
    assert_eq!(hotbed.run(&format!("!pip install cycler==1.0\n{version}"), &[])["value"], "1.0");
    assert_eq!(hotbed.run(version, &[])["value"], "its own");
}

#[test]
fn a_list_allows_its_packages_and_their_dependencies() {
    let (hotbed, _index) = with_index(json!(["private-parent<2"]));
    let code = "!pip install private-parent\nimport private_child, private_parent; private_parent.VERSION, private_child.VERSION";
    assert_eq!(hotbed.succeed(code, &[])["value"], json!(["1.0", "2.0"]));
    for refused in ["private-child", "private-parent==2.0"] {
        assert_mentions(
            &hotbed.succeed(&format!("!pip install {refused}"), &[])["hint"],
            "only these packages: private-parent<2",
        );
    }
}

#[test]
fn an_environments_own_index_serves_a_run_that_sees_no_password_and_no_network() {
    let mut hotbed = Hotbed::new();
    let index = Index::start(&mut hotbed);
    hotbed.set_secret("INDEX_KEY", PASSWORD, &["--workspace", "acme"]);
    let indexes = json!([{"url": index.url, "username": "ci", "password_secret": "INDEX_KEY"}]);
    hotbed.define(&[json!({
        "kind": "Environment", "name": "own", "workspace": "acme", "description": "Own.", "extends": "default",
        "indexes": indexes, "install": true,
    })]);
    let code = "
!pip install -vv private-a
!env; pip config list; curl -si ${PIP_INDEX_URL}private-a/
import private_a, socket
socket.if_nameindex()";
    let run = hotbed.succeed(code, &["--env", "own", "--workspace", "acme"]);
    assert!(text(&run["stdout"]).contains("#sha256=") && !run.to_string().contains(PASSWORD), "{run:#}");
    assert!(is_on_cluster() || run["value"] == json!([[1, "lo"]]));

    assert!(hotbed.path("home/packages/acme").exists());
    hotbed.json(&["workspace", "delete", "acme"]);
    assert!(!hotbed.path("home/packages/acme").exists());
}

#[test]
fn without_the_setting_pip_says_so_and_what_is_there_still_installs() {
    let hotbed = Hotbed::new();
    let pip = |arguments: &str| {
        format!("import subprocess; subprocess.check_call('python -m pip install {arguments}'.split())")
    };
    assert!(hotbed.succeed(&pip("-U pandas fpdf"), &[])["hint"].is_null());
    for code in [pip("polars"), "!pip install polars".to_owned()] {
        let run = hotbed.run(&code, &LIGHT);
        assert_mentions(&run["hint"], "sets `install` on `default`");
        assert!(!text(&run["stderr"]).contains("Retrying"));
    }
}
