//! `hotbed session`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

use super::printer::{Printer, table};
use super::shell;
use crate::client::{Client, json, outputs};
use crate::model::{Code, ForkRequest, ListedSession, Name, Problem, SessionFile, SessionInfo, Size};
use crate::text::printable;

#[derive(clap::Subcommand)]
pub enum SessionCommand {
    /// List them, awake and asleep
    List,
    /// Copy a chat's variables and files into an independent session of a new chat
    Fork {
        #[command(flatten)]
        session: SessionArgs,
        new: Name,
    },
    /// List the files in a chat's working folders, or fetch them
    Files {
        #[command(flatten)]
        session: SessionArgs,
        /// Only the working folder of this message
        #[arg(long, value_name = "ID")]
        message: Option<Name>,
        /// Copy them into this folder; if there are several messages, each gets a folder in it
        #[arg(long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// Open a terminal in a chat's live session, which is started or resumed if it is your own
    Shell(SessionArgs),
    /// Delete a chat's variables and files, and cancel its runs
    Close(SessionArgs),
}

#[derive(clap::Args)]
pub struct SessionArgs {
    chat: Name,
    /// The agent whose session it is, if it is not your own
    #[arg(long, value_name = "NAME")]
    agent: Option<Name>,
}

/// Returns the exit status.
pub async fn run(client: &Client, command: SessionCommand, printer: &Printer) -> Result<u8, Problem> {
    match command {
        SessionCommand::List => printer.result(&client.list("sessions").await?, |all: &Vec<_>| list(all)),
        SessionCommand::Fork { session: SessionArgs { chat, agent }, new } => {
            let path = format!("sessions/{chat}/fork");
            let request = ForkRequest { chat: new };
            let post = || client.request(Method::POST, &path).query(&[("agent", &agent)]).json(&request);
            let copy: SessionInfo = json(client.send(post).await?).await?;
            printer.result(&copy, |copy| format!("copied the session of {chat} to {}", copy.key.chat));
        }
        SessionCommand::Files { session, message, output } => {
            output.as_deref().map(outputs::check_folder).transpose()?;
            let path = format!("sessions/{}/files", session.chat);
            let mut files: Vec<SessionFile> =
                client.list_part(&path, &[("agent", &session.agent)], None, usize::MAX).await?;
            files.retain(|file| message.as_ref().is_none_or(|message| file.message == *message));
            if let Some(folder) = output {
                files = fetch(client, &session, files, &folder, printer).await?;
            }
            let row =
                |file: &SessionFile| [printable(&file.path), Size(file.size).to_string(), file.message.to_string()];
            let heading = ["PATH", "SIZE", "MESSAGE"].map(str::to_owned);
            printer.result(&files, |files| table([heading].into_iter().chain(files.iter().map(row))));
        }
        SessionCommand::Shell(SessionArgs { chat, agent }) => {
            let run = shell::run(client, chat, agent).await?;
            let hint = "`hotbed runs list` has the shell's run.";
            return match run.reason {
                Some(reason) => Err(Problem::new(Code::Conflict, printable(&reason), hint)),
                None => Ok(run.summary.exit_code.unwrap_or(1)),
            };
        }
        SessionCommand::Close(SessionArgs { chat, agent }) => {
            let closed: SessionInfo =
                client.call(Method::DELETE, &format!("sessions/{chat}"), &[("agent", agent)]).await?;
            printer.result(&closed, |_| format!("closed the session of {chat}"));
        }
    }
    Ok(0)
}

fn list(sessions: &[ListedSession]) -> String {
    let heading = ["CHAT", "ENVIRONMENT", "LAST USED", "AGENT", "STATE", "SAVED"].map(str::to_owned);
    let row = |session: &ListedSession| {
        let ListedSession { info, saved_bytes, save_failure, .. } = session;
        [
            info.key.chat.to_string(),
            info.environment.to_string(),
            info.last_used_at.to_string(),
            info.key.agent.as_deref().unwrap_or_default().to_owned(),
            session.state().to_owned(),
            match save_failure {
                Some(why) => printable(&format!("failed: {why}")),
                None if *saved_bytes == 0 => "not yet".to_owned(),
                None => Size(*saved_bytes).to_string(),
            },
        ]
    };
    table([heading].into_iter().chain(sessions.iter().map(row)))
}

/// Returns the files that were not withheld.
async fn fetch(
    client: &Client,
    SessionArgs { chat, agent }: &SessionArgs,
    files: Vec<SessionFile>,
    folder: &Path,
    printer: &Printer,
) -> Result<Vec<SessionFile>, Problem> {
    let has_several_messages = files.iter().any(|file| file.message != files[0].message);
    let owner = agent.as_ref().map(|agent| format!("&agent={agent}")).unwrap_or_default();
    let mut fetched = Vec::new();
    for file in files {
        let path = utf8_percent_encode(&file.path, NON_ALPHANUMERIC);
        let bytes =
            match client.download(&format!("sessions/{chat}/files/{path}?message={}{owner}", file.message)).await {
                Err(Problem { code: Code::Forbidden, message, .. }) => {
                    printer.note(printable(&message));
                    continue;
                }
                bytes => bytes?,
            };
        let below = Path::new(if has_several_messages { &*file.message } else { "" }).join(&*file.path);
        save(bytes, folder, &below).await.map_err(|error| {
            let message = format!("cannot write {}: {error}", printable(&folder.join(&below).to_string_lossy()));
            Problem::invalid(message, "The session still has its files. Fetch them into another folder.")
        })?;
        fetched.push(file);
    }
    Ok(fetched)
}

async fn save(mut bytes: impl AsyncBufRead + Unpin, folder: &Path, below: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = outputs::new_file_in(&outputs::make_folders(folder, below.parent().unwrap_or(Path::new("")))?)?;
    while let chunk @ [_, ..] = bytes.fill_buf().await? {
        let length = chunk.len();
        file.write_all(chunk)?;
        bytes.consume(length);
    }
    Ok(file.persist(folder.join(below)).map(drop)?)
}
