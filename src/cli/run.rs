//! `hotbed run`.

use std::io::IsTerminal;
use std::path::Path;
use std::path::PathBuf;

use super::printer::{Printer, RUN_REFUSED};
use super::script;
use super::stored::{self, ParameterArgs};
use crate::client::{Client, Inputs, outputs};
use crate::model::{
    Arguments, Code, Duration, Name, Problem, Run, RunLanguage, RunRequest, SecretName, Size, Status, UserId,
};
use crate::text::{self, printable};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("program").args(["file", "code", "snippet"]))]
pub struct RunArgs {
    /// The script or notebook; `-` or nothing reads it from stdin
    pub file: Option<PathBuf>,
    /// The code itself
    #[arg(short = 'c', allow_hyphen_values = true)]
    pub code: Option<String>,
    /// python or bash [default: bash for a script whose name ends in .sh, and otherwise python]
    #[arg(long, value_name = "NAME", conflicts_with = "snippet")]
    pub language: Option<RunLanguage>,
    /// A stored script or function, in place of code
    #[arg(long, value_name = "NAME")]
    pub snippet: Option<Name>,
    #[command(flatten)]
    pub parameters: ParameterArgs,
    /// Choose the environment that fits this description of the work
    #[arg(long, value_name = "TEXT", conflicts_with = "env")]
    pub task: Option<String>,
    /// The environment to run in [default: default, or one that has what the code imports]
    #[arg(long, value_name = "NAME")]
    pub env: Option<Name>,
    /// A file or folder to put in the working folder and in INPUT_DIR; may be repeated
    #[arg(long, value_name = "PATH")]
    pub input: Vec<PathBuf>,
    /// A text file for the code's standard input; `-` passes on this command's own
    #[arg(long, value_name = "FILE")]
    pub stdin: Option<PathBuf>,
    /// An environment variable for the code; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_variable)]
    pub variables: Vec<(SecretName, String)>,
    /// Copy the outputs into this folder; they are stored either way
    #[arg(long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// The chat that the run belongs to [default: made up]
    #[arg(long, value_name = "ID")]
    pub chat: Option<Name>,
    /// The message that the run belongs to [default: made up]
    #[arg(long, value_name = "ID")]
    pub message: Option<Name>,
    /// The person for whom it is run, for hooks and actions
    #[arg(long, alias = "user", value_name = "ID")]
    pub user_id: Option<UserId>,
    /// A time cap below the environment's, such as 30s
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Duration>,
    /// A memory cap below the environment's, such as 512MB
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Size>,
    /// A storage cap below the environment's, such as 1GB
    #[arg(long, value_name = "SIZE")]
    pub storage: Option<Size>,
    /// Keep variables and files for the next such run in this chat, as a notebook does
    #[arg(long)]
    pub keep_state: bool,
}

const NAMED_OUTPUTS: usize = 5;

/// Returns the exit status.
pub async fn run(client: &Client, args: RunArgs, printer: &Printer) -> Result<u8, Problem> {
    let stdin = read_stdin(&args)?;
    let code = if args.snippet.is_some() { None } else { Some(read_code(&args)?) };
    let inputs = Inputs::find(&args.input)?;
    args.output.as_deref().map(outputs::check_folder).transpose()?;
    let Arguments { parameters, parameter_texts } = stored::arguments(args.parameters)?;
    let is_shell_script =
        args.file.as_ref().and_then(|file| file.extension()).is_some_and(|end| end == "sh" || end == "bash");
    let request = RunRequest {
        code,
        language: args.language.unwrap_or(if is_shell_script { RunLanguage::Bash } else { RunLanguage::Python }),
        snippet: args.snippet,
        parameters,
        parameter_texts,
        environment: args.env,
        task: args.task,
        chat: args.chat,
        message: args.message,
        user_id: args.user_id,
        timeout: args.timeout,
        memory: args.memory,
        storage: args.storage,
        stdin,
        variables: args.variables.into_iter().collect(),
        keep_state: args.keep_state,
        ..RunRequest::default()
    };
    let run = run_when_queue_has_room(client, &request, &inputs, printer).await?;
    if let Some(folder) = &args.output {
        outputs::fetch(client, &run, folder).await?;
    }
    if printer.is_json() {
        printer.result(&run, |_| String::new());
    } else {
        summarise(&run, args.output.as_deref(), printer);
    }
    Ok(match run.summary.status {
        Status::Succeeded | Status::Failed => run.summary.exit_code.unwrap_or(1),
        Status::TimedOut => 124,
        Status::Cancelled => 130,
        Status::MemoryExceeded | Status::StorageExceeded => 137,
        Status::Queued | Status::Running | Status::Denied | Status::Lost => RUN_REFUSED,
    })
}

fn parse_variable(text: &str) -> Result<(SecretName, String), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    let name = name.parse().map_err(|problem: Problem| format!("{}. {}", problem.message, problem.hint))?;
    Ok((name, value.to_owned()))
}

fn read_stdin(args: &RunArgs) -> Result<Option<String>, Problem> {
    let Some(path) = &args.stdin else { return Ok(None) };
    let is_code_piped =
        args.code.is_none() && args.snippet.is_none() && args.file.as_ref().is_none_or(|file| file == "-");
    if path == "-" && is_code_piped {
        return Err(Problem::invalid(
            "stdin cannot hold both the code and its input",
            "Name a script, or give -c CODE.",
        ));
    }
    text::read_file_or_stdin(path).map(Some)
}

fn read_code(args: &RunArgs) -> Result<String, Problem> {
    match (&args.code, &args.file) {
        (Some(code), _) => Ok(code.clone()),
        (_, Some(file)) => script::read(file),
        (_, None) if std::io::stdin().is_terminal() => {
            Err(Problem::invalid("there is no code to run", "Name a script, give -c CODE, or pipe the code in."))
        }
        _ => script::read(Path::new("-")),
    }
}

/// Submits the run, and retries for as long as the queue is full.
async fn run_when_queue_has_room(
    client: &Client,
    request: &RunRequest,
    inputs: &Inputs,
    printer: &Printer,
) -> Result<Run, Problem> {
    let said = std::sync::Once::new();
    loop {
        match client.run(request, inputs).await {
            Err(Problem { code: Code::QueueFull, message, retry_after_seconds, .. }) => {
                said.call_once(|| printer.note(format_args!("{message}; waiting for a place")));
                tokio::time::sleep(std::time::Duration::from_secs(retry_after_seconds.unwrap_or(1))).await;
            }
            outcome => return outcome,
        }
    }
}

/// Prints the summary on stderr, so that stdout holds only what the code printed.
fn summarise(run: &Run, folder: Option<&Path>, printer: &Printer) {
    if let Some(why) = &run.state_lost {
        printer.note(format_args!("this run began without the earlier variables and files. {why}"));
    }
    if let Some(restored) = &run.state_restored {
        printer.note(printable(&format!("the session was restored. {restored}")));
    }
    if !run.value.is_null() {
        let text = crate::text::of_value(&run.value);
        printer.note(format_args!("value:{}{text}", if text.contains('\n') { "\n" } else { " " }));
    }
    for skipped in run.skipped.iter().take(NAMED_OUTPUTS) {
        printer.note(printable(&format!("skipped {}: {}", skipped.path, skipped.reason)));
    }
    if !run.outputs.is_empty() {
        let names: Vec<_> = run.outputs.iter().take(NAMED_OUTPUTS).map(|output| printable(&output.path)).collect();
        let names = match run.outputs.len() - names.len() {
            0 => names.join(", "),
            more => format!("{} and {more} more", names.join(", ")),
        };
        printer.note(match folder {
            Some(folder) => format!("wrote {names} to {}", folder.display()),
            None => format!("stored {names}; get with `hotbed runs fetch {} --output DIR`", run.summary.id),
        });
    }
    for line in run.additional_context.iter().flat_map(|context| context.lines()) {
        printer.note(format_args!("context: {}", printable(line)));
    }
    if let Some(reason) = &run.reason {
        printer.note(format_args!("{}: {}", run.summary.status, printable(reason)));
    }
    if let Some(hint) = &run.hint {
        printer.note(format_args!("hint: {}", printable(hint)));
    }
}
