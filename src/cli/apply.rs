//! `hotbed apply`.

use std::path::PathBuf;

use super::printer::{Printer, table};
use crate::client::Client;
use crate::definitions;
use crate::model::{Applied, ApplyRequest, Problem};

#[derive(clap::Args)]
pub struct ApplyArgs {
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Show the changes, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// Delete what the files do not define, in the workspaces that they fill
    #[arg(long)]
    pub prune: bool,
    /// Refuse an environment whose lock file is missing or no longer fits
    #[arg(long)]
    pub locked: bool,
}

pub async fn run(client: &Client, args: ApplyArgs, printer: &Printer) -> Result<(), Problem> {
    let documents = definitions::files::load(&args.paths)?;
    // This matters most with --prune, where a mistyped or empty folder must not delete everything.
    if documents.is_empty() {
        let hint = "Name YAML files that have `kind` and `name`, or folders with such .yaml or .yml files.";
        return Err(Problem::invalid("there are no definitions in those paths", hint));
    }
    let request = ApplyRequest { documents, dry_run: args.dry_run, prune: args.prune, locked: args.locked };
    let applied: Applied = client.post("apply", &request).await?;
    printer.result(&applied, |applied| {
        table(applied.changes.iter().map(|change| {
            [
                change.action.to_string(),
                change.kind.to_string(),
                format!("{}/{}", change.workspace, change.name),
                change.fields.join(", "),
            ]
        }))
    });
    for note in &applied.notes {
        printer.note(note);
    }
    if applied.dry_run {
        printer.note("this was a dry run, so nothing was changed");
    }
    Ok(())
}
