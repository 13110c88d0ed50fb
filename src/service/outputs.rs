//! Listing and reading what runs have written.

use super::{Actor, Service};
use crate::model::{Code, ListedOutput, Name, Output, Page, Paging, Problem, RelativePath, RunFilter, RunSummary};
use crate::store::Slice;

impl Service {
    /// The newest run's first. A cursor is a run's id and the number of its outputs that have been listed.
    pub async fn outputs(
        &self,
        actor: &Actor,
        filter: RunFilter,
        paging: &Paging,
    ) -> Result<Page<ListedOutput>, Problem> {
        let (size, filter) = (paging.size()?, own_runs(actor, filter)?);
        let resumed = paging.cursor.as_deref().and_then(|cursor| cursor.split_once('.'));
        // No id has a tilde, so this takes the cursor's own run in.
        let mut before = resumed.map(|(id, _)| format!("{id}~"));
        let mut found = Vec::new();
        while found.len() <= size
            && let Some(run) = self.store.newest_run_with_outputs(&actor.workspace, &filter, before.as_deref()).await?
        {
            let index = self.store.output_index(&run).await?;
            let RunSummary { id, chat, message, .. } = run;
            let listed = resumed.filter(|&(run, _)| run == &*id).and_then(|(_, count)| count.parse().ok()).unwrap_or(0);
            found.extend(index.outputs().zip(1..).skip(listed).take(size + 1).map(|(output, count)| {
                (
                    ListedOutput {
                        run: id.clone(),
                        chat: chat.clone(),
                        message: message.clone(),
                        output: output.clone(),
                    },
                    count,
                )
            }));
            before = Some(id.to_string());
        }
        let Page { items, next } = Page::first_of(found, size, |(listed, count)| format!("{}.{count}", listed.run));
        Ok(Page { items: items.into_iter().map(|(listed, _)| listed).collect(), next })
    }

    pub async fn output(&self, actor: &Actor, id: &Name, path: &RelativePath) -> Result<(Output, Slice), Problem> {
        let run = self.find_summary(actor, id).await?;
        let index = self.store.output_index(&run).await?;
        let (output, offset) = index.find(&run, path)?;
        Ok((output.clone(), self.store.slice(id, *offset, output.size)))
    }

    /// The bytes of all of a run's outputs, end to end, in the order of its record.
    pub async fn pack(&self, actor: &Actor, id: &Name) -> Result<Slice, Problem> {
        let run = self.find_summary(actor, id).await?;
        Ok(self.store.slice(id, 0, self.store.output_index(&run).await?.pack_bytes))
    }
}

pub(super) fn own_runs(actor: &Actor, filter: RunFilter) -> Result<RunFilter, Problem> {
    if filter.agent.is_some() && !actor.sees_work_of(&filter.agent) {
        return Err(Problem::new(Code::Forbidden, "an agent sees only its own work", "Leave `agent` out."));
    }
    Ok(RunFilter { agent: filter.agent.or_else(|| actor.agent.clone()), ..filter })
}
