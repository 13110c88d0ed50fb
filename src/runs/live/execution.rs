//! Runs an admitted command or cell in its live session.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::output::{Filter, Output};
use super::session::{LiveSession, Pids, RunningProcess};
use crate::context::Context;
use crate::guest::protocol::{Breach, Ended, KILLED};
use crate::model::{EventContext, LiveProcess, Problem, ProcessOptions, Status};
use crate::runner::Placement;
use crate::runner::live::{self, Connection, Ending, Incoming, Receiver, Report, has_gone};
use crate::runs::plan::{LiveStep, RunPlan};
use crate::runs::run_hooks::{RunHooks, call_fields};
use crate::updates::{Update, Updates};

/// How long an attendant has to report the end of a run that must stop.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// How often the hooks that read output get a piece of it.
const PIECE_EVERY: Duration = Duration::from_millis(400);
/// With this many pieces of output unread by its caller, a process has to wait.
const MAX_UNREAD_PIECES: usize = 16;

pub struct LiveExecutor {
    pub context: Arc<Context>,
    pub hooks: Arc<RunHooks>,
}

impl LiveExecutor {
    /// Leaves the result in `plan.run`, unless the run is cancelled before it begins.
    pub async fn execute(
        &self,
        plan: &mut RunPlan,
        filtered_as: Option<&EventContext>,
        cancel: &CancellationToken,
        updates: &Updates,
        on_begin: impl FnOnce(),
    ) -> Result<(), Problem> {
        let Some(LiveStep::Process(session, options)) = &plan.live else { return Ok(()) };
        let (run, job, is_shell) = (&plan.run.summary.id, &plan.job, plan.is_shell());
        let placement = Placement::of(&plan.run);
        let context = session.context(&options.context.clone().unwrap_or_default())?;
        let turn = async { if is_shell { None } else { Some(context.turn.lock().await) } };
        let Some(_turn) = cancel.run_until_cancelled(turn).await else { return Ok(()) };

        let contexts_folder = context.info.folder.clone().filter(|_| is_shell || context.cells_begun() == 0);
        let options = ProcessOptions { folder: options.folder.clone().or(contexts_folder), ..options.clone() };
        let request = live::request_for(run, job, &placement, &options, &session.variables);
        let start = async {
            if is_shell {
                return session.start_command(&request).await;
            }
            let mut connection = session.dial_for_cell(&context, placement.limits.timeout)?;
            let answer = connection.ask(&request).await?;
            Ok((connection, answer))
        };
        let (connection, answer) = start.await.map_err(|problem| job.mask.problem(problem))?;
        let Report::Started { pid, attendant } = answer else { return Err(has_gone()) };
        let began = Instant::now();
        on_begin();
        *session.last_run.lock().unwrap() = run.clone();

        let Connection { sender, mut receiver } = connection;
        let process = Arc::new(RunningProcess {
            takes_input: (options.keeps_stdin_open || options.terminal.is_some()).into(),
            info: LiveProcess {
                pid,
                run: run.clone(),
                code: job.mask.text(&job.code).into_owned(),
                options: options.clone(),
            },
            pids: Pids { pid, attendant },
            input: sender.into(),
            unfinished_line: Default::default(),
            has_ended: CancellationToken::new(),
        });
        if is_shell {
            session.processes.lock().unwrap().insert(pid, process.clone());
        } else {
            context.cells_begun.fetch_add(1, Ordering::Relaxed);
        }
        updates.send(Update::Started(pid));

        let filter = filtered_as.map(|about| Filter {
            guards: self.hooks.guards(&plan.catalog, about, updates),
            is_shell,
            may_prompt: process.takes_input.load(Ordering::Relaxed),
            fields: call_fields(plan),
        });
        let mut output = Output::new(&job.mask, updates, filter);
        let deadline = began + placement.limits.timeout.0 + STOP_GRACE;
        let mut ending = follow(session, process.pids, &mut receiver, &mut output, cancel, deadline).await;
        session.processes.lock().unwrap().remove(&pid);
        process.has_ended.cancel();
        let was_killed = ending.stopped_as.is_none() && ending.ended.as_ref().is_none_or(Ended::was_killed);
        if was_killed && session.has_met_memory_cap().await {
            ending.ended.get_or_insert(Ended { exit_code: Some(KILLED), ..Ended::default() }).breach =
                Some(Breach::Memory);
        }
        let is_kept = ending.ended.as_ref().is_some_and(|ended| is_shell || ended.is_kept);
        if !is_kept && !is_shell {
            session.restart_context(&context);
        }

        let denial = output.denial.clone();
        let (mut outcome, passed_output) = output.finish().await;
        outcome.duration_ms = began.elapsed().as_millis() as u64;
        let mut pack = self.context.store.write_pack(run);
        pack.allowance = Some(plan.record_quota.allowance.clone());
        // The pictures of a withheld run are not stored.
        let ending = if denial.is_some() { Ending::default() } else { ending };
        live::conclude(&mut outcome, ending, job, &placement, &session.scratch, pack).await?;
        if !is_kept && !is_shell {
            outcome.note_lost_interpreter();
        }
        if let Some(decision) = denial {
            outcome = outcome.withheld(decision.stop_reason.unwrap_or_default());
            plan.run.hooks.extend(decision.by_hook);
        }
        session.stand_by(request).await;
        outcome.write_into(&mut plan.run);
        plan.run.state_kept = is_kept;
        plan.run.summary.was_warm = Some(true);
        plan.passed_output = passed_output;
        Ok(())
    }
}

async fn follow(
    session: &Arc<LiveSession>,
    pids: Pids,
    receiver: &mut Receiver,
    output: &mut Output<'_>,
    cancel: &CancellationToken,
    deadline: Instant,
) -> Ending {
    let unread = Arc::new(Semaphore::new(MAX_UNREAD_PIECES));
    let mut alarm = std::pin::pin!(tokio::time::sleep_until(deadline));
    let mut next_piece = Instant::now() + PIECE_EVERY;
    let mut stopped_as = None;
    loop {
        let is_stopping = stopped_as.is_some();
        let is_withheld = output.denial.is_some();
        // A caller that has stalled must not keep a run from ending.
        let next = async {
            let receipt = if is_stopping { None } else { unread.clone().acquire_owned().await.ok() };
            (receiver.next().await, receipt)
        };
        tokio::select! {
            biased;
            () = &mut alarm => return Ending { ended: None, stopped_as: stopped_as.or(Some(Status::TimedOut)) },
            () = async { if !is_withheld { cancel.cancelled().await } }, if !is_stopping => {
                stopped_as = Some(Status::Cancelled);
                alarm.as_mut().reset(Instant::now() + STOP_GRACE);
                let session = session.clone();
                tokio::spawn(async move { session.signal(pids, None).await });
            }
            () = tokio::time::sleep_until(next_piece), if output.is_holding() => {
                output.pass_on_held().await;
                next_piece = Instant::now() + PIECE_EVERY;
            }
            (incoming, receipt) = next => match incoming {
                Ok(Incoming::Data(channel, data)) => output.take(channel, Some(&data), receipt).await,
                Ok(Incoming::Report(Report::Ended(ended))) => return Ending { ended: Some(*ended), stopped_as },
                _ => return Ending { ended: None, stopped_as },
            },
        }
    }
}
