//! The servers that `scripts/with-stores` and `scripts/test-cluster` start.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};

use hotbed::model::Name;
use serde_json::{Value, json};

#[track_caller]
pub fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run this through scripts/test or scripts/test-cluster"))
}

/// Every test's service then has its sandboxes in Kubernetes, its records in Postgres and its files in S3.
pub fn is_on_cluster() -> bool {
    std::env::var_os("HOTBED_TEST_REPOSITORY").is_some()
}

/// The lines that it prints.
#[track_caller]
pub fn program(name: &str, arguments: &[&str], stdin: &str) -> Vec<String> {
    let mut child = Command::new(name)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{name} {arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[track_caller]
pub fn kubectl(arguments: &[&str]) -> Vec<String> {
    assert!(is_on_cluster(), "no other cluster is ever called");
    program("kubectl", arguments, "")
}

#[track_caller]
pub fn sql(database: &str, statement: &str) -> Vec<String> {
    program("psql", &["--no-psqlrc", "--tuples-only", "--no-align", "--command", statement, database], "")
}

pub fn new_database() -> String {
    let (server, name) = (variable("HOTBED_TEST_POSTGRES"), format!("test_{}", Name::generate()));
    sql(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}"));
    format!("{server}/{name}")
}

pub fn new_prefix() -> String {
    format!("{}/{}", variable("HOTBED_TEST_BUCKET"), Name::generate())
}

pub fn count_objects(url: &str) -> usize {
    let (bucket, prefix) = url.trim_start_matches("s3://").split_once('/').unwrap();
    let list = format!("{}/{bucket}?list-type=2&prefix={prefix}", variable("AWS_ENDPOINT_URL"));
    let user = format!("{}:{}", variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"));
    let signed =
        ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &user, "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"];
    program("curl", &[&["--fail", &list], &signed[..]].concat(), "").concat().matches("<Key>").count()
}

/// The settings of a service that may have replicas.
pub fn shared_store() -> Value {
    json!({"database": new_database(), "files": new_prefix()})
}

pub fn usual_settings() -> Value {
    if !is_on_cluster() {
        return json!({});
    }
    let mut settings = shared_store();
    settings["kubernetes"] = json!({"repository": variable("HOTBED_TEST_REPOSITORY"), "requests": {"millicores": 10}});
    settings
}

pub fn merge(settings: &mut Value, more: Value) {
    match more {
        Value::Object(fields) => fields.into_iter().for_each(|(name, value)| merge(&mut settings[name], value)),
        other => *settings = other,
    }
}

/// Connects a process that is about to have a network namespace of its own to the cluster's.
pub fn plug_in(pid: u32) {
    static NEXT: AtomicU8 = AtomicU8::new(100);
    let (host, pid) = (NEXT.fetch_add(1, Ordering::Relaxed), pid.to_string());
    let network_of = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
    while network_of(&pid) == network_of("self") {
        std::thread::yield_now();
    }
    program(
        "ip",
        &["-batch", "-"],
        &format!("link add test-{host} master cluster up type veth peer name eth0 netns {pid}"),
    );
    let inside = format!("address add 10.99.0.{host}/24 dev eth0\nlink set eth0 up");
    program("nsenter", &["--target", &pid, "--net", "ip", "-batch", "-"], &inside);
}
