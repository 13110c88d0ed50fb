//! `hotbed snippet`, `module` and `workspace`.

use std::fmt::Display;
use std::str::FromStr;

use reqwest::Method;
use serde_json::json;

use super::args::{ParameterArgs, SnippetCommand, StoredCommand};
use super::client::Client;
use super::console::{Console, table};
use crate::model::{Arguments, Definition, Kind, Problem};
use crate::template;

pub async fn run<N>(
    client: &Client<'_>,
    kind: Kind,
    command: StoredCommand<N>,
    console: &Console,
) -> Result<(), Problem>
where
    N: FromStr<Err = Problem> + Display + Clone + Send + Sync,
{
    let path = format!("definitions/{kind:?}");
    match command {
        StoredCommand::List => {
            let all: Vec<Definition> = client.call(Method::GET, &path, &()).await?;
            console.result(&all, |all| table(all.iter().map(row)));
        }
        StoredCommand::Show { name } => {
            let definition: Definition = client.call(Method::GET, &format!("{path}/{name}"), &()).await?;
            console.result(&definition, |definition| {
                serde_yaml::to_string(definition).expect("definitions are plain data")
            });
        }
        StoredCommand::Delete { name } => {
            let definition: Definition = client.call(Method::DELETE, &format!("{path}/{name}"), &()).await?;
            console.result(&definition, |_| format!("deleted {name}"));
        }
    }
    Ok(())
}

fn row(definition: &Definition) -> [String; 4] {
    let [first, second, third] = match definition {
        Definition::Snippet(snippet) => {
            [format!("{:?}", snippet.mode).to_lowercase(), snippet.environment.to_string(), snippet.description.clone()]
        }
        Definition::Workspace(workspace) if !workspace.custom_environments => {
            ["no custom environments".to_owned(), String::new(), String::new()]
        }
        _ => Default::default(),
    };
    [definition.key().1, first, second, third]
}

pub async fn snippet(client: &Client<'_>, command: SnippetCommand, console: &Console) -> Result<(), Problem> {
    match command {
        SnippetCommand::Stored(command) => run(client, Kind::Snippet, command, console).await,
        SnippetCommand::Render { name, parameters } => {
            let code: String = client.post(&format!("snippets/{name}/render"), &arguments(parameters)?).await?;
            console.result(&json!({"code": code}), |_| code.clone());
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
    Ok(Arguments { values: values.unwrap_or_default(), texts: texts.collect::<Result<_, _>>()? })
}
