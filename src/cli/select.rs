//! `hotbed select`.

use std::path::PathBuf;

use super::printer::{Printer, fields};
use super::script;
use crate::client::Client;
use crate::model::{Problem, Selection, Task};

pub async fn run(
    client: &Client,
    task: String,
    code: Option<PathBuf>,
    files: Vec<String>,
    printer: &Printer,
) -> Result<(), Problem> {
    let code = code.as_deref().map(script::read).transpose()?;
    printer.result(&client.follow("select", &Task { task, code, files }).await?, |selection: &Selection| {
        let candidates =
            selection.candidates.iter().map(|candidate| format!("{} {:.2}", candidate.name, candidate.score));
        let guides = selection
            .snippets
            .iter()
            .map(|guide| ("guide", format!("{}: {}\n{}", guide.name, guide.description, guide.code)));
        let rows = [
            ("environment", selection.environment.to_string()),
            ("reason", selection.reason.clone()),
            ("candidates", candidates.collect::<Vec<_>>().join(", ")),
            ("instructions", selection.instructions.clone().unwrap_or_default()),
        ];
        fields(rows.into_iter().chain(guides))
    });
    Ok(())
}
