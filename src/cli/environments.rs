//! `hotbed env`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use super::insights;
use super::printer::{Printer, fields, table};
use super::stored::{self, StoredCommand};
use crate::client::Client;
use crate::definitions;
use crate::model::{
    Addition, Build, Code, EnvironmentInfo, Kind, Lock, LockRequest, Locked, Name, Problem, Pruned, Report,
    Requirement, SystemPackage, Time,
};

#[derive(clap::Subcommand)]
pub enum EnvCommand {
    /// List environments
    List,
    /// Show an environment
    Show { name: Name },
    /// Build an environment's image, unless it is cached
    Build { name: Name },
    /// Build an environment, import each package and test the limits from inside a sandbox
    Verify {
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        name: Option<Name>,
        /// Verify every environment of the workspace
        #[arg(long)]
        all: bool,
        /// Test the limits at their real sizes, which takes as long as the time limit
        #[arg(long)]
        full: bool,
    },
    /// List the modules and programs that runs did not find, and the packages that they installed
    Missing {
        #[arg(long, value_name = "TIME", default_value = "30d")]
        since: Time,
    },
    /// Add packages to an environment, build it and verify it. If that fails, nothing is changed.
    Add {
        name: Name,
        #[arg(value_name = "PACKAGE", required_unless_present = "system")]
        packages: Vec<Requirement>,
        /// A Debian package; may be repeated
        #[arg(long, value_name = "PACKAGE")]
        system: Vec<SystemPackage>,
    },
    /// Write NAME.lock, with every version and hash, beside each environment's YAML
    Lock {
        /// YAML files or folders, or the name of an environment that has been applied
        #[arg(required = true, value_name = "PATH|NAME")]
        targets: Vec<PathBuf>,
        /// Take the newest versions, not those already locked
        #[arg(long)]
        upgrade: bool,
    },
    /// Remove the images that this service built and no environment needs
    Prune,
    /// Delete an environment that nothing needs
    Delete { name: Name },
}

/// Returns the exit status.
pub async fn run(client: &Client, command: EnvCommand, printer: &Printer) -> Result<u8, Problem> {
    match command {
        EnvCommand::List => printer.result(&all(client).await?, |all| {
            table(all.iter().map(|info| [info.name.to_string(), info.description.clone()]))
        }),
        EnvCommand::Show { name } => printer.result(&one(client, &name).await?, show),
        EnvCommand::Build { name } => {
            let build: Build = client.follow(&format!("environments/{name}/build"), &()).await?;
            printer.note(format_args!("`{name}` {}", if build.cached { "is up to date" } else { "is built" }));
            printer.result(&build, |build| build.image.clone());
        }
        EnvCommand::Verify { name: Some(name), full, .. } => {
            return Ok(printer.report(&verify(client, &name, full).await?));
        }
        EnvCommand::Verify { name: None, full, .. } => {
            return Ok(printer.report(&verify_all(client, full, printer).await?));
        }
        EnvCommand::Missing { since } => {
            printer.result(&client.get(&format!("libraries?since={since}")).await?, |all: &Vec<_>| {
                insights::libraries(all)
            });
        }
        EnvCommand::Add { name, packages, system } => {
            let addition = Addition { packages, system_packages: system };
            return Ok(printer.report(&client.follow(&format!("environments/{name}/add"), &addition).await?));
        }
        EnvCommand::Lock { targets, upgrade } => {
            let written = lock(client, targets, upgrade).await?;
            if written.is_empty() {
                printer.note("no environment there has packages of its own, so there is nothing to lock");
            }
            printer.result(&json!({"written": written}), |_| table(written.iter().map(|path| [path.clone()])));
        }
        EnvCommand::Prune => {
            let pruned: Pruned = client.post("prune", &()).await?;
            printer.note(format_args!("images removed: {}", pruned.removed.len()));
            printer.result(&pruned, |pruned| pruned.removed.join("\n"));
        }
        EnvCommand::Delete { name } => {
            stored::run(client, Kind::Environment, StoredCommand::Delete { name }, printer).await?
        }
    }
    Ok(0)
}

async fn all(client: &Client) -> Result<Vec<EnvironmentInfo>, Problem> {
    client.list("environments").await
}

async fn one(client: &Client, name: &Name) -> Result<EnvironmentInfo, Problem> {
    client.get(&format!("environments/{name}")).await
}

async fn verify(client: &Client, name: &Name, full: bool) -> Result<Report, Problem> {
    client.follow(&format!("environments/{name}/verify?full={full}"), &()).await
}

/// One environment's failure does not keep the others from being verified.
async fn verify_all(client: &Client, full: bool, printer: &Printer) -> Result<Report, Problem> {
    let mut merged = Report::default();
    for EnvironmentInfo { name, .. } in all(client).await? {
        printer.note(format_args!("Verifying `{name}`"));
        match verify(client, &name, full).await {
            Ok(report) => {
                for check in report.checks {
                    merged.add(
                        format!("{name}: {}", check.name),
                        if check.passed { Ok(check.detail) } else { Err(check.detail) },
                    );
                }
            }
            Err(problem) => {
                let step = if problem.code == Code::BuildFailed { "build" } else { "run" };
                merged.add(format!("{name}: {step}"), Err(format!("{}\n{}", problem.message, problem.hint)));
            }
        }
    }
    Ok(merged)
}

/// Returns the files that it wrote.
async fn lock(client: &Client, mut targets: Vec<PathBuf>, upgrade: bool) -> Result<Vec<String>, Problem> {
    let only: Option<Name> = match &targets[..] {
        [target] if !target.exists() && target.extension().is_none_or(|end| end != "yaml" && end != "yml") => {
            target.to_str().and_then(|name| name.parse().ok())
        }
        _ => None,
    };
    if let Some(name) = &only {
        let built_in =
            || Problem::invalid(format!("`{name}` was not applied from a file"), "Name a YAML file to lock.");
        targets = vec![one(client, name).await?.source.ok_or_else(built_in)?];
    }
    let request = LockRequest { documents: definitions::files::load(&targets)?, only, upgrade };
    let locks: Vec<Locked> = client.follow("locks", &request).await?;
    let mut files = BTreeMap::new();
    for Locked { name, document, lock } in &locks {
        let path = definitions::files::lock_path(&request.documents[*document].origin, name).display().to_string();
        if files.insert(path.clone(), lock).is_some_and(|other| other != lock) {
            let message =
                format!("two workspaces' environments named `{name}` differ, and would both be locked in {path}");
            return Err(Problem::invalid(message, "Put each workspace's files in a folder of their own."));
        }
    }
    let write = |(path, lock): (String, &Lock)| match std::fs::write(&path, lock.file_text()) {
        Ok(()) => Ok(path),
        Err(error) => Err(Problem::invalid(format!("cannot write {path}: {error}"), "Check the folder's permissions.")),
    };
    files.into_iter().map(write).collect()
}

fn show(info: &EnvironmentInfo) -> String {
    let limits = info.limits;
    let limits = format!(
        "memory {}, storage {}, time {}, {} cores, {} processes",
        limits.memory, limits.storage, limits.timeout, limits.cpus, limits.processes
    );
    fields([
        ("name", info.name.to_string()),
        ("description", info.description.clone()),
        ("instructions", list(&info.instructions)),
        ("image", info.image.clone().unwrap_or_else(|| "not built yet".to_owned())),
        ("image size", list(info.image_bytes.map(crate::model::Size))),
        ("build error", list(&info.build_error)),
        ("extends", list(&info.extends)),
        ("packages", list(info.packages.iter().map(|package| package.without_hashes()))),
        ("system packages", list(&info.system_packages)),
        ("preload", list(&info.preload)),
        ("secrets", list(info.secrets.iter().map(|secret| secret.name()))),
        ("modules", list(&info.modules)),
        ("limits", limits),
        ("network", info.network.to_string()),
        ("source", list(info.source.iter().map(|path| path.display()))),
    ])
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
