//! `hotbed apply`.

use super::args::ApplyArgs;
use super::console::{Console, table};
use crate::client::Client;
use crate::definitions;
use crate::model::{Applied, ApplyRequest, Problem};

pub async fn run(client: &Client, args: ApplyArgs, console: &Console) -> Result<(), Problem> {
    let documents = definitions::files::load(&args.paths)?;
    // Even with --prune: a mistyped or empty folder must not delete everything.
    if documents.is_empty() {
        let hint = "Name YAML files that have `kind` and `name`, or folders with such .yaml or .yml files.";
        return Err(Problem::invalid("there are no definitions in those paths", hint));
    }
    let request = ApplyRequest { documents, dry_run: args.dry_run, prune: args.prune, locked: args.locked };
    let applied: Applied = client.post("apply", &request).await?;
    console.result(&applied, |applied| {
        table(applied.changes.iter().map(|change| {
            [
                change.action.to_string(),
                change.kind.to_string(),
                format!("{}/{}", change.workspace, change.name),
                change.fields.join(", "),
            ]
        }))
    });
    applied.notes.iter().for_each(|note| console.note(note));
    if applied.dry_run {
        console.note("this was a dry run, so nothing was changed");
    }
    Ok(())
}
