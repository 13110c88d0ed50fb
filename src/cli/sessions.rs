//! `hotbed session`.

use reqwest::Method;

use super::args::SessionCommand;
use super::console::{Console, table};
use crate::client::Client;
use crate::model::{Problem, SessionInfo};

pub async fn run(client: &Client, command: SessionCommand, console: &Console) -> Result<(), Problem> {
    match command {
        SessionCommand::List => console.result(&client.list("sessions").await?, |all: &Vec<SessionInfo>| {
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
            console.result(&closed, |_| format!("closed the session of {chat}"));
        }
    }
    Ok(())
}
