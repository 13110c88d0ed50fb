//! Prints failures, refusals and wanted libraries.

use super::printer::{fields, table};
use crate::model::{Failures, LibraryKind, RefusedRequest, Tally, WantedLibrary};
use crate::text::printable;

pub fn failures(failures: &Failures) -> String {
    let tallies = |tallies: &[Tally]| {
        table(
            tallies
                .iter()
                .map(|Tally { name, runs }| [runs.to_string(), printable(name.as_deref().unwrap_or("an admin"))]),
        )
    };
    let is_partial = if failures.is_partial { "only the newest 2,000 of each status" } else { "" };
    fields([
        ("by cause", tallies(&failures.by_cause)),
        ("by agent", tallies(&failures.by_agent)),
        ("by environment", tallies(&failures.by_environment)),
        ("counted", is_partial.to_owned()),
        ("warm", format!("{} of the newest {} runs found a warm sandbox", failures.started_warm, failures.started)),
    ])
}

pub fn refusals(refusals: &[RefusedRequest]) -> String {
    let heading = ["TIME", "WHO", "WHAT", "WHY"].map(str::to_owned);
    table([heading].into_iter().chain(refusals.iter().map(|refusal| {
        let who = refusal.agent.as_ref().map_or_else(|| refusal.role.to_string(), ToString::to_string);
        [refusal.at.to_string(), who, refusal.route.clone(), printable(&refusal.message)]
    })))
}

pub fn libraries(libraries: &[WantedLibrary]) -> String {
    let heading = ["RUNS", "WHAT", "NAME", "ENVIRONMENT", "PACKAGE", "LATEST RUN"].map(str::to_owned);
    table([heading].into_iter().chain(libraries.iter().map(|library| {
        let what = match library.kind {
            LibraryKind::MissingModule => "missing module",
            LibraryKind::MissingProgram => "missing program",
            LibraryKind::Installed => "installed",
        };
        let package = library.package.as_deref().unwrap_or("unknown");
        [&library.runs.to_string(), what, &library.name, &library.environment, package, &library.latest_run]
            .map(printable)
    })))
}
