//! An action's `ctx`: its notes, and the runs that it starts with its agent's rights.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use crate::auth::{ActionOrigin, Actor};
use crate::context::Pending;
use crate::definitions::{Catalogs, View};
use crate::hooks::LoadedHandler;
use crate::model::{
    Code, Duration, Event, InputRequest, Mode, Name, Note, Problem, RUN_CODE, Run, RunRequest, Size, Status, Time,
};
use crate::runner::{Job, Mask, Request, Tools};

const MAX_TOOL_CALLS: usize = 100;
const MAX_NOTES: Size = Size::megabytes(1);
const BYTES_PER_NOTE: u64 = 64;

/// Runs raise events, and the actions of events start runs. This trait breaks that circle: `runs` implements it, and
/// `events` knows nothing else of runs.
pub trait RunStarter: Send + Sync {
    /// The run goes on to its end even if the result is dropped. The actor's lifetime cancels it.
    fn start(self: Arc<Self>, actor: Actor, request: RunRequest) -> Pending<'static, Run>;
}

/// Empty only while the service is being wired, since `runs` is made after `events`.
pub type RunStarterSlot = OnceLock<Weak<dyn RunStarter>>;

pub struct ActionTools {
    runs: RunStarterSlot,
    catalogs: Arc<Catalogs>,
    /// None if neither the action nor its event names an agent.
    actor: Option<Actor>,
    /// The chat and the user of the event, which the action's runs get too.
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
        runs: &RunStarterSlot,
        catalogs: &Arc<Catalogs>,
        action: &LoadedHandler,
        event: &Event,
        job: &Job,
        cancel: &CancellationToken,
    ) -> Arc<Self> {
        let origin = ActionOrigin { depth: event.depth() + 1, secrets: job.secrets.clone().into() };
        let agent = action.definition.agent.clone().or_else(|| event.text("agent_id")?.parse().ok());
        let actor = agent.map(|agent| Actor::for_action(action.id.workspace.clone(), agent, origin, cancel.clone()));
        let chat = event.text("session_id").and_then(|id| id.parse().ok());
        let inherited =
            RunRequest { chat, user_id: event.text("user_id").and_then(|id| id.parse().ok()), ..Default::default() };
        Arc::new(Self { runs: runs.clone(), catalogs: catalogs.clone(), actor, inherited, used: Mutex::default() })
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

    /// The result is the value of a function snippet, or else the whole run.
    async fn call(&self, name: &str, input: Map<String, Value>) -> Result<Value, Problem> {
        let nobody = || Problem::new(Code::Forbidden, "the action has no agent to act as", "Give it an `agent`.");
        let actor = self.actor.clone().ok_or_else(nobody)?;
        self.count_call()?;
        let (request, is_function) = self.request(&actor, name, input).await?;
        let runs = self.runs.get().and_then(Weak::upgrade).ok_or_else(Problem::cut_off_while_waiting)?;
        let run = runs.start(actor, request).await?;
        Ok(match run.summary.status {
            Status::Succeeded if is_function => json!({"result": run.value}),
            Status::Succeeded => json!({"result": run}),
            status => {
                let cause = run.reason.as_deref().or(run.stderr.lines().last()).unwrap_or_default();
                let message = format!("`{name}` ended as {status}: {cause}");
                let hint = run.hint.as_deref().unwrap_or_default();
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

    /// Also says whether the tool is a function snippet.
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
        let catalog = self.catalogs.get(&actor.workspace).await?;
        let view = View::new(&catalog, actor)?;
        // An identifier cannot have a hyphen or a dot, so `top_customers` also names the snippet `top-customers`.
        let respelt = || view.snippets().find(|snippet| snippet.name.replace(['-', '.'], "_") == name);
        let snippet = view.snippet(&name.parse()?).or_else(|unassigned| respelt().ok_or(unassigned))?;
        Ok((
            RunRequest { snippet: Some(snippet.name.clone()), parameters: input, ..inherited },
            snippet.mode == Mode::Function,
        ))
    }
}

impl Tools for ActionTools {
    fn answer(self: Arc<Self>, request: Request) -> Pending<'static, Value> {
        Box::pin(async move {
            match request {
                Request::Audit { name, data } => self.audit(name, data),
                Request::Tool { name, input } => self.call(&name, input).await,
            }
        })
    }
}
