//! `hotbed run`.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use reqwest::{Body, Method};

use super::args::RunArgs;
use super::client::Client;
use super::console::{Console, printable};
use super::inputs::Inputs;
use super::{RUN_REFUSED, outputs, stored};
use crate::model::{LimitRequest, Problem, Run, RunRequest, Status};
use crate::text;

const NAMED_OUTPUTS: usize = 5;

/// Returns the exit status.
pub async fn run(client: &Client<'_>, args: RunArgs, console: &Console) -> Result<u8, Problem> {
    let code = if args.snippet.is_some() { None } else { Some(read_code(&args)?) };
    let mut inputs = Inputs::find(&args.input)?;
    args.output.as_deref().map(outputs::check_folder).transpose()?;
    let request = RunRequest {
        code,
        snippet: args.snippet,
        arguments: stored::arguments(args.parameters)?,
        environment: args.env,
        task: args.task,
        chat: args.chat,
        message: args.message,
        limits: LimitRequest {
            memory: args.memory,
            storage: args.storage,
            timeout: args.timeout,
            ..Default::default()
        },
        inputs: std::mem::take(&mut inputs.listed),
    };
    let run = submit(client, &request, Arc::new(inputs)).await?;
    if let Some(folder) = &args.output {
        outputs::fetch(client, &run, folder).await?;
    }
    if console.is_json() {
        console.result(&run, |_| String::new());
    } else {
        summarise(&run, args.output.as_deref(), console);
    }
    Ok(match run.summary.status {
        Status::Succeeded | Status::Failed => run.summary.exit_code.unwrap_or(1),
        Status::TimedOut => 124,
        Status::Cancelled => 130,
        Status::MemoryExceeded | Status::StorageExceeded => 137,
        Status::Running | Status::Lost => RUN_REFUSED,
    })
}

fn read_code(args: &RunArgs) -> Result<String, Problem> {
    match (&args.code, &args.file) {
        (Some(code), _) => Ok(code.clone()),
        (_, Some(file)) => text::read_file_or_stdin(file),
        (_, None) if std::io::stdin().is_terminal() => {
            Err(Problem::invalid("there is no code to run", "Name a script, give -c CODE, or pipe the code in."))
        }
        _ => text::read_file_or_stdin(Path::new("-")),
    }
}

async fn submit(client: &Client<'_>, request: &RunRequest, inputs: Arc<Inputs>) -> Result<Run, Problem> {
    let line = Bytes::from(serde_json::to_string(request).expect("a request is plain data") + "\n");
    let post = || {
        let chunks = std::iter::once(Ok(line.clone())).chain(inputs.clone().chunks());
        client.request(Method::POST, "runs").body(Body::wrap_stream(futures_util::stream::iter(chunks)))
    };
    let outcome = async { client.read_events(client.send(post).await?).await }.await;
    inputs.failure.get().cloned().map_or(outcome, Err)
}

/// All on stderr, so that stdout is the code's alone.
fn summarise(run: &Run, folder: Option<&Path>, console: &Console) {
    if !run.value.is_null() {
        let text = run.value.as_str().map_or_else(|| run.value.to_string(), str::to_owned);
        console.note(format_args!("value:{}{text}", if text.contains('\n') { "\n" } else { " " }));
    }
    for skipped in run.skipped.iter().take(NAMED_OUTPUTS) {
        console.note(printable(&format!("skipped {}: {}", skipped.path, skipped.reason)));
    }
    if !run.outputs.is_empty() {
        let names: Vec<_> = run.outputs.iter().take(NAMED_OUTPUTS).map(|output| printable(&output.path)).collect();
        let names = match run.outputs.len() - names.len() {
            0 => names.join(", "),
            more => format!("{} and {more} more", names.join(", ")),
        };
        console.note(match folder {
            Some(folder) => format!("wrote {names} to {}", folder.display()),
            None => format!("stored {names}; get with `hotbed runs fetch {} --output DIR`", run.summary.id),
        });
    }
    if let Some(reason) = &run.reason {
        console.note(format_args!("{}: {}", run.summary.status, printable(reason)));
    }
    if let Some(hint) = &run.hint {
        console.note(format_args!("hint: {}", printable(hint)));
    }
}
