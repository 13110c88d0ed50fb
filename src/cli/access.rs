//! `hotbed token` and `hotbed audit`.

use super::printer::{Printer, table};
use crate::client::Client;
use crate::model::{AuditEntry, Name, NewToken, Problem, Role, TokenInfo, TokenRequest};

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it this once
    #[command(group = clap::ArgGroup::new("role").args(["agent", "admin", "operator"]).required(true))]
    Create {
        /// For this agent, with what is assigned to it
        #[arg(long, value_name = "NAME")]
        agent: Option<Name>,
        /// For an admin of the workspace
        #[arg(long)]
        admin: bool,
        /// For the operator of the whole service
        #[arg(long)]
        operator: bool,
        /// A reminder of where it is used
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// List their ids; no token can be read back
    List,
    /// End one at once, and cancel the runs that it started
    Revoke { id: Name },
}

pub async fn token(client: &Client, command: TokenCommand, printer: &Printer) -> Result<(), Problem> {
    match command {
        TokenCommand::Create { agent, admin, note, .. } => {
            let role = match (&agent, admin) {
                (Some(_), _) => Role::Agent,
                (None, true) => Role::Admin,
                (None, false) => Role::Operator,
            };
            let new: NewToken =
                client.post("tokens", &TokenRequest { role, agent, note: note.unwrap_or_default() }).await?;
            printer.note(format_args!("the token is shown this once; `hotbed token revoke {}` ends it", new.info.id));
            printer.result(&new, |new| new.token.clone());
        }
        TokenCommand::List => printer.result(&client.list("tokens").await?, |all: &Vec<TokenInfo>| {
            table(all.iter().map(|token| {
                let agent = token.agent.as_deref().unwrap_or_default().to_owned();
                [token.id.to_string(), token.created_at.to_string(), token.role.to_string(), agent, token.note.clone()]
            }))
        }),
        TokenCommand::Revoke { id } => {
            printer.result(&client.delete(&format!("tokens/{id}")).await?, |token: &TokenInfo| {
                format!("revoked {}", token.id)
            });
        }
    }
    Ok(())
}

pub async fn audit(client: &Client, limit: usize, printer: &Printer) -> Result<(), Problem> {
    printer.result(&client.list_part("audit", &(), None, limit).await?, |entries: &Vec<AuditEntry>| {
        table(entries.iter().map(|entry| {
            let who = format!("{} {}", entry.role, entry.token.as_deref().unwrap_or("on the socket"));
            let workspace = entry.workspace.as_deref().unwrap_or_default().to_owned();
            [entry.at.to_string(), who, workspace, entry.action.clone(), entry.subject.clone(), entry.fields.join(", ")]
        }))
    });
    Ok(())
}
