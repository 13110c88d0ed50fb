//! `hotbed runs`.

use std::path::PathBuf;

use reqwest::Method;

use super::insights;
use super::printer::{Printer, fields, table};
use crate::client::Client;
use crate::client::outputs;
use crate::model::{Code, Name, Problem, Run, RunFilter, RunSummary, RunWithCode, Size, Status, Time};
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
        /// Only runs with all of these words in their code or their error
        #[arg(long, value_name = "WORDS")]
        search: Option<String>,
        /// Such as 2h, 2027-01-31 or "2027-01-31 14:00"
        #[arg(long, value_name = "TIME")]
        since: Option<Time>,
        #[arg(long, value_name = "TIME")]
        until: Option<Time>,
        /// Only runs older than this one
        #[arg(long, value_name = "ID")]
        before: Option<Name>,
        #[arg(long, default_value_t = 50)]
        limit: u16,
    },
    /// Show a run's code, inputs and result
    Show { id: Name },
    /// Break failed runs down by cause, agent and environment
    Failures {
        #[arg(long, value_name = "TIME", default_value = "1d")]
        since: Time,
    },
    /// List the latest requests that were refused, newest first
    Refusals {
        #[arg(long, default_value_t = 50)]
        limit: u16,
    },
    /// Write a chat as a Jupyter notebook
    Notebook {
        chat: Name,
        #[arg(long, value_name = "FILE")]
        output: PathBuf,
    },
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
        RunsCommand::List { chat, message, agent, env, status, search, since, until, before, limit } => {
            let filter = RunFilter { chat, message, agent, environment: env, status, search, since, until };
            let before = before.map(|id| id.to_string());
            let runs: Vec<_> = client.list_part("runs", &filter, before, limit.into()).await?;
            printer.result(&runs, |runs| list(runs));
        }
        RunsCommand::Show { id } => printer.result(&client.get(&format!("runs/{id}")).await?, show),
        RunsCommand::Failures { since } => {
            printer.result(&client.get(&format!("failures?since={since}")).await?, insights::failures)
        }
        RunsCommand::Refusals { limit } => {
            let refusals: Vec<_> = client.list_part("refusals", &(), None, limit.into()).await?;
            printer.result(&refusals, |refusals| insights::refusals(refusals));
        }
        RunsCommand::Notebook { chat, output } => {
            let mut notebook = client.download(&format!("chats/{chat}/notebook")).await?;
            let written = async { tokio::io::copy(&mut notebook, &mut tokio::fs::File::create(&output).await?).await };
            let unwritable =
                |error| Problem::invalid(format!("cannot write {}: {error}", output.display()), "Check the path.");
            written.await.map_err(unwritable)?;
            printer.result(&serde_json::json!({"written": output}), |_| format!("wrote {}", output.display()));
        }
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
    let heading = ["ID", "CREATED", "STATUS", "TIME", "ENVIRONMENT", "CHAT", "AGENT", "WHAT"].map(str::to_owned);
    table([heading].into_iter().chain(runs.iter().map(|run| {
        [
            run.id.to_string(),
            run.created_at.to_string(),
            run.status.to_string(),
            format!("{} ms", run.duration_ms),
            run.environment.to_string(),
            run.chat.to_string(),
            run.agent.as_deref().unwrap_or_default().to_owned(),
            printable(&format!("{:.80}", run.headline.as_deref().or(run.snippet.as_deref()).unwrap_or_default())),
        ]
    })))
}

fn show(RunWithCode { run, code }: &RunWithCode) -> String {
    let summary = &run.summary;
    let unlisted = run.input_count.checked_sub(run.inputs.len()).filter(|&count| count > 0);
    let inputs = run.inputs.iter().map(|input| [printable(&input.name), input.shown_size()]);
    let inputs = table(inputs.chain(unlisted.map(|count| [format!("and {count} more"), String::new()])));
    let hooks = run
        .hooks
        .iter()
        .map(|one| [one.hook.to_string(), format!("{:?}", one.event), format!("{:?}", one.effect).to_lowercase()]);
    let outputs = table(run.outputs.iter().map(|output| [printable(&output.path), Size(output.size).to_string()]));
    let skipped = table(run.skipped.iter().map(|skipped| [&skipped.path, &skipped.reason].map(|text| printable(text))));
    let rows = [
        ("id", summary.id.to_string()),
        ("status", summary.status.to_string()),
        ("exit code", summary.exit_code.map(|code| code.to_string()).unwrap_or_default()),
        ("reason", printable(run.reason.as_deref().unwrap_or_default())),
        ("denied by", run.denied_by.as_deref().unwrap_or_default().to_owned()),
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
        ("hooks", table(hooks)),
        ("installed", run.installed.join(", ")),
        ("code", code.clone()),
        ("inputs", inputs),
        ("outputs", outputs),
        ("skipped", skipped),
        ("stdout", run.stdout.clone()),
        ("stderr", run.stderr.clone()),
    ];
    fields(rows)
}
