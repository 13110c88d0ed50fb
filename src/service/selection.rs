//! Choosing an environment for a task.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::catalog::Catalog;
use super::{Actor, Service};
use crate::model::{Code, Guide, MAX_CODE_BYTES, Mode, Problem, Requirement, Selection, Snippet, Task};
use crate::select::{Embedder, Index, Profile};
use crate::updates::Updates;

const MAX_TASK_BYTES: usize = 64 << 10;

impl Service {
    pub async fn select(&self, actor: &Actor, task: Task, updates: &Updates) -> Result<Selection, Problem> {
        if task.task.len() > MAX_TASK_BYTES {
            return Err(Problem::new(
                Code::LimitExceeded,
                "the task is longer than 64 KB",
                "Say it in a few sentences.",
            ));
        }
        if task.code.as_ref().is_some_and(|code| code.len() > MAX_CODE_BYTES) {
            return Err(crate::text::too_long("the code"));
        }
        let task = Task { code: task.code.map(crate::python::without_fence), ..task };
        let catalog = self.catalog(&actor.workspace).await?;
        let view = catalog.view(actor)?;
        view.check_may_run_code()?;
        let allowed: BTreeSet<_> = view.environments().map(|environment| environment.definition.name.clone()).collect();
        // With nothing to choose between, no model is worth fetching.
        let embedder = match allowed.len() {
            1 => None,
            _ => self.stopping.run_until_cancelled(self.embedders.get(updates)).await,
        };
        let lack = embedder.clone().and_then(Result::err);
        let embedder = embedder.and_then(Result::ok);
        let used_model = embedder.is_some();

        let index = catalog.indexes[usize::from(used_model)]
            .get_or_try_init(|| self.index(&catalog, embedder.clone()))
            .await?
            .clone();
        let choice = on_own_thread(move || index.choose(&task, &allowed, embedder.as_deref())).await?;
        let environment = choice.candidates[0].name.clone();
        let guides =
            view.snippets().filter(|snippet| snippet.mode == Mode::Guide && snippet.environment == environment);
        let guide = |snippet: &Snippet| Guide {
            name: snippet.name.clone(),
            description: snippet.description.clone(),
            code: snippet.code.clone().unwrap_or_default(),
        };
        Ok(Selection {
            reason: match lack {
                Some(why) => format!("{} Chosen without the embedding model, because {why}.", choice.reason),
                None => choice.reason,
            },
            instructions: catalog.environment(&environment)?.definition.instructions.clone(),
            snippets: guides.map(guide).collect(),
            candidates: choice.candidates,
            environment,
            used_model,
        })
    }

    async fn index(&self, catalog: &Catalog, embedder: Option<Arc<Embedder>>) -> Result<Arc<Index>, Problem> {
        let mut profiles = Vec::new();
        for environment in catalog.environments().collect::<Vec<_>>() {
            let definition = &environment.definition;
            let mut installed = environment.packages.clone();
            for ancestor in environment.lineage().collect::<Vec<_>>() {
                installed.extend(
                    self.known_lock(&catalog.workspace, ancestor).await?.into_iter().flat_map(|lock| lock.pins),
                );
            }
            // What it merely inherits from `default` says nothing about it.
            let own = environment.lineage().filter(|found| !found.definition.name.is_default());
            let modules = definition.modules.iter().map(|module| module.import_name());
            profiles.push(Profile {
                name: definition.name.clone(),
                description: definition.description.clone(),
                examples: definition.examples.clone(),
                file_types: definition.file_types.clone(),
                packages: own.flat_map(|found| &found.definition.packages).map(Requirement::distribution).collect(),
                installed: installed.iter().map(Requirement::distribution).collect(),
                modules: modules
                    .chain(environment.preload.iter().map(|module| &**module))
                    .map(str::to_lowercase)
                    .collect(),
            });
        }
        on_own_thread(move || Index::new(profiles, embedder.as_deref())).await.map(Arc::new)
    }
}

async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> candle_core::Result<T> + Send + 'static,
) -> Result<T, Problem> {
    let hint = "Set HOTBED_MODEL to a sentence-embedding model of the BERT family, or to none.";
    let failed = |error: &dyn std::error::Error| Problem::caused_by(Code::ServiceUnavailable, error, hint);
    tokio::task::spawn_blocking(work).await.map_err(|panic| failed(&panic))?.map_err(|error| failed(&error))
}
