//! `hotbed hook` and `hotbed action`.

use std::path::PathBuf;

use clap::Subcommand;
use reqwest::Method;
use serde_json::{Value, json};

use super::events;
use super::printer::{Printer, fields, table};
use super::stored::{self, StoredCommand};
use crate::client::{Client, home, outputs};
use crate::model::{Call, CallDetails, CallStatus, HandlerKey, Kind, Name, Problem, Trial};
use crate::text::printable;

#[derive(Subcommand)]
pub enum HandlerCommand {
    #[command(flatten)]
    Stored(StoredCommand<Name>),
    /// Call one on a sample event, without changing its home folder or recording the call
    Test {
        name: Name,
        /// A file of JSON, or - for stdin, with fields to use in place of the sample's
        #[arg(long, value_name = "FILE")]
        event: Option<PathBuf>,
    },
    /// List the results of its calls, newest first, or show one
    Calls {
        name: Name,
        id: Option<Name>,
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
    /// Copy its home folder into a local folder
    Fetch {
        name: Name,
        #[arg(long, value_name = "DIR")]
        output: PathBuf,
    },
    /// Empty its home folder, so that its next call finds only the seed files
    Clear { name: Name },
    /// Print the key that signs a URL hook's requests, or that authenticates a webhook
    Key {
        name: Name,
        /// Create a new key, and invalidate the old one
        #[arg(long)]
        renew: bool,
    },
}

#[derive(Subcommand)]
pub enum ActionCommand {
    #[command(flatten)]
    Shared(HandlerCommand),
    /// Retry a call that did not succeed, by delivering its event again
    Retry { name: Name, id: Name },
}

/// Returns the exit status.
pub async fn action(client: &Client, command: ActionCommand, printer: &Printer) -> Result<u8, Problem> {
    match command {
        ActionCommand::Shared(command) => run(client, Kind::Action, command, printer).await,
        ActionCommand::Retry { name, id } => {
            let call: Call = client.post(&format!("actions/{name}/calls/{id}/retry"), &()).await?;
            printer.result(&call, |call| format!("queued as {}", call.id));
            Ok(0)
        }
    }
}

/// Returns the exit status.
pub async fn run(client: &Client, kind: Kind, command: HandlerCommand, printer: &Printer) -> Result<u8, Problem> {
    match command {
        HandlerCommand::Stored(command) => stored::run(client, kind, command, printer).await?,
        HandlerCommand::Test { name, event } => {
            let given = event.as_deref().map(events::read_event).transpose()?.unwrap_or_default();
            let trial: Trial = client.follow(&format!("{kind}s/{name}/test"), &given).await?;
            printer.result(&trial, |trial| describe(&trial.call, ("decision", json!(trial.decision))));
            return Ok(u8::from(!matches!(
                trial.call.status,
                CallStatus::Succeeded | CallStatus::Denied | CallStatus::Skipped
            )));
        }
        HandlerCommand::Calls { name, id: Some(id), .. } => {
            let details: CallDetails = client.get(&format!("{kind}s/{name}/calls/{id}")).await?;
            printer.result(&details, |details| describe(&details.call, ("event", json!(details.input))));
        }
        HandlerCommand::Calls { name, limit, .. } => {
            let calls: Vec<Call> = client.list_part(&format!("{kind}s/{name}/calls"), &(), None, limit).await?;
            printer.result(&calls, |calls| table(calls.iter().map(row)));
        }
        HandlerCommand::Fetch { name, output } => {
            outputs::check_folder(&output)?;
            let (saved, skipped) = home::fetch(client, &format!("{kind}s/{name}/home"), &output).await?;
            for path in &skipped {
                printer.note(printable(&format!("skipped {path}: it is no plain file or folder")));
            }
            printer.result(&json!({"files": saved, "skipped": skipped}), |_| match saved.is_empty() {
                true => "its home has no files yet".to_owned(),
                false => saved.iter().map(|path| printable(path) + "\n").collect(),
            });
        }
        HandlerCommand::Clear { name } => {
            printer.result(&client.delete(&format!("{kind}s/{name}/home")).await?, |_: &Value| {
                format!("cleared the home of {name}")
            });
        }
        HandlerCommand::Key { name, renew } => {
            let key: HandlerKey =
                client.call(Method::POST, &format!("{kind}s/{name}/key"), &[("renew", renew)]).await?;
            if let Some(path) = &key.path {
                printer.note(format_args!("send it as the bearer token of POST {path}"));
            }
            printer.result(&key, |key| key.key.clone());
        }
    }
    Ok(0)
}

fn row(call: &Call) -> [String; 5] {
    let notes = call.notes.iter().map(|note| format!("{}: {}", note.name, note.data));
    let said: Vec<_> = call.reason.iter().cloned().chain(notes).chain(call.stdout.lines().map(str::to_owned)).collect();
    let said = printable(&format!("{:.100}", said.join("; ")));
    [
        call.id.to_string(),
        call.created_at.to_string(),
        call.status.to_string(),
        format!("{} ms", call.duration_ms),
        said,
    ]
}

fn describe(call: &Call, (label, more): (&str, Value)) -> String {
    let lines = |text: &str| text.lines().map(|line| printable(line) + "\n").collect::<String>();
    let notes: String = call.notes.iter().map(|note| format!("{}: {}\n", printable(&note.name), note.data)).collect();
    fields([
        ("status", format!("{} after {} ms", call.status, call.duration_ms)),
        ("reason", lines(call.reason.as_deref().unwrap_or_default())),
        ("stdout", lines(&call.stdout)),
        ("stderr", lines(&call.stderr)),
        ("notes", notes),
        (label, if more.is_null() { String::new() } else { more.to_string() }),
    ])
}
