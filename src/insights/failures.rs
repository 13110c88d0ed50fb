//! Breaks a workspace's failed runs down by cause, agent and environment.

use std::collections::BTreeMap;

use crate::model::{Failures, Name, RunFilter, RunSummary, Status, Tally, Time};
use crate::store::{Store, StoreError};

/// For each status, and for the runs that say how many were warm.
const MOST_READ: usize = 2000;
const MAX_TALLIES: usize = 20;
const STATUSES: [Status; 6] =
    [Status::Failed, Status::TimedOut, Status::MemoryExceeded, Status::StorageExceeded, Status::Denied, Status::Lost];

pub async fn since(store: &Store, workspace: &Name, since: Time) -> Result<Failures, StoreError> {
    let newest = async |status| {
        let filter = RunFilter { status, since: Some(since), ..RunFilter::default() };
        store.runs(workspace, &filter, None, MOST_READ).await
    };
    let (mut failed, mut is_partial) = (Vec::new(), false);
    for status in STATUSES {
        let runs = newest(Some(status)).await?;
        is_partial |= runs.len() == MOST_READ;
        failed.extend(runs);
    }
    let starts: Vec<_> = newest(None).await?.iter().filter_map(|run| run.was_warm).collect();
    // A timeout in a session is an exception too, but its status says more.
    let cause = |run: &RunSummary| {
        run.exception_type.clone().filter(|_| run.status == Status::Failed).or_else(|| Some(run.status.to_string()))
    };
    Ok(Failures {
        by_cause: tally(&failed, cause),
        by_agent: tally(&failed, |run| run.agent.as_ref().map(Name::to_string)),
        by_environment: tally(&failed, |run| Some(run.environment.to_string())),
        is_partial,
        started: starts.len() as u64,
        started_warm: starts.iter().filter(|was_warm| **was_warm).count() as u64,
    })
}

/// The most frequent come first.
fn tally(runs: &[RunSummary], name_of: impl Fn(&RunSummary) -> Option<String>) -> Vec<Tally> {
    let mut counts = BTreeMap::new();
    for run in runs {
        *counts.entry(name_of(run)).or_default() += 1;
    }
    let mut tallies: Vec<_> = counts.into_iter().map(|(name, runs)| Tally { name, runs }).collect();
    tallies.sort_by_key(|tally| std::cmp::Reverse(tally.runs));
    tallies.truncate(MAX_TALLIES);
    tallies
}
