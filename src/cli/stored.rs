//! `hotbed snippet`, `module`, `agent` and `workspace`, and what `hook` and `action` share with them.

use std::fmt::Display;
use std::str::FromStr;

use super::printer::{Printer, table};
use crate::client::Client;
use crate::model::{Arguments, Definition, Kind, Name, Problem, Rendered};
use crate::template;

#[derive(clap::Args)]
pub struct ParameterArgs {
    /// A snippet's parameter, read by its declared type; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub param: Vec<String>,
    /// A snippet's parameters, as one JSON object
    #[arg(long, value_name = "JSON")]
    pub params: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum StoredCommand<N: FromStr<Err = Problem> + Clone + Send + Sync + 'static> {
    /// List them
    List,
    /// Show one as YAML
    Show { name: N },
    /// Delete one
    Delete { name: N },
}

#[derive(clap::Subcommand)]
pub enum SnippetCommand {
    #[command(flatten)]
    Stored(StoredCommand<Name>),
    /// Show the code that would run
    Render {
        name: Name,
        #[command(flatten)]
        parameters: ParameterArgs,
    },
}

pub async fn run<N>(client: &Client, kind: Kind, command: StoredCommand<N>, printer: &Printer) -> Result<(), Problem>
where
    N: FromStr<Err = Problem> + Display + Clone + Send + Sync,
{
    let path = format!("{kind}s");
    match command {
        StoredCommand::List => {
            let all: Vec<Definition> = client.list(&path).await?;
            printer.result(&all, |all| table(all.iter().map(row)));
        }
        StoredCommand::Show { name } => {
            let definition: Definition = client.get(&format!("{path}/{name}")).await?;
            printer.result(&definition, |definition| {
                serde_yaml::to_string(definition).expect("definitions are plain data")
            });
        }
        StoredCommand::Delete { name } => {
            let definition: Definition = client.delete(&format!("{path}/{name}")).await?;
            printer.result(&definition, |_| format!("deleted {name}"));
        }
    }
    Ok(())
}

fn row(definition: &Definition) -> [String; 4] {
    let [first, second, third] = match definition {
        Definition::Snippet(snippet) => {
            [format!("{:?}", snippet.mode).to_lowercase(), snippet.environment.to_string(), snippet.description.clone()]
        }
        Definition::Agent(agent) => {
            let rights = if agent.code { "runs code" } else { "snippets only" };
            [
                rights.to_owned(),
                agent.rate_limit.map(|limit| limit.to_string()).unwrap_or_default(),
                agent.description.clone(),
            ]
        }
        Definition::Hook(handler) | Definition::Action(handler) => {
            let when = handler.matcher.as_ref().or(handler.schedule.as_ref());
            [handler.event.to_string(), when.cloned().unwrap_or_default(), handler.description.clone()]
        }
        Definition::Workspace(workspace) if !workspace.custom_environments => {
            ["no custom environments".to_owned(), String::new(), String::new()]
        }
        _ => Default::default(),
    };
    [definition.key().1, first, second, third]
}

pub async fn snippet(client: &Client, command: SnippetCommand, printer: &Printer) -> Result<(), Problem> {
    match command {
        SnippetCommand::Stored(command) => run(client, Kind::Snippet, command, printer).await,
        SnippetCommand::Render { name, parameters } => {
            let rendered: Rendered = client.post(&format!("snippets/{name}/render"), &arguments(parameters)?).await?;
            printer.result(&rendered, |rendered| rendered.code.clone());
            Ok(())
        }
    }
}

pub fn arguments(args: ParameterArgs) -> Result<Arguments, Problem> {
    let values = args.params.as_deref().map(serde_json::from_str).transpose().map_err(|error| {
        Problem::invalid(format!("--params is not a JSON object: {error}"), r#"Write it as '{"count": 5}'."#)
    })?;
    template::check_integers(args.params.as_deref().unwrap_or_default(), "--params")?;
    let texts = args.param.iter().map(|pair| match pair.split_once('=') {
        Some((name, text)) => Ok((name.to_owned(), text.to_owned())),
        None => Err(Problem::invalid(format!("--param {pair} has no value"), "Write it as --param KEY=VALUE.")),
    });
    Ok(Arguments { parameters: values.unwrap_or_default(), parameter_texts: texts.collect::<Result<_, _>>()? })
}
