//! From a request to a plan: checked against the caller's rights, with its code rendered and its inputs found.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::choice::{Choice, Chooser};
use super::inputs::{self, InputResolver};
use super::live::session::{LiveSession, RunningSessions};
use super::rates::RateLimiter;
use super::record_size::RecordQuota;
use super::sessions::{SessionHandle, Sessions};
use crate::auth::Actor;
use crate::context::Context;
use crate::definitions::{
    self, Catalog, Definitions, OwnResources, RenderedCode, ResolvedEnvironment, View, give_resources,
};
use crate::installs::Installs;
use crate::model::{
    Arguments, EventContext, HINT_SEPARATOR, LimitRequest, Limits, LiveTerms, MAX_CODE_BYTES, Mode, Name, Problem,
    ProcessOptions, Run, RunLanguage, RunRequest, SessionKey, SessionTerms, Snippet, Variables, check_any_variables,
    check_variables,
};
use crate::runner::{Job, Program, Source};
use crate::sandboxes::{Queue, Sandboxes, Ticket};
use crate::updates::Updates;
use crate::{python, text};

/// All that is needed to carry out one run. Its `run` becomes the record.
pub struct RunPlan {
    pub run: Run,
    pub job: Job,
    /// The definitions as they were when the run was planned. A later `apply` does not affect it.
    pub catalog: Arc<Catalog>,
    pub environment: Arc<ResolvedEnvironment>,
    /// Set if the run keeps state.
    pub session: Option<SessionHandle>,
    /// Set if its session is live.
    pub live: Option<LiveStep>,
    /// The stdout and stderr that hooks have let through in pieces, while the run went on.
    pub passed_output: [String; 2],
    /// A snippet's parameters, with their defaults.
    pub parameters: Map<String, Value>,
    /// The room for the record, which is held until the result is stored.
    pub record_quota: RecordQuota,
    asked_limits: LimitRequest,
}

pub enum LiveStep {
    Opening(LiveTerms),
    Process(Arc<LiveSession>, ProcessOptions),
}

impl RunPlan {
    pub fn is_shell(&self) -> bool {
        self.job.program == Program::Shell
    }

    pub fn process_options(&self) -> Option<&ProcessOptions> {
        match &self.live {
            Some(LiveStep::Process(_, options)) => Some(options),
            _ => None,
        }
    }
}

pub struct Planner {
    pub context: Arc<Context>,
    pub definitions: Arc<Definitions>,
    pub chooser: Chooser,
    pub installs: Arc<Installs>,
    pub sandboxes: Arc<Sandboxes>,
    pub sessions: Arc<Sessions>,
    pub running: Arc<RunningSessions>,
    pub inputs: InputResolver,
    pub rates: RateLimiter,
    pub queue: Arc<Queue>,
}

/// What a hook's `updatedInput` may change in a run of code.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rewrite {
    code: Option<String>,
    environment: Option<Name>,
    stdin: Option<String>,
    variables: Option<Variables>,
}

impl Planner {
    /// Also takes the run's place in the queue, early on, so that a full queue refuses it before any real work.
    pub async fn plan(
        &self,
        actor: &Actor,
        mut request: RunRequest,
        updates: &Updates,
    ) -> Result<(RunPlan, Ticket), Problem> {
        let catalog = self.definitions.catalogs.get(&actor.workspace).await?;
        let view = View::new(&catalog, actor)?;
        let snippet = match &request.snippet {
            Some(name) => Some(view.snippet(name)?),
            None => view.check_may_run_code().map(|()| None)?,
        };
        let session = session_of(actor, &request)?;
        let ticket = self.queue.join(&actor.workspace)?;
        let RenderedCode { code, parameters } = code_of(&mut request, snippet)?;

        let terms = match &session {
            Some(key) => self.sessions.terms(key).await?,
            None => None,
        };
        if let Some(terms) = &terms {
            terms.apply_to(&mut request)?;
        }
        // The session's environment may have been deleted, or its caps lowered, since the session began.
        let mention_terms = |problem: Problem| match &terms {
            Some(terms) => Problem { hint: format!("{} Until it is closed, {terms}.", problem.hint), ..problem },
            None => problem,
        };

        let Choice { environment: name, reason } =
            self.chooser.choose(actor, &request, snippet, &code, updates).await?;
        let environment = match snippet {
            // An agent may call a snippet without being assigned the snippet's environment.
            Some(_) => catalog.environment(&name)?.clone(),
            None => view.environment(&name).map_err(mention_terms)?.clone(),
        };
        let recorded_inputs = inputs::begin_records(&request.inputs);
        let inputs = self.inputs.resolve(actor, std::mem::take(&mut request.inputs)).await?;
        if session.is_none() && inputs.iter().any(|input| matches!(input.source, Source::Held(_))) {
            return Err(Problem::invalid("only a session has inputs to name by `sha256`", "Send their content."));
        }

        let program = match snippet.map(|snippet| snippet.mode) {
            None if request.language == RunLanguage::Bash => Program::Shell,
            None => Program::Cell,
            Some(Mode::Function) => Program::Function,
            Some(_) => Program::Script,
        };
        let mut job = Job { code, program, inputs, ..Job::default() };
        give_stdin_and_variables(&mut job, request.stdin.take(), Some(std::mem::take(&mut request.variables)))?;
        if let Some(options) = &request.process {
            job.extras.variables.extend(options.variables.clone());
            check_any_variables(&job.extras.variables)?;
        }
        job.extras.also_masked = actor.origin().secrets.clone();
        let own = match snippet {
            Some(Snippet { modules, secrets, .. }) => OwnResources { modules, secrets, may_lack_secrets: false },
            None => OwnResources { may_lack_secrets: request.may_lack_secrets, ..OwnResources::default() },
        };
        let asked_limits = request.limits();
        let limits = self.equip(&mut job, &catalog, &environment, own, asked_limits).await;
        let limits = limits.map_err(mention_terms)?;
        let live = self.live_step(&mut request, terms.as_ref(), &job)?;
        let record_quota = RecordQuota::reserve(catalog.allowance(&self.context.store), &job.code).await?;

        let [chat, message] = [request.chat, request.message].map(|id| id.unwrap_or_else(Name::generate));
        let mut run = Run::new(actor.workspace.clone(), chat, message, name, limits);
        run.language = request.language;
        run.inputs = inputs::complete_records(recorded_inputs, &job);
        run.input_count = job.inputs.len();
        run.environment_reason = reason;
        run.summary.agent = actor.agent.clone();
        run.summary.snippet = request.snippet;
        run.summary.user_id = request.user_id;
        let session = match session {
            Some(key) => {
                self.sessions.audit_if_anothers(actor, "run in session", &key).await?;
                Some(self.sessions.join(key, terms.as_ref(), &run, request.opens_live).await?)
            }
            None => None,
        };
        // Last, so that a run that is refused for another reason does not count.
        if let Some(agent) = view.agent {
            self.rates.count(&catalog, agent, &EventContext::of_run(&run.summary, actor.origin().depth)).await?;
        }
        let passed_output = Default::default();
        Ok((
            RunPlan {
                run,
                job,
                catalog,
                environment,
                session,
                live,
                passed_output,
                parameters,
                record_quota,
                asked_limits,
            },
            ticket,
        ))
    }

    fn live_step(
        &self,
        request: &mut RunRequest,
        terms: Option<&SessionTerms>,
        job: &Job,
    ) -> Result<Option<LiveStep>, Problem> {
        if let Some(live) = &request.opens_live {
            return Ok(Some(LiveStep::Opening(live.clone())));
        }
        let options = request.process.take();
        let Some(terms) = terms.filter(|terms| terms.live.is_some()) else {
            let hint = "Open one first. `process` needs its chat, and `keep_state`.";
            return options.map_or(Ok(None), |_| Err(Problem::invalid("there is no live session in that chat", hint)));
        };
        let options = options.unwrap_or_default();
        if !job.inputs.is_empty() {
            return Err(Problem::invalid(
                "a run in a live session takes no inputs",
                "Write the files to its disk first.",
            ));
        }
        if job.program == Program::Cell && (options.terminal.is_some() || options.keeps_stdin_open) {
            return Err(Problem::invalid("a Python cell has neither a terminal nor an open stdin", "Use bash."));
        }
        let session = self.running.find(&terms.info.key)?;
        session.check_secrets(&job.secrets)?;
        Ok(Some(LiveStep::Process(session, options)))
    }

    /// Applies a hook's `updatedInput`, under the same checks as the caller's own request.
    pub async fn rewrite(
        &self,
        actor: &Actor,
        plan: &mut RunPlan,
        mut input: Map<String, Value>,
    ) -> Result<(), Problem> {
        let catalog = plan.catalog.clone();
        let view = View::new(&catalog, actor)?;
        if let Some(name) = &plan.run.summary.snippet {
            let mut request = RunRequest { parameters: input, ..RunRequest::default() };
            let rendered = code_of(&mut request, Some(view.snippet(name)?))?;
            plan.job.code = rendered.code;
            plan.parameters = rendered.parameters;
            return Ok(());
        }
        // The event has these, so a hook may well pass them back. They cannot be changed.
        input.retain(|name, _| !["inputs", "language", "folder"].contains(&&**name));
        if input.get("variables") == Some(&plan.job.mask.value(serde_json::json!(plan.job.extras.variables))) {
            input.remove("variables");
        }
        let hint = "For run_code it has `code`, `environment`, `stdin` and `variables`.";
        let Rewrite { code, environment, stdin, variables } = serde_path_to_error::deserialize(Value::from(input))
            .map_err(|error| Problem::invalid(error.to_string().replace(HINT_SEPARATOR, ". "), hint))?;
        if code.is_some() {
            plan.job.code =
                code_of(&mut RunRequest { code, language: plan.run.language, ..RunRequest::default() }, None)?.code;
        }
        give_stdin_and_variables(&mut plan.job, stdin, variables)?;
        let Some(name) = environment.filter(|name| *name != plan.run.summary.environment) else { return Ok(()) };
        if plan.session.is_some() {
            return Err(Problem::invalid("a run that keeps state cannot be moved to another environment", hint));
        }
        let environment = view.environment(&name)?;
        plan.run.limits =
            self.equip(&mut plan.job, &catalog, environment, OwnResources::default(), plan.asked_limits).await?;
        plan.environment = environment.clone();
        plan.run.summary.environment = name;
        plan.run.environment_reason = Some("A hook chose it.".to_owned());
        Ok(())
    }

    /// Gives the job its modules, secrets and package index, and returns its caps.
    async fn equip(
        &self,
        job: &mut Job,
        catalog: &Catalog,
        environment: &Arc<ResolvedEnvironment>,
        own: OwnResources<'_>,
        asked: LimitRequest,
    ) -> Result<Limits, Problem> {
        let limits = environment.limits(self.context.config.ceiling()).grant(asked)?;
        inputs::check_total(&job.inputs, limits.storage)?;
        give_resources(job, catalog, &self.definitions.secrets, &environment.definition, own).await?;
        job.install = environment.definition.install.clone();
        job.extras.endpoint = self.installs.index_for(&catalog.workspace, environment, limits.storage);
        let fitted = self.sandboxes.backend().await?.fit(limits)?;
        // What a run asks for by name stays as it is, since a session's later runs must match it.
        Ok(if asked.memory.is_some() { Limits { memory: limits.memory, ..fitted } } else { fitted })
    }
}

fn code_of(request: &mut RunRequest, snippet: Option<&Snippet>) -> Result<RenderedCode, Problem> {
    let arguments = Arguments {
        parameters: std::mem::take(&mut request.parameters),
        parameter_texts: std::mem::take(&mut request.parameter_texts),
    };
    match (request.code.take(), snippet) {
        (Some(code), None) if code.len() > MAX_CODE_BYTES => Err(text::too_long("the code")),
        (Some(code), None) if arguments.parameters.is_empty() && arguments.parameter_texts.is_empty() => {
            let code = match request.language {
                RunLanguage::Python => python::without_margin(python::without_fence(code)),
                RunLanguage::Bash => python::as_shell_script(code),
            };
            Ok(RenderedCode { code, parameters: Map::new() })
        }
        (Some(_), None) => Err(Problem::invalid("only a snippet takes parameters", "Name one, or leave them out.")),
        (None, Some(_)) if !request.language.is_python() => {
            Err(Problem::invalid("a snippet is always Python", "Leave out the language."))
        }
        (None, Some(snippet)) if snippet.mode != Mode::Guide => definitions::render(snippet, arguments),
        (None, Some(Snippet { name, environment, .. })) => Err(Problem::invalid(
            format!("`{name}` is a guide, which is read and never run"),
            format!("Adapt what `hotbed snippet show {name}` shows, and run that in `{environment}`."),
        )),
        _ => Err(Problem::invalid("a run takes either code or a snippet", "Give exactly one.")),
    }
}

/// What is None stays as the job has it.
fn give_stdin_and_variables(job: &mut Job, stdin: Option<String>, variables: Option<Variables>) -> Result<(), Problem> {
    if let Some(variables) = variables {
        check_variables(&variables)?;
        job.extras.variables = variables.into_iter().map(|(name, value)| (name.to_string(), value)).collect();
    }
    if stdin.as_ref().is_some_and(|text| text.len() > MAX_CODE_BYTES) {
        return Err(text::too_long("stdin"));
    }
    job.extras.stdin = stdin.or(job.extras.stdin.take());
    // With a variable such as PYTHONPATH, a caller could run code of its own beside the snippet's secrets.
    if !job.program.is_callers() && (job.extras.stdin.is_some() || !job.extras.variables.is_empty()) {
        return Err(Problem::invalid("a snippet takes neither stdin nor variables", "Pass parameters or inputs."));
    }
    Ok(())
}

pub fn session_of(actor: &Actor, request: &RunRequest) -> Result<Option<SessionKey>, Problem> {
    match (request.keep_state, &request.chat, &request.snippet) {
        (false, ..) => Ok(None),
        // The session's other code could change what the snippet does, and read its secrets.
        (true, _, Some(_)) => Err(Problem::invalid(
            "a snippet always runs afresh, so it cannot keep state",
            "Run it without that, and give its outputs to a later run as inputs.",
        )),
        (true, None, _) => {
            Err(Problem::invalid("state is kept within a chat, and none is named", "Give the same chat to each run."))
        }
        (true, Some(chat), _) => {
            let agent = request.process.as_ref().and_then(|options| options.agent.clone());
            actor.session_of(agent, chat.clone()).map(Some)
        }
    }
}
