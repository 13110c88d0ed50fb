//! An action's `ctx`: its notes, and the runs that it starts with its agent's rights.

use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::access::Instigation;
use super::{Actor, Service};
use crate::model::{
    Code, Duration, Event, Handler, HandlerId, InputRequest, Mode, Name, Note, Problem, RUN_CODE, RunRequest, Size,
    Status, Time,
};
use crate::runner::{Caller, Job, Mask, Request, Tools};

const MAX_TOOL_CALLS: usize = 100;
const MAX_NOTES: Size = Size::megabytes(1);
const BYTES_PER_NOTE: u64 = 64;

pub struct ActionTools {
    service: Arc<Service>,
    /// None if neither the action nor its event names an agent.
    actor: Option<Actor>,
    /// What its runs have in common with the event.
    inherited: RunRequest,
    used: Mutex<Used>,
}

#[derive(Default)]
struct Used {
    notes: Vec<Note>,
    note_bytes: u64,
    tool_calls: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RunCode {
    code: String,
    environment: Option<Name>,
    task: Option<String>,
    #[serde(default)]
    inputs: Vec<InputRequest>,
    timeout: Option<Duration>,
    memory: Option<Size>,
    storage: Option<Size>,
}

impl ActionTools {
    pub fn new(
        service: &Arc<Service>,
        id: &HandlerId,
        action: &Handler,
        event: &Event,
        job: &Job,
        cancel: &CancellationToken,
    ) -> Arc<Self> {
        let origin = Instigation { depth: event.depth() + 1, secrets: job.secrets.clone().into() };
        let agent = action.agent.clone().or_else(|| event.text("agent_id")?.parse().ok());
        let actor = agent.map(|agent| Actor::on_behalf_of(id.workspace.clone(), agent, origin, cancel.clone()));
        let chat = event.text("session_id").and_then(|id| id.parse().ok());
        let inherited =
            RunRequest { chat, user_id: event.text("user_id").and_then(|id| id.parse().ok()), ..Default::default() };
        Arc::new(Self { service: service.clone(), actor, inherited, used: Mutex::default() })
    }

    pub fn take_notes(&self, mask: &Mask) -> Vec<Note> {
        let notes = std::mem::take(&mut self.used.lock().unwrap().notes).into_iter();
        notes
            .map(|note| Note { name: mask.text(&note.name).into_owned(), data: mask.value(note.data), ..note })
            .collect()
    }

    fn audit(&self, name: String, data: Value) -> Result<Value, Problem> {
        let mut used = self.used.lock().unwrap();
        used.note_bytes += (name.len() + data.to_string().len()) as u64 + BYTES_PER_NOTE;
        if used.note_bytes > MAX_NOTES.0 {
            return Err(Problem::new(
                Code::LimitExceeded,
                format!("a call's notes take at most {MAX_NOTES}"),
                "Note less.",
            ));
        }
        used.notes.push(Note { name, data, at: Time::now() });
        Ok(json!({"result": null}))
    }

    /// A function gives its value, and all else the run.
    async fn call(&self, name: &str, input: Map<String, Value>) -> Result<Value, Problem> {
        let nobody = || Problem::new(Code::Forbidden, "the action has no agent to act as", "Give it an `agent`.");
        let actor = self.actor.clone().ok_or_else(nobody)?;
        self.count_call()?;
        let (request, is_function) = self.request(&actor, name, input).await?;
        let (service, caller) = (self.service.clone(), Caller::silent(actor.lifetime().child_token()));
        // In a task of its own, since a run must be awaited to its end.
        let run = self.service.spawn(async move { service.run(actor, request, None, caller).await }).await;
        let run = run.map_err(|panic| Problem::caused_by(Code::ServiceUnavailable, &panic, ""))??;
        Ok(match run.summary.status {
            Status::Succeeded if is_function => json!({"result": run.value}),
            Status::Succeeded => json!({"result": run}),
            status => {
                let cause = run.reason.as_deref().or(run.stderr.lines().last()).unwrap_or_default();
                let (message, hint) =
                    (format!("`{name}` ended as {status}: {cause}"), run.hint.as_deref().unwrap_or_default());
                json!({"error": {"code": status, "message": message, "hint": hint}, "run": run})
            }
        })
    }

    fn count_call(&self) -> Result<(), Problem> {
        let mut used = self.used.lock().unwrap();
        used.tool_calls += 1;
        if used.tool_calls > MAX_TOOL_CALLS {
            let message = format!("an action makes at most {MAX_TOOL_CALLS} tool calls");
            return Err(Problem::new(Code::LimitExceeded, message, "Do more in each."));
        }
        Ok(())
    }

    async fn request(
        &self,
        actor: &Actor,
        name: &str,
        input: Map<String, Value>,
    ) -> Result<(RunRequest, bool), Problem> {
        let inherited = self.inherited.clone();
        if name == RUN_CODE {
            let hint =
                "It takes `code`, and may take `environment`, `task`, `inputs`, `timeout`, `memory` and `storage`.";
            let RunCode { code, environment, task, inputs, timeout, memory, storage } =
                serde_path_to_error::deserialize(Value::from(input))
                    .map_err(|error| Problem::invalid(error.to_string(), hint))?;
            return Ok((
                RunRequest { code: Some(code), environment, task, inputs, timeout, memory, storage, ..inherited },
                false,
            ));
        }
        let catalog = self.service.catalog(&actor.workspace).await?;
        let view = catalog.view(actor)?;
        // No identifier has a hyphen or a dot.
        let respelt = || view.snippets().find(|snippet| snippet.name.replace(['-', '.'], "_") == name);
        let snippet = view.snippet(&name.parse()?).or_else(|unassigned| respelt().ok_or(unassigned))?;
        Ok((
            RunRequest { snippet: Some(snippet.name.clone()), parameters: input, ..inherited },
            snippet.mode == Mode::Function,
        ))
    }
}

impl Tools for ActionTools {
    fn answer(self: Arc<Self>, request: Request) -> BoxFuture<'static, Result<Value, Problem>> {
        Box::pin(async move {
            match request {
                Request::Audit { name, data } => self.audit(name, data),
                Request::Tool { name, input } => self.call(&name, input).await,
            }
        })
    }
}
