//! `hotbed session`.

use reqwest::Method;

use super::printer::{Printer, table};
use crate::client::Client;
use crate::model::{Name, Problem, SessionInfo};

#[derive(clap::Subcommand)]
pub enum SessionCommand {
    /// List the open ones
    List,
    /// Drop a chat's variables and files, and cancel its live runs
    Close {
        chat: Name,
        /// The agent whose session it is, if it is not your own
        #[arg(long, value_name = "NAME")]
        agent: Option<Name>,
    },
}

pub async fn run(client: &Client, command: SessionCommand, printer: &Printer) -> Result<(), Problem> {
    match command {
        SessionCommand::List => printer.result(&client.list("sessions").await?, |all: &Vec<SessionInfo>| {
            let heading = ["CHAT", "ENVIRONMENT", "LAST USED", "AGENT"].map(str::to_owned);
            table([heading].into_iter().chain(all.iter().map(
                |SessionInfo { key, environment, last_used_at, .. }| {
                    [
                        key.chat.to_string(),
                        environment.to_string(),
                        last_used_at.to_string(),
                        key.agent.as_deref().unwrap_or_default().to_owned(),
                    ]
                },
            )))
        }),
        SessionCommand::Close { chat, agent } => {
            let closed: SessionInfo =
                client.call(Method::DELETE, &format!("sessions/{chat}"), &[("agent", agent)]).await?;
            printer.result(&closed, |_| format!("closed the session of {chat}"));
        }
    }
    Ok(())
}
