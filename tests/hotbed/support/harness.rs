use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub use crate::support::cluster::is_on_cluster;
use crate::support::cluster::{self, kubectl};

/// Too little memory for the default environment to preload, so its sandboxes start quickly.
pub const LIGHT: [&str; 2] = ["--memory", "256MB"];

pub const SLEEP: &str = "import time; print('began'); time.sleep(900)";

pub struct Hotbed {
    folder: TempDir,
    variables: Vec<(String, String)>,
    pub settings: Value,
}

/// Built by the first test that needs it, while the others wait.
pub fn default_image() -> &'static str {
    static IMAGE: OnceLock<String> = OnceLock::new();
    IMAGE.get_or_init(|| {
        let build = Hotbed::without_images().json(&["env", "build", "default"]);
        build["image"].as_str().unwrap_or_else(|| panic!("{build:#}")).to_owned()
    })
}

impl Hotbed {
    pub fn new() -> Self {
        default_image();
        Self::without_images()
    }

    /// With the image of hooks too.
    pub fn for_hooks() -> Self {
        static IMAGE: OnceLock<()> = OnceLock::new();
        IMAGE.get_or_init(|| {
            let builder = Self::new();
            builder.apply("{kind: Hook, name: first, event: Stop, language: bash, code: jq .}");
            assert_status(&builder.json(&["hook", "test", "first"]), "succeeded");
        });
        Self::new()
    }

    pub fn without_images() -> Self {
        let mut hotbed =
            Self { folder: tempfile::tempdir_in("/tmp").unwrap(), variables: Vec::new(), settings: json!({}) };
        // Spares would slow the suite down, and make the number of sandboxes a matter of timing.
        hotbed.configure(json!({"spares": 0}));
        if is_on_cluster() {
            hotbed.configure(cluster::usual_settings());
        }
        hotbed
    }

    pub fn configure(&mut self, more: Value) {
        cluster::merge(&mut self.settings, more);
        self.write("home/config.yaml", self.settings.to_string());
    }

    pub fn with_config(config: &str) -> Self {
        let mut hotbed = Self::new();
        hotbed.configure(serde_yaml::from_str(config).unwrap());
        hotbed
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.push((name.to_owned(), value.to_string()));
    }

    /// In the folder that commands run in.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hotbed"));
        command.args(arguments).current_dir(&self.folder).stdin(Stdio::null());
        command.env("HOTBED_HOME", self.path("home"));
        for inherited in ["HOTBED_WORKSPACE", "HOTBED_URL", "HOTBED_TOKEN"] {
            command.env_remove(inherited);
        }
        command.envs(self.variables.clone());
        command
    }

    pub fn output(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    pub fn json(&self, arguments: &[&str]) -> Value {
        parse(&self.output(&[&["--json"], arguments].concat()))
    }

    pub fn run(&self, code: &str, options: &[&str]) -> Value {
        self.json(&[&["run", "-c", code], options].concat())
    }

    /// Returns the answer, which may be a refusal.
    pub fn try_apply(&self, yaml: &str) -> Value {
        self.write("definitions.yaml", yaml);
        self.json(&["apply", "definitions.yaml"])
    }

    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        let answer = self.try_apply(yaml);
        assert!(answer["changes"].is_array(), "{answer:#}");
    }

    pub fn piping(&self, arguments: &[&str], stdin: impl AsRef<[u8]>) -> Value {
        let mut command = self.command(&[&["--json"], arguments].concat());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin.as_ref()).unwrap();
        parse(&child.wait_with_output().unwrap())
    }

    pub fn set_secret(&self, name: &str, value: impl AsRef<[u8]>, options: &[&str]) -> Value {
        self.piping(&[&["secret", "set", name], options].concat(), value)
    }

    /// JSON is YAML too, and spares code its quoting.
    #[track_caller]
    pub fn define(&self, definitions: &[Value]) {
        self.apply(&definitions.iter().map(|definition| format!("---\n{definition}\n")).collect::<String>());
    }

    pub fn fire(&self, event: &str, fields: Value) -> Value {
        self.piping(&["event", "fire", event], fields.to_string())
    }

    /// Oldest first, once there are that many and all have ended.
    #[track_caller]
    pub fn calls(&self, kind: &str, name: &str, count: usize) -> Vec<Value> {
        let mut calls = Vec::new();
        eventually("the calls end", || {
            calls = self.json(&[kind, "calls", name, "--limit", "1000"]).as_array().unwrap().clone();
            calls.len() >= count && calls.iter().all(|call| call["status"] != "queued" && call["status"] != "running")
        });
        assert_eq!(calls.len(), count, "{calls:#?}");
        calls.into_iter().rev().collect()
    }

    #[track_caller]
    pub fn home_file(&self, hook: &str, path: &str) -> String {
        self.json(&["hook", "fetch", hook, "--output", hook]);
        self.read(&format!("{hook}/{path}"))
    }

    /// Whether the database, or else any file of the state folder, holds the text.
    pub fn has_stored(&self, text: &str) -> bool {
        if let Some(database) = self.settings["database"].as_str() {
            return cluster::program("pg_dump", &[database], "").concat().contains(text);
        }
        let files = walkdir::WalkDir::new(self.path("home")).into_iter().flatten();
        files
            .filter_map(|file| std::fs::read(file.path()).ok())
            .any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }

    /// On the database of a service that is not running.
    pub fn execute_sql(&self, statements: &str) {
        if let Some(database) = self.settings["database"].as_str() {
            return drop(cluster::sql(database, statements));
        }
        let execute = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())";
        cluster::program("python3", &["-c", execute, self.path("home/hotbed.db").to_str().unwrap()], statements);
    }

    /// Runs in a light sandbox, and insists on success.
    #[track_caller]
    pub fn succeed(&self, code: &str, options: &[&str]) -> Value {
        let run = self.run(code, &[&LIGHT, options].concat());
        assert_status(&run, "succeeded");
        run
    }

    /// Returns once the code has printed its first line.
    pub fn start(&self, code: &str, options: &[&str]) -> Child {
        let arguments = [&["run", "-c", code], &LIGHT[..], options].concat();
        let mut child = self.command(&arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        assert!(BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap() > 0);
        child
    }

    pub fn newest_run(&self) -> Value {
        self.shown_run(text(&self.json(&["runs", "list"])[0]["id"]))
    }

    pub fn shown_run(&self, id: &str) -> Value {
        without_code(self.json(&["runs", "show", id]))
    }

    pub fn pid(&self) -> String {
        self.json(&["status"])["pid"].to_string()
    }

    /// A `docker` filter for all that this service owns.
    pub fn owned(&self) -> String {
        format!("label=hotbed.owner={}", text(&self.json(&["status"])["id"]))
    }

    /// Of outputs, uploads and homes.
    pub fn stored_packs(&self) -> usize {
        match self.settings["files"].as_str() {
            Some(url) => cluster::count_objects(url),
            None => self.path("home/outputs").read_dir().unwrap().count(),
        }
    }

    pub fn sandboxes(&self) -> Vec<String> {
        if is_on_cluster() {
            return kubectl(&["get", "pods", "--output=name", "--selector", self.owned().trim_start_matches("label=")]);
        }
        docker(&["ps", "-aq", "--filter", &self.owned(), "--filter", "name=hotbed-sandbox"])
    }
}

impl Drop for Hotbed {
    fn drop(&mut self) {
        self.output(&["stop"]);
    }
}

#[track_caller]
pub fn parse(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("not JSON: {output:?}"))
}

/// The lines that it prints.
#[track_caller]
pub fn docker(arguments: &[&str]) -> Vec<String> {
    let output = Command::new("docker").args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

/// All that its backend knows of a sandbox.
pub fn inspect(sandbox: &str) -> String {
    if is_on_cluster() { kubectl(&["get", "--output=json", sandbox]) } else { docker(&["inspect", sandbox]) }.concat()
}

pub fn destroy(sandbox: &str) {
    if is_on_cluster() {
        kubectl(&["delete", sandbox])
    } else {
        docker(&["rm", "--force", "--volumes", sandbox])
    };
}

pub fn signal(name: &str, pid: impl ToString) {
    assert!(Command::new("kill").args(["-s", name, &pid.to_string()]).status().unwrap().success());
}

/// A run's record has its code, which its result does not repeat.
#[track_caller]
pub fn without_code(mut record: Value) -> Value {
    assert!(record.as_object_mut().unwrap().remove("code").is_some(), "{record}");
    record
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

pub fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter().map(|item| text(&item["name"])).collect()
}

pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn output_paths(run: &Value) -> Vec<&str> {
    run["outputs"].as_array().unwrap().iter().map(|output| text(&output["path"])).collect()
}

#[track_caller]
pub fn assert_status(run: &Value, status: &str) {
    assert!(run["status"] == status, "expected {status}: {:.4000}", format!("{run:#}"));
}

#[track_caller]
pub fn assert_mentions(value: &Value, part: &str) {
    assert!(text(value).contains(part), "{value} does not mention {part:?}");
}

/// A refusal has a cause that mentions `part`, and a remedy.
#[track_caller]
pub fn assert_refused(answer: &Value, code: &str, part: &str) {
    assert_eq!(answer["error"]["code"], code, "{answer:#}");
    assert_mentions(&answer["error"]["message"], part);
    assert!(!text(&answer["error"]["hint"]).is_empty());
}

/// The limit only keeps a broken build from hanging the suite.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

pub fn hook(name: &str, event: &str, language: &str, code: &str, more: Value) -> Value {
    with(json!({"kind": "Hook", "name": name, "event": event, "language": language, "code": code}), more)
}

pub fn with(mut fields: Value, more: Value) -> Value {
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    fields
}
