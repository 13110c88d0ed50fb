use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::harness::*;
use crate::support::servers::{Index, PASSWORD, Registry};

/// A service whose images go with it.
pub struct Builder(pub Hotbed);

impl Drop for Builder {
    fn drop(&mut self) {
        for workspace in names(&self.0.json(&["workspace", "list"])) {
            self.0.output(&["workspace", "delete", workspace]);
        }
        self.0.output(&["env", "prune"]);
    }
}

/// A package that no other test, and no earlier run of this one, has built.
pub fn fresh_package() -> String {
    format!("private_{}", uuid::Uuid::new_v4().simple())
}

pub fn environment(name: &str, fields: &str) -> String {
    format!("---\nkind: Environment\nname: {name}\ndescription: For a test.\n{fields}\n")
}

fn version_of(hotbed: &Hotbed, package: &str, options: &[&str]) -> Value {
    hotbed.succeed(&format!("import {package}; {package}.VERSION"), options)["value"].take()
}

#[track_caller]
fn assert_no_password_in(image: &str) {
    let mut save = Command::new("docker").args(["save", image]).stdout(Stdio::piped()).spawn().unwrap();
    let found = Command::new("grep").args(["-acF", PASSWORD]).stdin(save.stdout.take().unwrap()).output().unwrap();
    assert!(save.wait().unwrap().success());
    assert_eq!(found.stdout, b"0\n", "the image, its layers or its history hold the password");
}

#[test]
fn ten_callers_cause_one_build_which_other_workspaces_and_other_words_share() {
    let Builder(hotbed) = &mut Builder(Hotbed::new());
    let _index = Index::start_as_default(hotbed);
    let package = fresh_package();
    let definition = environment("small", &format!("packages: [{package}]"));
    hotbed.apply(&definition);
    assert!(hotbed.json(&["env", "show", "small"])["image"].is_null());

    let start = |_| {
        hotbed
            .command(&["env", "build", "small", "--json"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let outputs = [(); 10].map(start).map(|child| child.wait_with_output().unwrap());
    let image = parse(&outputs[0])["image"].take();
    assert!(outputs.iter().all(|output| parse(output)["image"] == image) && image.is_string());
    let builders: Vec<_> = outputs.iter().filter(|output| parse(output)["cached"] == false).collect();
    assert!(builders.len() == 1 && String::from_utf8_lossy(&builders[0].stderr).contains("Installed 1 package"));
    assert_eq!(
        outputs.iter().filter(|output| String::from_utf8_lossy(&output.stderr).contains("Installed")).count(),
        1
    );

    hotbed.apply(&format!("{definition}instructions: New.\nlimits: {{memory: 1gb}}\n{definition}workspace: other\n"));
    for workspace in ["default", "other"] {
        let build = hotbed.json(&["env", "build", "small", "--workspace", workspace]);
        assert_eq!([&build["image"], &build["cached"]], [&image, &json!(true)]);
    }
    assert_eq!(hotbed.run("1", &["--env", "small"])["limits"]["memory_bytes"], 1 << 30);
    assert_refused(&hotbed.run("1", &["--env", "small", "--memory", "2GB"]), "limit_exceeded", "1 GB");

    // An image that someone removes is built again, outside the run's time.
    hotbed.output(&["stop"]);
    docker(&["rmi", text(&image)]);
    assert_eq!(version_of(hotbed, &package, &["--env", "small", "--timeout", "1s"]), "2.0");
}

#[test]
fn the_hosts_proxy_authority_and_index_reach_uv_and_apt_and_stay_out_of_the_image() {
    let Builder(hotbed) = &mut Builder(Hotbed::new());
    let index = Index::start(hotbed);
    let package = fresh_package();
    hotbed.apply(
        &(environment("small", &format!("packages: [{package}]")) + &environment("system", "system_packages: [jq]")),
    );
    // Only the proxy knows this name.
    hotbed.write("pip.conf", format!("[global]\nindex-url = https://ci:{PASSWORD}@index.test/simple\n"));
    hotbed.set("PIP_CONFIG_FILE", hotbed.path("pip.conf").display());
    hotbed.set("HOTBED_DEBIAN_MIRROR", "https://index.test/debian");
    hotbed.set("https_proxy", index.proxy.replace("//", &format!("//ci:{PASSWORD}@")));
    for unset in ["HOTBED_BUILD_NETWORK", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"] {
        hotbed.set(unset, "");
    }

    hotbed.set("SSL_CERT_FILE", hotbed.path("stranger.pem").display());
    assert_refused(&hotbed.json(&["env", "build", "small"]), "build_failed", "certificate");
    assert_refused(&hotbed.json(&["env", "build", "system"]), "build_failed", "ertificate");
    assert!(!hotbed.path("apt.log").exists());

    hotbed.set("SSL_CERT_FILE", hotbed.path("ca.pem").display());
    let output = hotbed.output(&["env", "build", "small", "--json"]);
    assert_no_password_in(text(&parse(&output)["image"]));
    assert_eq!(version_of(hotbed, &package, &["--env", "small"]), "2.0");
    assert!(hotbed.read("proxy.log").contains("index.test:443"));
    assert!(!format!("{output:?}").contains(PASSWORD) && !hotbed.has_stored(PASSWORD));
    // The mirror is empty, but apt has reached it.
    assert_refused(&hotbed.json(&["env", "build", "system"]), "build_failed", "index.test/debian");
    assert!(hotbed.read("apt.log").starts_with("/debian/dists/bookworm"));
}

#[test]
fn a_private_indexs_password_serves_its_own_workspace_and_reaches_nothing_else() {
    let Builder(hotbed) = &mut Builder(Hotbed::new());
    let index = Index::start(hotbed);
    let package = fresh_package();
    let fields =
        format!("packages: [{package}]\nindexes: [{{url: '{}', username: ci, password_secret: KEY}}]", index.url);
    hotbed.apply(&format!("{0}{0}workspace: other\n", environment("private", &fields)));
    assert_refused(&hotbed.json(&["env", "build", "private"]), "build_failed", "`KEY` is not set");

    hotbed.set_secret("KEY", format!("{PASSWORD}\n"), &[]);
    let output = hotbed.output(&["env", "build", "private", "--json"]);
    assert_no_password_in(text(&parse(&output)["image"]));
    assert!(!format!("{output:?}").contains(PASSWORD) && !hotbed.has_stored(PASSWORD));
    let on_top = fresh_package();
    hotbed.apply(&environment("child", &format!("extends: private\npackages: [{on_top}]")));
    assert_no_password_in(text(&hotbed.json(&["env", "build", "child"])["image"]));
    let code = format!("import os, {package}, {on_top}; 'KEY' in os.environ");
    assert_eq!(hotbed.succeed(&code, &["--env", "child"])["value"], false);

    hotbed.set_secret("KEY", "a wrong one", &["--workspace", "other"]);
    assert_refused(&hotbed.run("1", &["--env", "private", "--workspace", "other"]), "build_failed", "401");
}

#[test]
fn a_failed_build_says_why_and_the_last_good_image_serves_on() {
    let Builder(hotbed) = &mut Builder(Hotbed::new());
    let _index = Index::start_as_default(hotbed);
    let package = fresh_package();
    // A small `default` keeps `verify --all` short.
    let default = environment("default", &format!("packages: [{package}==1.0]"));
    let apply =
        |packages: &str| hotbed.apply(&(default.clone() + &environment("small", &format!("packages: [{packages}]"))));
    apply(&format!("{package}==1.0"));
    assert_eq!(version_of(hotbed, &package, &["--env", "small"]), "1.0");

    let spelt = package.replace('_', "-");
    for (packages, reason) in
        [(format!("{package}==1.0, {package}==2.0"), spelt.as_str()), ("pandsa".to_owned(), "pandsa was not found")]
    {
        apply(&packages);
        assert_eq!(version_of(hotbed, &package, &["--env", "small"]), "1.0");
        assert_refused(&hotbed.json(&["env", "build", "small"]), "build_failed", reason);
        assert_mentions(&hotbed.json(&["env", "show", "small"])["build_error"], reason);
    }
    hotbed.output(&["stop"]);
    hotbed.json(&["env", "prune"]);
    assert_eq!(version_of(hotbed, &package, &["--env", "small"]), "1.0");

    hotbed.apply(&environment("broken", "packages: [private_broken]"));
    assert_refused(&hotbed.json(&["env", "build", "broken"]), "build_failed", "no libfoo");
    hotbed.json(&["env", "delete", "broken"]);
    hotbed.apply(&environment("unsound", "preload: [absent]\ncheck: assert 1 == 2"));
    let output = hotbed.output(&["env", "verify", "--all", "--json"]);
    let mut failed = parse(&output)["checks"].take();
    failed.as_array_mut().unwrap().retain(|check| check["passed"] == false);
    assert_eq!(
        (output.status.code(), names(&failed)),
        (Some(1), vec!["small: build", "unsound: imports", "unsound: check"])
    );
    assert_mentions(&failed[1]["detail"], "No module named");
}

#[test]
fn an_installers_own_refusal_is_passed_on() {
    let hotbed = Hotbed::new();
    hotbed.apply(&(environment("old", "packages: [sklearn]") + &environment("system", "system_packages: [gdal-bni]")));
    assert_refused(&hotbed.json(&["env", "build", "old"]), "build_failed", "scikit-learn");
    assert_refused(&hotbed.run("1", &["--env", "system"]), "build_failed", "Unable to locate package gdal-bni");
    hotbed.succeed("1", &[]);
}

#[test]
fn a_lock_pins_versions_and_hashes_and_drift_is_refused() {
    let Builder(hotbed) = &mut Builder(Hotbed::new());
    let _index = Index::start_as_default(hotbed);
    let (first, second) = (fresh_package(), fresh_package());
    let define =
        |packages: &str| hotbed.write("envs/small.yaml", environment("small", &format!("packages: [{packages}]")));
    let apply_locked = || hotbed.json(&["apply", "envs", "--locked"]);
    define(&format!("{first}<2"));
    assert_refused(&apply_locked(), "invalid_input", "small.lock is missing");
    assert_eq!(hotbed.json(&["env", "lock", "envs"])["written"], json!(["envs/small.lock"]));
    assert!(hotbed.read("envs/small.lock").contains("==1.0 \\\n    --hash=sha256:"));
    assert_eq!(apply_locked()["changes"][0]["action"], "create");

    // Locking again keeps the versions that it can, until it is told to upgrade.
    define(&format!("{first}, {second}"));
    assert_refused(&apply_locked(), "invalid_input", "no longer fits");
    hotbed.json(&["env", "lock", "small"]);
    assert_eq!(apply_locked()["changes"][0]["fields"], json!(["lock", "packages"]));
    assert_eq!([&first, &second].map(|package| version_of(hotbed, package, &["--env", "small"])), ["1.0", "2.0"]);
    hotbed.json(&["env", "lock", "envs/small.yaml", "--upgrade"]);
    assert!(!hotbed.read("envs/small.lock").contains("==1.0"));

    hotbed.write("envs/small.lock", hotbed.read("envs/small.lock").replace("sha256:", "sha256:0000"));
    apply_locked();
    assert_refused(&hotbed.json(&["env", "build", "small"]), "build_failed", "ash");

    let twin =
        |package: &str, workspace: &str| environment("twin", &format!("packages: [{package}]\nworkspace: {workspace}"));
    hotbed.write("twins.yaml", twin(&first, "a") + &twin(&second, "b"));
    assert_refused(&hotbed.json(&["env", "lock", "twins.yaml"]), "invalid_input", "both be locked in twin.lock");

    // The hashes of a requirements file hold too.
    hotbed.write("hashed.txt", format!("{first}==1.0 \\\n  --hash=sha256:{}", "0".repeat(64)));
    hotbed.apply(&environment("hashed", "requirements: hashed.txt"));
    assert_refused(&hotbed.json(&["env", "build", "hashed"]), "build_failed", "Hash mismatch");
}

#[test]
fn a_child_is_locked_to_the_versions_that_its_parent_has_just_been_given() {
    let Builder(hotbed) = &mut Builder(Hotbed::new());
    let _index = Index::start_as_default(hotbed);
    let [shared, added, own] = [(); 3].map(|()| fresh_package());
    hotbed.write("envs.yaml", environment("parent", &format!("packages: [{shared}<2]")));
    hotbed.json(&["env", "lock", "envs.yaml"]);

    let child = environment("child", &format!("extends: parent\npackages: [{own}]"));
    hotbed.write("envs.yaml", child + &environment("parent", &format!("packages: [{shared}, {added}]")));
    assert_eq!(hotbed.json(&["env", "lock", "envs.yaml"])["written"], json!(["child.lock", "parent.lock"]));
    let child_has = |version| hotbed.read("child.lock").contains(&format!("{}=={version}", shared.replace('_', "-")));
    assert!(child_has("1.0"));
    hotbed.json(&["env", "lock", "envs.yaml", "--upgrade"]);
    assert!(child_has("2.0"));
}

#[test]
fn prune_removes_only_our_own_unused_images() {
    let Builder(hotbed) = &mut Builder(Hotbed::new());
    let _index = Index::start_as_default(hotbed);
    let build = |name: &str, fields: &str| {
        hotbed.apply(&environment(name, &format!("packages: [{}]\n{fields}", fresh_package())));
        text(&hotbed.json(&["env", "build", name])["image"]).to_owned()
    };
    let replaced = build("parent", "");
    hotbed.succeed("1", &["--env", "parent"]);
    let kept = [build("parent", ""), build("child", "extends: parent"), default_image().to_owned()];
    // A user's own container of such an image must not pass for a sandbox.
    let labels = docker(&["inspect", "--format", "{{json .Config.Labels}}", &kept[1]]).concat();
    assert!(labels.contains(r#""hotbed.owner":"""#), "{labels}");
    let users = format!("mine:{}", fresh_package());
    docker(&["tag", &replaced, &users]);

    assert_eq!(hotbed.json(&["env", "prune"])["removed"], json!([replaced]));
    kept.iter().for_each(|image| drop(docker(&["image", "inspect", image])));
    docker(&["rmi", &users]);
    assert_refused(&hotbed.json(&["env", "delete", "parent"]), "conflict", "`child` needs it");
}

#[test]
fn a_ready_image_is_pulled_with_dockers_credentials_and_locked_down() {
    let Builder(hotbed) = &mut Builder(Hotbed::new());
    let registry = Registry::start(hotbed);
    let (image, config) = (format!("{}/team/own:3", registry.address), hotbed.path("docker").display().to_string());
    hotbed.apply(&environment("bare", ""));
    let base = hotbed.json(&["env", "build", "bare"])["image"].take();
    let dockerfile = "RUN echo ours >/etc/mark && sed -i /hotbed/d /etc/passwd\nVOLUME /data /tmp\nUSER 1234\nENTRYPOINT [\"false\"]";
    hotbed.write("context/Dockerfile", format!("FROM {}\n{dockerfile}", text(&base)));
    docker(&["build", "--tag", &image, hotbed.path("context").to_str().unwrap()]);
    hotbed.apply(
        &(environment("own", &format!("image: {image}"))
            + &environment("on-top", &format!("base: {image}\npackages: [six]"))),
    );

    hotbed.set("DOCKER_CONFIG", &config);
    docker(&["--config", &config, "login", "--username=ci", "--password", PASSWORD, &registry.address]);
    docker(&["--config", &config, "push", &image]);
    docker(&["rmi", &image]);
    std::fs::rename(&config, hotbed.path("logged-out")).unwrap();
    assert_refused(&hotbed.json(&["env", "build", "own"]), "build_failed", "was not pulled");
    std::fs::rename(hotbed.path("logged-out"), &config).unwrap();

    let code =
        "import getpass, os; [open('/etc/mark').read(), os.getuid(), getpass.getuser(), os.access('/data', os.W_OK)]";
    for name in ["own", "on-top"] {
        assert_eq!(hotbed.succeed(code, &["--env", name])["value"], json!(["ours\n", 61000, "hotbed", false]));
    }
    assert_eq!(hotbed.json(&["env", "show", "own"])["image"], image);
    hotbed.json(&["workspace", "delete", "default"]);
    hotbed.json(&["env", "prune"]);
    docker(&["rmi", &image]);
}

#[test]
fn an_environment_can_refuse_reuse_or_ask_for_gvisor() {
    let hotbed = Hotbed::new();
    hotbed.apply(&(environment("once", "reuse: false") + &environment("strict", "runtime: runsc")));
    hotbed.succeed("1", &["--env", "once"]);
    eventually("the container is gone", || hotbed.sandboxes().is_empty());

    let run = hotbed.run("1", &["--env", "strict"]);
    if docker(&["info", "--format", "{{json .Runtimes}}"]).concat().contains("\"runsc\"") {
        assert_eq!(docker(&["inspect", "--format", "{{.HostConfig.Runtime}}", &hotbed.sandboxes()[0]]), ["runsc"]);
    } else {
        assert_refused(&run, "sandbox_failed", "runsc");
    }
}

#[test]
fn no_generator_of_a_preloaded_library_repeats_unless_its_seed_is_a_constant() {
    let Builder(hotbed) = &mut Builder(Hotbed::new());
    let index = Index::start(hotbed);
    let dice = format!("{}_dice", fresh_package());
    let index = format!("{{url: '{}', username: ci, password_secret: KEY}}", index.url);
    hotbed.set_secret("KEY", PASSWORD, &[]);
    hotbed.apply(&environment("dice", &format!("packages: [numpy, {dice}]\npreload: [{dice}]\nindexes: [{index}]")));
    let code = format!("import {dice} as d\n[[draw() for draw in draws] for draws in (d.UNPREDICTABLE, d.CONSTANT)]");
    let [first, second] = [(); 2].map(|()| {
        let mut run = hotbed.run(&code, &["--env", "dice"]);
        assert_status(&run, "succeeded");
        run["value"].take()
    });
    assert!((0..7).all(|place| first[0][place].is_f64() && first[0][place] != second[0][place]), "{first} {second}");
    assert_eq!([&first[1], &second[1]], [&json!([0.6394267984578837, 0.7739560485559633, 0.3745401188473625]); 2]);
}
