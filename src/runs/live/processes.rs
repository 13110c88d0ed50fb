//! Finds a live session's commands, and sends them input and signals.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};

use super::access::{LiveAccess, allowed, denied};
use super::session::RunningProcess;
use crate::model::{Code, EventName, LiveProcess, Problem, ProcessInput, RunLanguage, Signal, decode_base64};
use crate::runner::live::Request;
use crate::runs::guards::for_shell;

/// A killed process is gone when the call returns, unless its run is held up for longer than this.
const KILL_PATIENCE: Duration = Duration::from_secs(2);
const MAX_UNFINISHED_BYTES: usize = 1 << 20;

pub struct Processes<'a>(pub &'a LiveAccess);

impl Processes<'_> {
    pub fn list(&self) -> Vec<LiveProcess> {
        self.0.session.processes.lock().unwrap().values().map(|process| process.info.clone()).collect()
    }

    pub fn find(&self, pid: u32) -> Result<LiveProcess, Problem> {
        self.running(pid).map(|process| process.info.clone())
    }

    fn running(&self, pid: u32) -> Result<Arc<RunningProcess>, Problem> {
        let found = self.0.session.processes.lock().unwrap().get(&pid).cloned();
        let hint = "It may have ended. Its run has its output and its exit code.";
        found.ok_or_else(|| Problem::new(Code::NotFound, format!("the process {pid} was not found"), hint))
    }

    pub async fn send(&self, pid: u32, input: ProcessInput) -> Result<(), Problem> {
        let process = self.running(pid)?;
        if let Some(size) = input.resize {
            if process.info.options.terminal.is_none() {
                return Err(Problem::invalid(format!("the process {pid} has no terminal"), "Start it with one."));
            }
            process.input.lock().await.send(&Request::Resize(size)).await?;
        }
        if let Some(digits) = input.base64 {
            self.write(&process, decode_base64(digits, "the input")?).await?;
        }
        if input.closes_stdin {
            if process.info.options.terminal.is_some() {
                return Err(Problem::invalid("a terminal's input cannot be closed", "Send it Ctrl-D."));
            }
            process.takes_input.store(false, Ordering::Relaxed);
            process.input.lock().await.send(&Request::Close).await?;
        }
        if let Some(signal) = input.signal {
            self.0.session.signal(process.pids, Some(signal as u8)).await?;
            if signal == Signal::Kill {
                let _ = tokio::time::timeout(KILL_PATIENCE, process.has_ended.cancelled()).await;
            }
        }
        Ok(())
    }

    async fn write(&self, process: &RunningProcess, mut bytes: Vec<u8>) -> Result<(), Problem> {
        if !process.takes_input.load(Ordering::Relaxed) {
            let message = format!("the stdin of the process {} is closed", process.info.pid);
            return Err(Problem::invalid(message, "Start it with its stdin kept open."));
        }
        let is_guarded = self.0.guards().checker_of_commands().is_some();
        if process.info.options.terminal.is_some() {
            // The hook may have been added since the terminal was opened.
            if is_guarded {
                return Err(denied("a hook must check each command, and it cannot see what is typed into a terminal"));
            }
            return process.input.lock().await.send_data(&bytes).await;
        }
        if is_guarded && str::from_utf8(&bytes).is_err() {
            return Err(denied("a hook must check what a process is sent, and it can see only text"));
        }
        let mut earlier = process.unfinished_line.lock().await;
        let call_with = |code: &str| {
            self.0.as_run_code(json!({"code": code, "language": RunLanguage::Bash, "stdin_of": process.info.run}))
        };
        let rewritten = |input: Option<Value>, field: &str| Some(input?[field].as_str()?.to_owned());
        let guards = self.0.guards();
        let sent = format!("{earlier}{}", String::from_utf8_lossy(&bytes));
        let decision = allowed(guards.ask(EventName::PreToolUse, || call_with(&sent)).await)?;
        let code = rewritten(decision.updated_input, "code").unwrap_or_else(|| sent.clone());
        let decision = allowed(guards.ask(EventName::BeforeShellExecution, || for_shell(call_with(&code))).await)?;
        let code = rewritten(decision.updated_input, "command").unwrap_or(code);
        if code != sent {
            let rest =
                code.strip_prefix(&*earlier).ok_or_else(|| denied("a hook has changed what was sent earlier"))?;
            bytes = rest.into();
        }
        let unfinished = code.rsplit('\n').next().filter(|_| is_guarded).unwrap_or_default();
        if unfinished.len() > MAX_UNFINISHED_BYTES {
            return Err(denied("a hook must see each line of input whole, and this one is longer than 1 MB"));
        }
        process.input.lock().await.send_data(&bytes).await?;
        *earlier = unfinished.to_owned();
        // What the process prints in answer goes past the hooks as its own output.
        self.0.pass_result(&call_with(&code), true, String::new()).await.map(drop)
    }
}
