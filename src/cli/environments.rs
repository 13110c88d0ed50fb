//! `hotbed env`.

use reqwest::Method;

use super::args::EnvCommand;
use super::client::Client;
use super::console::{Console, fields, table};
use crate::model::{Build, EnvironmentInfo, Problem};

/// Returns the exit status.
pub async fn run(client: &Client<'_>, command: EnvCommand, console: &Console) -> Result<u8, Problem> {
    match command {
        EnvCommand::List => {
            let all: Vec<EnvironmentInfo> = client.call(Method::GET, "environments", &()).await?;
            console.result(&all, |all| table(all.iter().map(|info| [info.name.to_string(), info.description.clone()])));
        }
        EnvCommand::Show { name } => {
            console.result(&client.call(Method::GET, &format!("environments/{name}"), &()).await?, show);
        }
        EnvCommand::Build { name } => {
            let build: Build = client.follow(Method::POST, &format!("environments/{name}/build"), &()).await?;
            console.note(format_args!("`{name}` {}", if build.cached { "is up to date" } else { "is built" }));
            console.result(&build, |build| build.image.clone());
        }
        EnvCommand::Verify { name, full } => {
            let path = format!("environments/{name}/verify");
            return Ok(console.report(&client.follow(Method::POST, &path, &[("full", full)]).await?));
        }
    }
    Ok(0)
}

fn show(info: &EnvironmentInfo) -> String {
    let limits = info.limits;
    fields([
        ("name", info.name.to_string()),
        ("description", info.description.clone()),
        ("instructions", info.instructions.clone().unwrap_or_default()),
        ("image", info.image.clone()),
        ("packages", list(&info.packages)),
        ("system packages", list(&info.system_packages)),
        ("preload", list(&info.preload)),
        (
            "limits",
            format!(
                "memory {}, storage {}, time {}, {} cores, {} processes",
                limits.memory, limits.storage, limits.timeout, limits.cpus, limits.processes
            ),
        ),
    ])
}

fn list(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
