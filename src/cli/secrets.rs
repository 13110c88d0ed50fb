//! `hotbed secret`.

use std::io::{IsTerminal, Read};

use reqwest::Method;

use super::printer::{Printer, table};
use crate::client::{self, Client};
use crate::definitions::MAX_SECRET_BYTES;
use crate::model::{Problem, SecretInfo, SecretName};
use crate::text;

#[derive(clap::Subcommand)]
pub enum SecretCommand {
    /// Store the value given on stdin
    Set {
        // A plain string, because clap would quote an invalid name in its error, and it might contain the secret.
        name: String,
        #[arg(hide = true, allow_hyphen_values = true)]
        value: Option<String>,
    },
    /// List the names; no value can be read back
    List,
    /// Delete one
    Delete { name: SecretName },
}

pub async fn run(client: &Client, command: SecretCommand, printer: &Printer) -> Result<(), Problem> {
    match command {
        SecretCommand::Set { name, value } => {
            if value.is_some() || name.contains('=') {
                let message =
                    "a value on the command line would be seen by other users, and kept in the shell's history";
                return Err(Problem::invalid(
                    message,
                    "Give it on stdin, as in: printenv VALUE | hotbed secret set NAME",
                ));
            }
            let name: SecretName = name.parse()?;
            let value = read_value(&name).map_err(|error| text::unreadable("the value", &error))?;
            let response =
                client.send(|| client.request(Method::PUT, &format!("secrets/{name}")).body(value.clone())).await?;
            printer.result(&client::json::<SecretInfo>(response).await?, |_| format!("set {name}"));
        }
        SecretCommand::List => {
            let all: Vec<SecretInfo> = client.list("secrets").await?;
            printer
                .result(&all, |all| table(all.iter().map(|info| [info.name.to_string(), info.updated_at.to_string()])));
        }
        SecretCommand::Delete { name } => {
            let info: SecretInfo = client.delete(&format!("secrets/{name}")).await?;
            printer.result(&info, |_| format!("deleted {name}"));
        }
    }
    Ok(())
}

fn read_value(name: &SecretName) -> std::io::Result<Vec<u8>> {
    if std::io::stdin().is_terminal() {
        eprint!("The value of {name}, which is not shown: ");
        return console::Term::stderr().read_secure_line().map(String::into_bytes);
    }
    let mut value = Vec::new();
    // Reading one byte past the limit is enough for the service to reject the value as too large.
    std::io::stdin().take(MAX_SECRET_BYTES as u64 + 1).read_to_end(&mut value)?;
    Ok(value)
}
