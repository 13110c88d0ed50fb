//! Opens, finds, pauses and closes live sessions. Each call is for the replica that has the session, if any has.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::{StreamExt, stream};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;

use super::access::{LiveAccess, denied};
use super::session::{LiveSession, RunningSessions, not_running};
use crate::auth::Actor;
use crate::cluster::{RemoteReplica, SessionOwner};
use crate::context::{Context, Keyed};
use crate::definitions::{Definitions, OwnResources, View, give_resources};
use crate::model::{
    Code, Duration, EventContext, ForkRequest, Identity, Limits, LiveRequest, LiveState, LiveTerms, MAX_LIFETIME, Name,
    Problem, ProcessOptions, RunRequest, SessionKey, SessionTerms, Status, Time, UsageSample, WhenTimeIsUp,
};
use crate::runner::{Caller, Job};
use crate::runs::flow::RunFlow;
use crate::runs::sessions::{Forks, SessionHandle, Sessions};

const USUAL_LIFETIME: Duration = Duration::seconds(300);
const MAX_LABEL_BYTES: usize = 32 << 10;
const CLOSED: &str = "The session was closed.";
const TIME_IS_UP: &str = "The live session reached the end of its lifetime.";
const SERVICE_STOPPED: &str = "The service was stopped.";

pub struct LiveSessions {
    pub(in crate::runs) context: Arc<Context>,
    pub(in crate::runs) definitions: Arc<Definitions>,
    pub(in crate::runs) flow: Arc<RunFlow>,
    pub(in crate::runs) sessions: Arc<Sessions>,
    pub(in crate::runs) forks: Arc<Forks>,
    pub(in crate::runs) running: Arc<RunningSessions>,
    /// Held while a session is opened, paused or closed.
    pub(in crate::runs) changes: Keyed<SessionKey, Mutex<()>>,
}

impl LiveSessions {
    /// The replica to which calls about this session must go, if it is not this one.
    pub async fn other_owner(&self, actor: &Actor, key: &SessionKey) -> Result<Option<RemoteReplica>, Problem> {
        if self.running.get(key).is_some() {
            return Ok(None);
        }
        self.sessions.leases.other_owner(actor, key).await
    }

    pub async fn find(&self, key: &SessionKey) -> Result<SessionTerms, Problem> {
        let terms = self.sessions.terms(key).await?.ok_or_else(|| key.not_found())?;
        let is_running = self.running.0.lock().unwrap().contains_key(key);
        let is_saved = !is_running && self.context.store.start_of_saved_session(key).await?.is_some();
        as_it_stands(terms, is_running, is_saved).ok_or_else(|| key.not_found())
    }

    /// Empty unless it is running.
    pub fn usage(&self, key: &SessionKey) -> Vec<UsageSample> {
        self.running.get(key).map(|session| session.usage()).unwrap_or_default()
    }

    /// The caller's own, with its snapshots, on all replicas.
    pub async fn list(&self, actor: &Actor) -> Result<Vec<SessionTerms>, Problem> {
        let stored = self.context.store.live_sessions(&actor.workspace, &actor.agent).await?;
        let running: HashSet<_> = self.all_running().await?.into_iter().map(|terms| terms.info.key).collect();
        let stands = |(terms, is_saved): (SessionTerms, bool)| {
            let is_running = running.contains(&terms.info.key);
            as_it_stands(terms, is_running, is_saved)
        };
        Ok(stored.into_iter().filter_map(stands).collect())
    }

    /// Those of every workspace, on all replicas.
    pub async fn all_running(&self) -> Result<Vec<SessionTerms>, Problem> {
        let mut all = self.context.store.live_sessions_elsewhere().await?;
        all.retain(|terms| terms.live.as_ref().is_some_and(|live| live.state == LiveState::Running));
        all.extend(self.running.all().iter().filter_map(|session| self.sessions.table.terms(&session.key)));
        Ok(all)
    }

    /// Await this to its end. It opens a new session, resumes a paused one, or lengthens the life of a running one.
    pub async fn open(&self, actor: &Actor, chat: Name, request: LiveRequest) -> Result<SessionTerms, Problem> {
        let key = actor.session_in(chat);
        let catalog = self.definitions.catalogs.get(&actor.workspace).await?;
        let view = View::new(&catalog, actor)?;
        view.check_may_run_code()?;
        let ends_at = end_after(request.lifetime.unwrap_or(USUAL_LIFETIME))?;
        let _lock = self.lock(&key).await;
        let SessionOwner::ThisReplica(_lease) = self.sessions.leases.find_or_claim(actor, &key).await? else {
            return Err(Problem::new(Code::Conflict, "another replica has just taken the session", "Ask again."));
        };
        let holder = Identity::clone(actor);
        if self.running.get(&key).is_some() {
            let lengthen = |live: &mut LiveTerms| {
                live.ends_at = live.ends_at.max(ends_at);
                live.holder = holder;
            };
            return self.change_terms(&self.handle(&key).await?, lengthen).await;
        }

        let earlier = self.resumable_terms(&key).await?;
        let environment = earlier.as_ref().map(|terms| &terms.info.environment).or(request.environment.as_ref());
        let environment = view.environment(environment.unwrap_or(&Name::default()))?;
        let cpus = environment.limits(self.context.config.ceiling()).usual.cpus;
        let earlier = earlier.and_then(|terms| terms.live);
        let is_resumed = earlier.is_some();
        let live = opening_terms(&request, earlier, holder, ends_at, cpus)?;
        let opening = RunRequest {
            code: Some(String::new()),
            environment: Some(request.environment.unwrap_or_else(|| environment.definition.name.clone())),
            chat: Some(key.chat.clone()),
            memory: request.memory,
            storage: request.storage,
            keep_state: true,
            process: Some(ProcessOptions { variables: request.variables, ..ProcessOptions::default() }),
            opens_live: Some(live),
            ..RunRequest::default()
        };
        let caller = Caller::silent(actor.lifetime().child_token());
        let run = Box::pin(self.flow.run(actor.clone(), opening, None, caller)).await?;
        let reason = run.reason.unwrap_or(run.stderr);
        if run.summary.status == Status::Denied {
            return Err(denied(format!("a hook has denied the session: {reason}")));
        }
        if self.running.get(&key).is_none() {
            let hint = run.hint.unwrap_or_else(|| "Try again.".to_owned());
            return Err(Problem::new(Code::SandboxFailed, format!("the session did not start: {reason}"), hint));
        }
        if is_resumed && run.state_restored.is_none() {
            self.end(&key, CLOSED).await?;
            let why = run.state_lost.unwrap_or_default();
            return Err(Problem::new(Code::NotFound, format!("the paused session is lost. {why}"), "Open a new one."));
        }
        // The lifetime counts from now, since the image may have had to be built.
        let handle = self.handle(&key).await?;
        let ends_at = end_after(request.lifetime.unwrap_or(USUAL_LIFETIME))?;
        handle.change_live_terms(|live| live.iter_mut().for_each(|live| live.ends_at = ends_at));
        Ok(handle.terms())
    }

    /// None if there is nothing to resume, and the chat is free for a new session.
    async fn resumable_terms(&self, key: &SessionKey) -> Result<Option<SessionTerms>, Problem> {
        let in_use = |what| Problem::new(Code::Conflict, format!("the chat `{}` has {what}", key.chat), "Use another.");
        match (self.sessions.terms(key).await?, self.find(key).await) {
            (None, _) => Ok(None),
            (Some(SessionTerms { live: None, .. }), _) => Err(in_use("a session that is not live")),
            (_, Err(Problem { code: Code::NotFound, .. })) => self.end(key, TIME_IS_UP).await.map(|()| None),
            (_, Ok(terms)) if terms.live_state() == Some(LiveState::Snapshot) => Err(in_use("a snapshot")),
            (_, found) => found.map(Some),
        }
    }

    /// Await this to its end. It resumes a session that is suspended, or that resumes on use.
    pub async fn enter(&self, actor: &Actor, key: &SessionKey) -> Result<LiveAccess, Problem> {
        if self.running.get(key).is_none() {
            let live = self.find(key).await?.live.ok_or_else(|| key.not_found())?;
            let lifetime = match live.state {
                LiveState::Suspended => (live.ends_at.0.duration_since(Time::now().0).try_into().ok()).map(Duration),
                LiveState::Paused if live.resumes_on_use => None,
                _ => return Err(not_running(key)),
            };
            if key.agent == actor.agent {
                self.open(actor, key.chat.clone(), LiveRequest { lifetime, ..LiveRequest::default() }).await?;
            }
        }
        let session = self.running.find(key)?;
        let terms = self.sessions.table.terms(key).ok_or_else(|| not_running(key))?;
        let catalog = self.definitions.catalogs.get(&actor.workspace).await?;
        let environment = View::new(&catalog, actor)?.environment(&terms.info.environment)?.clone();
        let mut job = Job::default();
        let secrets = &self.definitions.secrets;
        give_resources(&mut job, &catalog, secrets, &environment.definition, OwnResources::default()).await?;
        let usual = environment.limits(self.context.config.ceiling()).usual;
        session.check_secrets(&job.secrets)?;
        Ok(LiveAccess {
            about: EventContext {
                session: Some(key.chat.clone()),
                agent: actor.agent.clone(),
                ..EventContext::default()
            },
            actor: actor.clone(),
            session,
            limits: Limits { memory: terms.memory, storage: terms.storage, ..usual },
            environment: terms.info.environment,
            job,
            catalog,
            dispatcher: self.sessions.dispatcher.clone(),
            no_updates: Default::default(),
        })
    }

    /// It ends so long from now, which may be sooner than before.
    pub async fn set_lifetime(&self, actor: &Actor, chat: Name, lifetime: Duration) -> Result<SessionTerms, Problem> {
        let ends_at = end_after(lifetime)?;
        let key = self.enter(actor, &actor.session_in(chat)).await?.session.key.clone();
        self.change_terms(&self.handle(&key).await?, |live| live.ends_at = ends_at).await
    }

    /// Await this to its end. The session's processes are ended even if it cannot be saved, and it then runs on.
    pub async fn pause(&self, actor: &Actor, chat: Name, keeps_variables: bool) -> Result<SessionTerms, Problem> {
        let key = actor.session_in(chat);
        let _lock = self.lock(&key).await;
        match (self.running.get(&key), self.find(&key).await?.live_state()) {
            (Some(session), _) => self.save_and_stop(&session, LiveState::Paused, keeps_variables).await?,
            (_, Some(LiveState::Suspended)) => {
                self.change_terms(&self.handle(&key).await?, |live| live.state = LiveState::Paused).await?;
            }
            _ => return Err(Problem::new(Code::Conflict, "the session is paused already", "Open it to resume it.")),
        }
        self.find(&key).await
    }

    /// Await this to its end. An earlier snapshot in that chat is replaced.
    pub async fn snapshot(&self, actor: &Actor, chat: Name, new_chat: Name) -> Result<SessionTerms, Problem> {
        let key = actor.session_in(new_chat.clone());
        self.find(&actor.session_in(chat.clone())).await?;
        let _lock = self.lock(&key).await;
        if self.find(&key).await.is_ok_and(|terms| terms.live_state() == Some(LiveState::Snapshot)) {
            self.end(&key, CLOSED).await?;
        }
        self.forks.fork(actor, chat, None, ForkRequest { chat: new_chat }).await?;
        self.change_terms(&self.handle(&key).await?, |live| live.state = LiveState::Snapshot).await
    }

    /// Await this to its end. It forks a session or a snapshot, and opens the copy.
    pub async fn open_copy(&self, actor: &Actor, chat: Name, request: LiveRequest) -> Result<SessionTerms, Problem> {
        self.find(&actor.session_in(chat.clone())).await?;
        let copy = self.forks.fork(actor, chat, None, ForkRequest { chat: Name::generate() }).await?.key;
        let opened = self.open(actor, copy.chat.clone(), request).await;
        if opened.is_err() {
            self.end(&copy, CLOSED).await?;
        }
        opened
    }

    /// Await this to its end.
    pub async fn close(&self, actor: &Actor, chat: Name) -> Result<(), Problem> {
        let key = actor.session_in(chat);
        let _lock = self.lock(&key).await;
        self.find(&key).await?;
        self.end(&key, CLOSED).await?;
        self.sessions.call_end_hooks(&key.workspace).await;
        Ok(())
    }

    /// Call this about once a second. A replica that drains also suspends the sessions that have nothing under way.
    pub fn end_due(self: &Arc<Self>) {
        for session in self.running.all().into_iter().filter(|session| session.is_running()) {
            let is_in_the_way = self.context.draining.is_cancelled() && !session.has_requests();
            if self.overdue_terms(&session.key).is_some() || is_in_the_way {
                let sessions = self.clone();
                self.context.spawn(async move { sessions.end_or_suspend(&session).await });
            }
        }
    }

    /// For a service that stops, once its runs have ended.
    pub async fn suspend_all(&self) {
        let at_once = 4 * self.context.config.cores();
        stream::iter(self.running.all())
            .for_each_concurrent(at_once, async |session| self.end_or_suspend(&session).await)
            .await;
    }

    fn overdue_terms(&self, key: &SessionKey) -> Option<LiveTerms> {
        self.sessions.table.terms(key)?.live.filter(|live| live.ends_at <= Time::now())
    }

    async fn end_or_suspend(&self, session: &LiveSession) {
        let _lock = self.lock(&session.key).await;
        let ended = match self.overdue_terms(&session.key).map(|live| live.when_time_is_up) {
            _ if !session.is_running() => return,
            Some(WhenTimeIsUp::Close) => self.end(&session.key, TIME_IS_UP).await,
            Some(pause) => self.save_and_stop(session, LiveState::Paused, pause == WhenTimeIsUp::Pause).await,
            None if self.context.draining.is_cancelled() => {
                self.save_and_stop(session, LiveState::Suspended, true).await
            }
            None => return,
        };
        if let Err(problem) = ended {
            tracing::warn!(%problem, chat = &*session.key.chat, "a live session has ended without a new save");
            if let Ok(handle) = self.handle(&session.key).await {
                self.sessions.saver.release(&handle, &mut *handle.lock_process().await);
            }
        }
    }

    async fn save_and_stop(
        &self,
        session: &LiveSession,
        state: LiveState,
        keeps_variables: bool,
    ) -> Result<(), Problem> {
        let handle = self.handle(&session.key).await?;
        session.is_ending.store(true, Ordering::Relaxed);
        self.sessions.active.cancel_in_sessions(|key| *key == session.key);
        if !keeps_variables {
            session.restart_context(&session.default_context());
        }
        let mut process = handle.lock_process().await;
        let set_state = |state| handle.change_live_terms(|live| live.iter_mut().for_each(|live| live.state = state));
        // The save stores the terms too.
        set_state(state);
        let saved = self.sessions.saver.save_last(&handle, &mut process, &CancellationToken::new()).await;
        if let Err(failure) = saved {
            set_state(LiveState::Running);
            session.is_ending.store(false, Ordering::Relaxed);
            return Err(failure.into_problem("saved"));
        }
        self.sessions.saver.release(&handle, &mut process);
        drop(process);
        session.has_ended.cancelled().await;
        Ok(())
    }

    async fn end(&self, key: &SessionKey, why: &str) -> Result<(), Problem> {
        let session = self.running.get(key);
        if let Some(session) = &session {
            session.is_ending.store(true, Ordering::Relaxed);
        }
        self.sessions.cancel_runs_and_end(self.handle(key).await?, why).await?;
        if let Some(session) = session {
            session.has_ended.cancelled().await;
        }
        Ok(())
    }

    async fn change_terms(
        &self,
        handle: &SessionHandle,
        change: impl FnOnce(&mut LiveTerms),
    ) -> Result<SessionTerms, Problem> {
        handle.change_live_terms(|live| {
            if let Some(live) = live {
                change(live);
                live.ends_at = live.ends_at.min(Time(live.started_at.0 + MAX_LIFETIME.0));
            }
        });
        self.sessions.saver.record_ending(handle, SERVICE_STOPPED).await?;
        Ok(handle.terms())
    }

    async fn handle(&self, key: &SessionKey) -> Result<SessionHandle, Problem> {
        self.sessions.open_unless_elsewhere(key).await?.ok_or_else(|| key.not_found())
    }

    async fn lock(&self, key: &SessionKey) -> OwnedMutexGuard<()> {
        self.changes.get_or_insert_with(key, Mutex::default).lock_owned().await
    }
}

/// Corrects the stored state for what has happened since. None if the session is not live, or is gone.
fn as_it_stands(mut terms: SessionTerms, is_running: bool, is_saved: bool) -> Option<SessionTerms> {
    let live = terms.live.as_mut()?;
    let is_overdue = live.ends_at <= Time::now();
    live.state = match live.state {
        _ if is_running => LiveState::Running,
        _ if !is_saved => return None,
        LiveState::Suspended if is_overdue && live.when_time_is_up == WhenTimeIsUp::Close => return None,
        LiveState::Suspended if is_overdue => LiveState::Paused,
        // Its sandbox or its service has died. Only an express call may take it back to its older save.
        LiveState::Running => {
            live.resumes_on_use = false;
            LiveState::Paused
        }
        other => other,
    };
    Some(terms)
}

fn opening_terms(
    request: &LiveRequest,
    earlier: Option<LiveTerms>,
    holder: Identity,
    ends_at: Time,
    cpus: u32,
) -> Result<LiveTerms, Problem> {
    let earlier = earlier.as_ref();
    let labels = request.labels.clone().or_else(|| Some(earlier?.labels.clone())).unwrap_or_default();
    if labels.iter().map(|(name, text)| name.len() + text.len()).sum::<usize>() > MAX_LABEL_BYTES {
        return Err(Problem::invalid("the session's labels are larger than 32 KB", "Keep the rest in a file."));
    }
    Ok(LiveTerms {
        state: LiveState::Running,
        started_at: Time::now(),
        ends_at,
        when_time_is_up: request.when_time_is_up.or(earlier.map(|live| live.when_time_is_up)).unwrap_or_default(),
        resumes_on_use: request.resumes_on_use.or(earlier.map(|live| live.resumes_on_use)).unwrap_or(false),
        has_network: request.has_network.or(earlier.map(|live| live.has_network)).unwrap_or(true),
        cpus,
        labels,
        holder,
        origin: earlier.and_then(|live| live.origin.clone()),
    })
}

fn end_after(lifetime: Duration) -> Result<Time, Problem> {
    if lifetime > MAX_LIFETIME {
        let message = format!("a live session runs for at most {MAX_LIFETIME} at a time");
        return Err(Problem::new(
            Code::LimitExceeded,
            message,
            "Ask for less, and have it paused when its time is up.",
        ));
    }
    Ok(Time(Time::now().0 + lifetime.0))
}
