//! `hotbed runs`.

use std::path::PathBuf;

use reqwest::Method;

use super::printer::{Printer, fields, table};
use crate::client::Client;
use crate::client::outputs;
use crate::model::{Code, Name, Problem, Run, RunFilter, RunSummary, Size, Status};
use crate::text::printable;

#[derive(clap::Subcommand)]
pub enum RunsCommand {
    /// List runs, newest first
    List {
        #[arg(long, value_name = "ID")]
        chat: Option<Name>,
        #[arg(long, value_name = "ID")]
        message: Option<Name>,
        #[arg(long, value_name = "NAME")]
        agent: Option<Name>,
        #[arg(long, value_name = "NAME")]
        env: Option<Name>,
        #[arg(long)]
        status: Option<Status>,
        /// Only runs older than this one
        #[arg(long, value_name = "ID")]
        before: Option<Name>,
        #[arg(long, default_value_t = 50)]
        limit: u16,
    },
    /// Show a run's result
    Show { id: Name },
    /// Copy a run's outputs into a folder
    Fetch {
        id: Name,
        #[arg(long, value_name = "DIR")]
        output: PathBuf,
    },
    /// Stop a run, keeping what it has printed and written
    Cancel { id: Name },
    /// Delete a run's record and outputs
    Delete { id: Name },
}

pub async fn run(client: &Client, command: RunsCommand, printer: &Printer) -> Result<(), Problem> {
    match command {
        RunsCommand::List { chat, message, agent, env, status, before, limit } => {
            let filter = RunFilter { chat, message, agent, environment: env, status };
            let before = before.map(|id| id.to_string());
            let runs: Vec<_> = client.list_part("runs", &filter, before, limit.into()).await?;
            printer.result(&runs, |runs| list(runs));
        }
        RunsCommand::Show { id } => printer.result(&client.get(&format!("runs/{id}")).await?, show),
        RunsCommand::Fetch { id, output } => {
            let run: Run = client.get(&format!("runs/{id}")).await?;
            if !run.summary.status.has_ended() {
                return Err(Problem::new(
                    Code::Conflict,
                    format!("the run `{id}` has not ended"),
                    "Fetch its outputs when it has.",
                ));
            }
            outputs::fetch(client, &run, &output).await?;
            if run.outputs.is_empty() {
                printer.note(format_args!("the run has no outputs; its status is {}", run.summary.status));
            }
            printer.result(&run, |run| {
                table(run.outputs.iter().map(|file| [printable(&output.join(&*file.path).to_string_lossy())]))
            });
        }
        RunsCommand::Cancel { id } => {
            let run: Run = client.call(Method::POST, &format!("runs/{id}/cancel"), &()).await?;
            printer.result(&run, |run| run.summary.status.to_string());
        }
        RunsCommand::Delete { id } => {
            let run: RunSummary = client.delete(&format!("runs/{id}")).await?;
            printer.result(&run, |run| format!("deleted {}", run.id));
        }
    }
    Ok(())
}

fn list(runs: &[RunSummary]) -> String {
    let heading = ["ID", "CREATED", "STATUS", "TIME", "ENVIRONMENT", "CHAT", "AGENT"].map(str::to_owned);
    table([heading].into_iter().chain(runs.iter().map(|run| {
        [
            run.id.to_string(),
            run.created_at.to_string(),
            run.status.to_string(),
            format!("{} ms", run.duration_ms),
            run.environment.to_string(),
            run.chat.to_string(),
            run.agent.as_deref().unwrap_or_default().to_owned(),
        ]
    })))
}

fn show(run: &Run) -> String {
    let summary = &run.summary;
    let outputs = table(run.outputs.iter().map(|output| [printable(&output.path), Size(output.size).to_string()]));
    let skipped = table(run.skipped.iter().map(|skipped| [&skipped.path, &skipped.reason].map(|text| printable(text))));
    let rows = [
        ("id", summary.id.to_string()),
        ("status", summary.status.to_string()),
        ("exit code", summary.exit_code.map(|code| code.to_string()).unwrap_or_default()),
        ("reason", printable(run.reason.as_deref().unwrap_or_default())),
        ("hint", printable(run.hint.as_deref().unwrap_or_default())),
        ("environment", summary.environment.to_string()),
        ("chosen because", printable(run.environment_reason.as_deref().unwrap_or_default())),
        ("snippet", summary.snippet.as_deref().unwrap_or_default().to_owned()),
        ("agent", summary.agent.as_deref().unwrap_or_default().to_owned()),
        ("state restored", run.state_restored.as_ref().map(|state| printable(&state.to_string())).unwrap_or_default()),
        ("state lost", run.state_lost.clone().unwrap_or_default()),
        ("chat", summary.chat.to_string()),
        ("message", summary.message.to_string()),
        ("created", summary.created_at.to_string()),
        ("time", format!("{} ms of {}", summary.duration_ms, run.limits.timeout)),
        ("memory", format!("{} of {}", Size(run.peak_memory_bytes), run.limits.memory)),
        ("value", if run.value.is_null() { String::new() } else { run.value.to_string() }),
        (
            "exception",
            run.exception
                .as_ref()
                .map(|raised| printable(&format!("{}: {}", raised.kind, raised.message)))
                .unwrap_or_default(),
        ),
        ("outputs", outputs),
        ("skipped", skipped),
        ("stdout", run.stdout.clone()),
        ("stderr", run.stderr.clone()),
    ];
    fields(rows)
}
