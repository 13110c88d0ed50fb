//! The `hotbed` command. It is a client of the service, and starts the service if none is running.

mod access;
mod apply;
mod args;
mod backup;
mod browser;
mod environments;
mod events;
mod handlers;
mod insights;
mod mcp;
mod printer;
mod run;
mod runs;
mod script;
mod secrets;
mod select;
mod serve;
mod sessions;
mod shell;
mod stored;
mod terminal;

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser};

use crate::client::Client;
use crate::config::StateFolder;
use crate::model::{Kind, Name, Problem};
use args::{Args, Command};
use printer::{Printer, RUN_REFUSED};

pub fn main() -> ExitCode {
    let args = match Args::try_parse() {
        Ok(args) => args,
        Err(error) => return refuse_arguments(&error),
    };
    crate::client::install_tls_provider();
    let mut runtime = match args.command {
        Command::Serve(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build().expect("the system gives a runtime its threads and descriptors");
    let refused = if matches!(args.command, Command::Run(_)) { RUN_REFUSED } else { 1 };
    let printer = Arc::new(Printer::new(args.json));
    let status = runtime.block_on(dispatch(args, &printer)).unwrap_or_else(|problem| {
        printer.problem(problem);
        refused
    });
    runtime.shutdown_background();
    status.into()
}

/// Returns the exit status.
async fn dispatch(args: Args, printer: &Arc<Printer>) -> Result<u8, Problem> {
    let client = || connect(args.workspace.clone()).map(|client| client.telling(printer.clone()));
    match args.command {
        Command::Run(run) => return run::run(&client()?, *run, printer).await,
        Command::Runs(command) => runs::run(&client()?, command, printer).await?,
        Command::Env(command) => return environments::run(&client()?, command, printer).await,
        Command::Apply(apply) => apply::run(&client()?, apply, printer).await?,
        Command::Select { task, code, file } => select::run(&client()?, task, code, file, printer).await?,
        Command::Snippet(command) => stored::snippet(&client()?, command, printer).await?,
        Command::Module(command) => stored::run(&client()?, Kind::Module, command, printer).await?,
        Command::Agent(command) => stored::run(&client()?, Kind::Agent, command, printer).await?,
        Command::Workspace(command) => stored::run(&client()?, Kind::Workspace, command, printer).await?,
        Command::Hook(command) => return handlers::run(&client()?, Kind::Hook, command, printer).await,
        Command::Action(command) => return handlers::action(&client()?, command, printer).await,
        Command::Event(command) => events::event(&client()?, command, printer).await?,
        Command::Goal(command) => events::goal(&client()?, command, printer).await?,
        Command::Secret(command) => secrets::run(&client()?, command, printer).await?,
        Command::Token(command) => access::token(&client()?, command, printer).await?,
        Command::Session(command) => return sessions::run(&client()?, command, printer).await,
        Command::Audit { limit } => access::audit(&client()?, limit, printer).await?,
        // This client prints nothing, since stdout carries the protocol.
        Command::Mcp(options) => mcp::run(connect(args.workspace.clone())?, options, args.workspace, printer).await?,
        Command::Console { no_browser } => browser::open_console(&client()?, no_browser, printer).await?,
        Command::Usage => backup::usage(&client()?, printer).await?,
        Command::Backup { file } => backup::back_up(&client()?, &file, printer).await?,
        Command::Restore(restore) => backup::restore(&StateFolder::locate()?, restore, printer).await?,
        Command::Openapi => printer.print(&format!("{:#}\n", crate::api::document())),
        Command::Schema => printer.print(&format!("{:#}\n", crate::definitions::files::schema().as_value())),
        Command::Doctor => return Ok(printer.report(&client()?.follow("doctor", &()).await?)),
        Command::Serve(options) => serve::serve(&StateFolder::locate()?, options, printer).await?,
        Command::Status { ready: true } => serve::readiness(&client()?.starting_nothing(), printer).await?,
        Command::Status { ready: false } => serve::status(&client()?, printer).await?,
        Command::Stop => serve::stop(&client()?, printer).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "hotbed", &mut script);
            printer.print(&String::from_utf8_lossy(&script));
        }
    }
    Ok(0)
}

/// An empty `HOTBED_TOKEN` is sent as it is, and rejected. Treating it as unset would grant the operator's rights.
fn connect(workspace: Option<Name>) -> Result<Client, Problem> {
    let variable = |name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
    let client = match variable("HOTBED_URL").filter(|address| !address.is_empty()) {
        Some(address) => Client::remote(address.trim())?,
        None => Client::local(StateFolder::locate()?)?,
    };
    client.acting_as(variable("HOTBED_TOKEN").as_deref(), workspace)
}

/// Reports a command-line mistake in the same format as any other error. `run` exits with its usual `RUN_REFUSED`, and
/// other commands with 2.
fn refuse_arguments(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let words: Vec<_> = std::env::args_os().collect();
    let lenient = Args::command().ignore_errors(true).try_get_matches();
    let is_run = match lenient.as_ref().ok().and_then(|matches| matches.subcommand_name()) {
        Some(name) => name == "run",
        None => words.iter().any(|word| word == "run"),
    };
    let text = error.to_string();
    let (message, usage) = text.trim_start_matches("error: ").split_once("\n\n").unwrap_or((&text, ""));
    let problem = match error.source().and_then(|source| source.downcast_ref::<Problem>()) {
        Some(problem) => Problem { message: message.to_owned(), ..problem.clone() },
        None => Problem::invalid(message, usage.trim().replace("\n\n", "\n")),
    };
    Printer::new(words.iter().any(|word| word == "--json")).problem(problem);
    if is_run { RUN_REFUSED } else { 2 }.into()
}
