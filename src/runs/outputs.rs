//! Listing and reading the files that runs have written.

use std::sync::Arc;

use tokio::io::AsyncReadExt;

use super::records::{Records, visible_to};
use crate::auth::Actor;
use crate::context::Context;
use crate::model::{ListedOutput, Name, Output, Page, Paging, Problem, RelativePath, RunFilter};
use crate::store::Slice;

pub struct Outputs {
    pub(super) context: Arc<Context>,
    pub(super) records: Arc<Records>,
}

impl Outputs {
    /// The newest run's outputs come first. A cursor is a run's id and how many of its outputs have been listed.
    pub async fn list(&self, actor: &Actor, filter: RunFilter, paging: &Paging) -> Result<Page<ListedOutput>, Problem> {
        let store = &self.context.store;
        let size = paging.size()?;
        let filter = visible_to(actor, filter)?;
        let cursor = paging.cursor.as_deref().and_then(|cursor| cursor.split_once('.'));
        // A tilde sorts after every character of an id, so the search starts with the cursor's own run.
        let mut before = cursor.map(|(id, _)| format!("{id}~"));
        let mut found = Vec::new();
        while found.len() <= size
            && let Some(run) = store.newest_run_with_outputs(&actor.workspace, &filter, before.as_deref()).await?
        {
            let already_listed = match cursor {
                Some((id, count)) if id == &*run.id => count.parse().unwrap_or(0),
                _ => 0,
            };
            let index = store.output_index(&run).await?;
            for (output, count) in index.outputs().zip(1..).skip(already_listed).take(size + 1) {
                let listed = ListedOutput {
                    run: run.id.clone(),
                    chat: run.chat.clone(),
                    message: run.message.clone(),
                    output: output.clone(),
                };
                found.push((listed, count));
            }
            before = Some(run.id.to_string());
        }
        let Page { items, next } = Page::first_of(found, size, |(listed, count)| format!("{}.{count}", listed.run));
        Ok(Page { items: items.into_iter().map(|(listed, _)| listed).collect(), next })
    }

    /// Only for an output that is known to be small.
    pub async fn read(&self, actor: &Actor, run: &Name, path: &RelativePath) -> Result<Vec<u8>, Problem> {
        let (_, stored) = self.get(actor, run, path).await?;
        let mut bytes = Vec::new();
        stored.open().await?.read_to_end(&mut bytes).await.map_err(crate::store::StoreError::from)?;
        Ok(bytes)
    }

    pub async fn get(&self, actor: &Actor, id: &Name, path: &RelativePath) -> Result<(Output, Slice), Problem> {
        let run = self.records.find_summary(actor, id).await?;
        let index = self.context.store.output_index(&run).await?;
        let (output, offset) = index.find(&run, path)?;
        Ok((output.clone(), self.context.store.slice(id, *offset, output.size)))
    }

    /// The bytes of all of a run's outputs, one after another, in the order of its record.
    pub async fn pack(&self, actor: &Actor, id: &Name) -> Result<Slice, Problem> {
        let run = self.records.find_summary(actor, id).await?;
        Ok(self.context.store.slice(id, 0, self.context.store.output_index(&run).await?.pack_bytes))
    }
}
