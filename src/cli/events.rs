//! `hotbed event` and `hotbed goal`.

use std::io::IsTerminal;
use std::path::Path;

use clap::Subcommand;
use serde_json::{Map, Value};

use super::printer::{Printer, fields, table};
use crate::client::Client;
use crate::model::{Decision, EventInfo, EventName, Goal, Problem};
use crate::template;
use crate::text::{self, printable};

#[derive(Subcommand)]
pub enum EventCommand {
    /// Report an event, given as JSON on stdin, and print the decision as JSON
    Fire { name: EventName },
    /// List the events with their fields
    List,
    /// Show one event's fields, a sample, and which keys of a hook's answer count
    Show { name: EventName },
}

#[derive(Subcommand)]
pub enum GoalCommand {
    /// List the verdicts of goal checks, the latest first
    List {
        #[arg(long, value_name = "ID")]
        session: Option<String>,
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
}

pub async fn event(client: &Client, command: EventCommand, printer: &Printer) -> Result<(), Problem> {
    match command {
        EventCommand::Fire { name } => {
            let given = if std::io::stdin().is_terminal() { Map::new() } else { read_event(Path::new("-"))? };
            let decision: Decision = client.follow(&format!("events/{name}"), &given).await?;
            printer.result(&decision, |decision| serde_json::json!(decision).to_string());
        }
        EventCommand::List => printer.result(&client.list("events").await?, |all: &Vec<EventInfo>| {
            let is_common = |field: &&String| all.iter().all(|event| event.fields.contains(field));
            let listed = |event: &EventInfo, common| {
                Vec::from_iter(event.fields.iter().filter(|field| is_common(field) == common).cloned()).join(", ")
            };
            let rows = all.iter().map(|event| {
                [
                    event.name.to_string(),
                    event.kind.to_string(),
                    format!("{:?}", event.channel).to_lowercase(),
                    listed(event, false),
                ]
            });
            format!("{}\nEvery event also has: {}", table(rows), listed(&all[0], true))
        }),
        EventCommand::Show { name } => printer.result(&name.describe(), |event| {
            fields([
                ("name", event.name.to_string()),
                ("for", format!("{}s", event.kind)),
                ("fields", event.fields.join(", ")),
                ("honours", event.honours.join(", ")),
                ("sample", format!("{:#}", Value::from(event.sample.clone()))),
            ])
        }),
    }
    Ok(())
}

/// Empty input counts as an event with no fields.
pub fn read_event(path: &Path) -> Result<Map<String, Value>, Problem> {
    let json = text::read_file_or_stdin(path)?;
    template::check_integers(&json, "the event")?;
    serde_json::from_str(if json.trim().is_empty() { "{}" } else { &json }).map_err(|error| {
        Problem::invalid(format!("the event is not one JSON object: {error}"), "`hotbed event show NAME` has a sample.")
    })
}

pub async fn goal(
    client: &Client,
    GoalCommand::List { session, limit }: GoalCommand,
    printer: &Printer,
) -> Result<(), Problem> {
    printer.result(&client.list_part("goals", &[("session_id", session)], None, limit).await?, |all: &Vec<Goal>| {
        table(all.iter().map(|goal| {
            let [session, reason] =
                [&goal.session_id, &goal.reason].map(|text| printable(text.as_deref().unwrap_or_default()));
            [
                goal.checked_at.to_string(),
                printable(&goal.goal),
                session,
                if goal.met { "met" } else { "not met" }.to_owned(),
                reason,
            ]
        }))
    });
    Ok(())
}
