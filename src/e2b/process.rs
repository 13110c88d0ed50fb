//! The service `process.Process`: commands and terminals.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::codec::LengthDelimitedCodec;
use tokio_util::io::StreamReader;

use super::caller::{Shared, text_of};
use super::connect::{self, Access, Answer, Failure, Message, Messages};
use super::errors::{malformed, parse};
use super::streaming::{Followed, News, explanation};
use crate::model::{
    AnyVariables, Code, Duration, LiveProcess, Problem, ProcessInput, ProcessOptions, Run, RunLanguage, RunRequest,
    Signal, Status, TerminalSize,
};
use crate::runs::{LiveAccess, Processes};
use crate::service::Service;
use crate::updates::Update;

const SHELL: &str = "/bin/bash";

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/process.Process/Start", post(start))
        .route("/process.Process/Connect", post(attach))
        .route("/process.Process/List", post(list))
        .route("/process.Process/SendInput", post(send))
        .route("/process.Process/SendSignal", post(send))
        .route("/process.Process/Update", post(send))
        .route("/process.Process/CloseStdin", post(close_stdin))
        .route("/process.Process/StreamInput", post(stream_input))
}

#[derive(Deserialize)]
struct Start {
    process: Config,
    pty: Option<Terminal>,
    tag: Option<String>,
    stdin: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    cmd: String,
    args: Vec<String>,
    envs: AnyVariables,
    cwd: Option<String>,
}

impl Config {
    /// Any program is started through the shell, so that hooks see the very text that runs.
    fn to_code(&self) -> Result<String, Problem> {
        match &self.args[..] {
            [login, flag, code] if self.cmd == SHELL && login == "-l" && flag == "-c" => Ok(code.clone()),
            arguments => {
                let words = ["exec", &self.cmd].into_iter().chain(arguments.iter().map(String::as_str));
                shlex::try_join(words).map_err(malformed)
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Terminal {
    size: Size,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Size {
    cols: u16,
    rows: u16,
}

impl From<Terminal> for TerminalSize {
    fn from(Terminal { size }: Terminal) -> Self {
        Self { columns: size.cols, rows: size.rows }
    }
}

async fn start(
    State(service): Shared,
    Extension(access): Access,
    headers: HeaderMap,
    Message(start): Message<Start>,
) -> Response {
    let asked = text_of(&headers, "connect-timeout-ms").and_then(|digits| digits.parse().ok()).filter(|&ms| ms > 0);
    let timeout = asked.map(|ms| Duration(std::time::Duration::from_millis(ms)).min(access.limits.timeout));
    connect::stream(async move |messages| {
        let has_terminal = start.pty.is_some();
        let request = RunRequest {
            code: Some(start.process.to_code()?),
            language: RunLanguage::Bash,
            timeout,
            process: Some(ProcessOptions {
                folder: start.process.cwd,
                terminal: start.pty.map(Into::into),
                keeps_stdin_open: start.stdin != Some(false),
                tag: start.tag,
                variables: start.process.envs,
                ..ProcessOptions::default()
            }),
            ..RunRequest::default()
        };
        relay(Followed::start(&service, &access, request), &access, has_terminal, &messages).await
    })
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Selector {
    pid: Option<u32>,
    tag: Option<String>,
}

impl Selector {
    fn find(&self, access: &LiveAccess) -> Result<LiveProcess, Problem> {
        let Some(tag) = &self.tag else { return Processes(access).find(self.pid.unwrap_or_default()) };
        let found = Processes(access).list().into_iter().find(|process| process.options.tag.as_ref() == Some(tag));
        found.ok_or_else(|| Problem::new(Code::NotFound, "no process with that tag was found", "It may have ended."))
    }
}

/// The fields of all the calls about one process.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    process: Selector,
    input: Input,
    pty: Option<Terminal>,
    signal: Value,
}

#[derive(Default, Deserialize)]
struct Input {
    #[serde(alias = "pty")]
    stdin: Option<String>,
}

async fn attach(State(service): Shared, Extension(access): Access, Message(call): Message<Call>) -> Response {
    connect::stream(async move |messages| {
        let LiveProcess { pid, run, options, .. } = call.process.find(&access)?;
        let followed = Followed::attach(&service, &access, run).await;
        messages.send(json!({"event": {"start": {"pid": pid}}})).await;
        relay(followed, &access, options.terminal.is_some(), &messages).await
    })
}

async fn relay(
    mut followed: Followed,
    access: &LiveAccess,
    has_terminal: bool,
    messages: &Messages,
) -> Result<(), Failure> {
    let stdout = if has_terminal { "pty" } else { "stdout" };
    loop {
        let (event, _receipt) = match followed.next().await {
            News::Quiet => (json!({"keepalive": {}}), None),
            News::Update((update, receipt)) => {
                let event = match update {
                    Update::Started(pid) => json!({"start": {"pid": pid}}),
                    Update::Stdout(text) => json!({"data": {stdout: BASE64_STANDARD.encode(text)}}),
                    Update::Stderr(text) => json!({"data": {"stderr": BASE64_STANDARD.encode(text)}}),
                    Update::StdoutBase64(digits) => json!({"data": {stdout: digits}}),
                    Update::StderrBase64(digits) => json!({"data": {"stderr": digits}}),
                    Update::Accepted(_) | Update::Step(_) | Update::Log(_) => continue,
                };
                (event, Some(receipt))
            }
            News::End(run) => {
                let end = end_of(*run, access)?;
                messages.send(json!({"event": {"end": end}})).await;
                return Ok(());
            }
        };
        messages.send(json!({"event": event})).await;
    }
}

fn end_of(run: Result<Run, Problem>, access: &LiveAccess) -> Result<Value, Failure> {
    let has_exited = run.as_ref().is_ok_and(|run| run.summary.exit_code.is_some());
    if !has_exited && !access.session.is_running() {
        return Err(Failure::of_ended_sandbox());
    }
    let run = run?;
    let fail = |code| Err(Failure { code, message: explanation(&run) });
    match (run.summary.status, run.summary.exit_code) {
        (Status::Denied, _) => fail("permission_denied"),
        (Status::TimedOut, _) => fail("deadline_exceeded"),
        (Status::Cancelled, _) => fail("canceled"),
        (_, None) => fail("internal"),
        (status, Some(code)) => {
            let said = format!("exit status {code}");
            let error = (status != Status::Succeeded).then(|| run.reason.clone().unwrap_or_else(|| said.clone()));
            Ok(json!({"exitCode": code, "exited": true, "status": said, "error": error}))
        }
    }
}

async fn list(Extension(access): Access) -> Answer {
    let describe = |LiveProcess { pid, code, options, .. }| {
        let config =
            json!({"cmd": SHELL, "args": ["-l", "-c", code], "envs": options.variables, "cwd": options.folder});
        json!({"pid": pid, "tag": options.tag, "config": config})
    };
    Ok(Json(json!({"processes": Vec::from_iter(Processes(&access).list().into_iter().map(describe))})))
}

async fn send(Extension(access): Access, Message(call): Message<Call>) -> Answer {
    let signal = match &*call.signal.to_string() {
        "null" => None,
        r#""SIGNAL_SIGKILL""# | "9" => Some(Signal::Kill),
        r#""SIGNAL_SIGTERM""# | "15" => Some(Signal::Terminate),
        other => return Err(malformed(format!("there is no signal {other}")).into()),
    };
    let input =
        ProcessInput { resize: call.pty.map(Into::into), base64: call.input.stdin, closes_stdin: false, signal };
    send_to(&access, &call.process, input).await
}

async fn close_stdin(Extension(access): Access, Message(call): Message<Call>) -> Answer {
    send_to(&access, &call.process, ProcessInput { closes_stdin: true, ..ProcessInput::default() }).await
}

async fn send_to(access: &LiveAccess, process: &Selector, input: ProcessInput) -> Answer {
    Processes(access).send(process.find(access)?.pid, input).await?;
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
struct StreamedInput {
    start: Option<Call>,
    data: Option<Call>,
}

async fn stream_input(Extension(access): Access, body: Body) -> Response {
    let bytes = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
    let mut codec = LengthDelimitedCodec::builder();
    let mut frames = codec.length_field_offset(1).max_frame_length(connect::MAX_MESSAGE_BYTES).new_read(bytes);
    let mut process = Selector::default();
    let sent = async {
        while let Some(frame) = frames.try_next().await.map_err(malformed)? {
            let StreamedInput { start, data } = parse(&frame)?;
            if let Some(call) = start {
                process = call.process;
            } else if let Some(call) = data {
                drop(
                    send_to(&access, &process, ProcessInput { base64: call.input.stdin, ..ProcessInput::default() })
                        .await?,
                );
            }
        }
        Ok::<_, Failure>(())
    };
    let sent = sent.await;
    connect::stream(async move |messages| {
        sent?;
        messages.send(json!({})).await;
        Ok(())
    })
}
