//! The whole service in one process, on a fake backend and a clock that tests move. It needs no engine.
//!
//! The store is real SQLite. `fake_guest.rs` lists what a test's code can make its sandbox do.

mod fake_guest;
mod fake_platform;
mod fake_world;
mod layers;
mod test_service;

use std::fmt::Debug;
use std::time::{Duration, Instant};

pub use serde_json::{Value, json};
pub use test_service::TestService;

pub use crate::model::{CallStatus, Code, EventName, Kind, Paging, Status};
use crate::model::{Name, Problem};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// A Python hook, as a YAML document. `more` is an object of further fields.
pub fn hook(name: &str, event: &str, script: &str, more: Value) -> String {
    document(json!({"kind": "Hook", "name": name, "event": event, "language": "python", "code": script}), more)
}

pub fn action(name: &str, event: &str, script: &str, more: Value) -> String {
    let code = format!("def handle(event, ctx):\n  pass\n  {}", script.replace('\n', "\n  "));
    document(json!({"kind": "Action", "name": name, "event": event, "code": code}), more)
}

pub fn agent(name: &str, more: Value) -> String {
    document(json!({"kind": "Agent", "name": name}), more)
}

/// An environment with the image of `default`.
pub fn environment(name: &str, more: Value) -> String {
    document(json!({"kind": "Environment", "name": name, "description": "For a test.", "extends": "default"}), more)
}

pub fn document(mut fields: Value, more: Value) -> String {
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    format!("---\n{fields}\n")
}

/// Waits for the service's background tasks to get somewhere. The limit only keeps a broken build from hanging.
pub async fn until(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !is_so().await {
        assert!(began.elapsed() < MINUTE, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// A refusal has this code, a cause that mentions `part`, and a remedy.
#[track_caller]
pub fn assert_refused<T: Debug>(answer: Result<T, Problem>, code: Code, part: &str) {
    let problem = answer.expect_err("it should be refused");
    assert!(problem.code == code && problem.message.contains(part) && !problem.hint.is_empty(), "{problem:?}");
}

#[track_caller]
pub fn assert_mentions(text: &Option<String>, part: &str) {
    assert!(text.as_ref().is_some_and(|text| text.contains(part)), "{text:?} does not mention {part:?}");
}
