//! `hotbed token` and `hotbed audit`.

use super::args::TokenCommand;
use super::console::{Console, table};
use crate::client::Client;
use crate::model::{AuditEntry, NewToken, Problem, Role, TokenInfo, TokenRequest};

pub async fn token(client: &Client, command: TokenCommand, console: &Console) -> Result<(), Problem> {
    match command {
        TokenCommand::Create { agent, admin, note, .. } => {
            let role = match (&agent, admin) {
                (Some(_), _) => Role::Agent,
                (None, true) => Role::Admin,
                (None, false) => Role::Operator,
            };
            let new: NewToken =
                client.post("tokens", &TokenRequest { role, agent, note: note.unwrap_or_default() }).await?;
            console.note(format_args!("the token is shown this once; `hotbed token revoke {}` ends it", new.info.id));
            console.result(&new, |new| new.token.clone());
        }
        TokenCommand::List => console.result(&client.list("tokens").await?, |all: &Vec<TokenInfo>| {
            table(all.iter().map(|token| {
                let agent = token.agent.as_deref().unwrap_or_default().to_owned();
                [token.id.to_string(), token.created_at.to_string(), token.role.to_string(), agent, token.note.clone()]
            }))
        }),
        TokenCommand::Revoke { id } => {
            console.result(&client.delete(&format!("tokens/{id}")).await?, |token: &TokenInfo| {
                format!("revoked {}", token.id)
            });
        }
    }
    Ok(())
}

pub async fn audit(client: &Client, limit: usize, console: &Console) -> Result<(), Problem> {
    console.result(&client.list_part("audit", &(), None, limit).await?, |entries: &Vec<AuditEntry>| {
        table(entries.iter().map(|entry| {
            let who = format!("{} {}", entry.role, entry.token.as_deref().unwrap_or("on the socket"));
            let workspace = entry.workspace.as_deref().unwrap_or_default().to_owned();
            [entry.at.to_string(), who, workspace, entry.action.clone(), entry.subject.clone(), entry.fields.join(", ")]
        }))
    });
    Ok(())
}
