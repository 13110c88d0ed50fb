use std::process::Command;

use serde_json::Value;

use crate::support::harness::*;

struct Composed(Hotbed);

impl Composed {
    #[track_caller]
    fn compose(&self, arguments: &[&str]) -> String {
        let has_plugin = Command::new("docker").args(["compose", "version"]).output().unwrap().status.success();
        let mut command = Command::new(if has_plugin { "docker" } else { "docker-compose" });
        let project = format!("hotbed-test-{}", std::process::id());
        command
            .args(has_plugin.then_some("compose"))
            .args(["-f", "deploy/compose.yaml", "-p", &project])
            .args(arguments);
        command
            .current_dir(repository(""))
            .env("PWD", repository(""))
            .env("HOTBED_BASE", hotbed::images::Recipe::base().reference())
            .env("HOTBED_LISTEN", "127.0.0.1:");
        let output = command
            .env("HOTBED_BINARY_FOLDER", self.0.path("bin"))
            .env("HOTBED_STATE", self.0.path("state"))
            .output()
            .unwrap();
        assert!(output.status.success() || std::thread::panicking(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Composed {
    fn drop(&mut self) {
        self.compose(&["down", "--volumes", "--rmi", "local"]);
    }
}

#[test]
fn the_service_works_in_a_container_and_keeps_its_state() {
    let mut composed = Composed(Hotbed::new());
    composed.0.write("bin/.keep", "");
    std::fs::copy(env!("CARGO_BIN_EXE_hotbed"), composed.0.path("bin/hotbed")).unwrap();
    let up = |composed: &mut Composed| {
        composed.compose(&["up", "--build", "-d"]);
        eventually("it listens", || composed.0.path("state/service.sock").exists());
        let address = composed.compose(&["port", "hotbed", "8420"]);
        composed.0.set("HOTBED_URL", format!("http://{}", address.trim()));
    };
    up(&mut composed);
    let made: Value = serde_json::from_str(&composed.compose(&[
        "exec",
        "-T",
        "hotbed",
        "hotbed",
        "token",
        "create",
        "--operator",
        "--json",
    ]))
    .unwrap();
    composed.0.set("HOTBED_TOKEN", text(&made["token"]));
    composed.0.write("a.txt", "in");
    let run = composed.0.succeed(
        "import os; open('b', 'w').write(open(os.environ['INPUT_DIR'] + '/a.txt').read() * 2)",
        &["--input", "a.txt"],
    );
    let owned = composed.0.owned();
    composed.compose(&["stop"]);
    assert_eq!(docker(&["ps", "-aq", "--filter", &owned]), [""; 0]);
    up(&mut composed);
    composed.0.json(&["runs", "fetch", text(&run["id"]), "--output", "out"]);
    assert_eq!(composed.0.read("out/b"), "inin");
}

#[test]
fn systemd_takes_the_unit() {
    let hotbed = Hotbed::without_images();
    let unit = std::fs::read_to_string(repository("deploy/hotbed.service")).unwrap();
    hotbed.write("hotbed.service", unit.replace("/usr/local/bin/hotbed", env!("CARGO_BIN_EXE_hotbed")));
    let output = Command::new("systemd-analyze").arg("verify").arg(hotbed.path("hotbed.service")).output().unwrap();
    assert!(
        output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("hotbed.service"),
        "{output:?}"
    );
}
