//! Chooses an environment for a task.

mod download;
mod embedder;
#[cfg(test)]
mod fit;
mod index;
mod meaning;
mod packages;
mod profile;

pub use packages::{has_module, known_provider_of};

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::OnceCell;

use embedder::{Embedder, Embedders};
use index::Index;
use profile::Profile;

use crate::auth::Actor;
use crate::context::{Attached, Context};
use crate::definitions::{Catalog, Catalogs, View};
use crate::images::Images;
use crate::model::{Code, Guide, MAX_CODE_BYTES, Mode, Name, Problem, Requirement, Selection, Snippet, Task};
use crate::updates::Updates;

const MAX_TASK_BYTES: usize = 64 << 10;
const SHOWN_CANDIDATES: usize = 5;

pub struct Selector {
    context: Arc<Context>,
    catalogs: Arc<Catalogs>,
    images: Arc<Images>,
    embedders: Embedders,
    indexes: Attached<Catalog, Indexes>,
}

/// A workspace's indexes, with and without the embedding model. Each is built on first use.
#[derive(Default)]
struct Indexes {
    with_model: OnceCell<Arc<Index>>,
    without_model: OnceCell<Arc<Index>>,
}

impl Selector {
    pub fn new(context: &Arc<Context>, catalogs: &Arc<Catalogs>, images: &Arc<Images>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            catalogs: catalogs.clone(),
            images: images.clone(),
            embedders: Embedders::new(context.state_folder.clone()),
            indexes: Attached::default(),
        })
    }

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
        let catalog = self.catalogs.get(&actor.workspace).await?;
        let view = View::new(&catalog, actor)?;
        view.check_may_run_code()?;
        let allowed: BTreeSet<_> = view.environments().map(|environment| environment.definition.name.clone()).collect();
        // With only one environment to choose from, the model is not worth downloading.
        let embedder = match allowed.len() {
            1 => None,
            _ => self.context.stopping.run_until_cancelled(self.embedders.get(updates)).await,
        };
        let why_no_model = embedder.clone().and_then(Result::err);
        let embedder = embedder.and_then(Result::ok);
        let used_model = embedder.is_some();

        let indexes = self.indexes.of(&catalog);
        let index = if used_model { &indexes.with_model } else { &indexes.without_model };
        let index = index.get_or_try_init(|| self.build_index(&catalog, embedder.clone())).await?.clone();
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
            reason: match why_no_model {
                Some(why) => format!("{} Chosen without the embedding model, because {why}.", choice.reason),
                None => choice.reason,
            },
            instructions: catalog.environment(&environment)?.definition.instructions.clone(),
            snippets: guides.map(guide).collect(),
            candidates: choice.candidates.into_iter().take(SHOWN_CANDIDATES).collect(),
            environment,
            used_model,
        })
    }

    /// Finds one of the caller's environments that has imports which `usual` lacks, and says why. It needs no model.
    pub async fn provider_of(
        &self,
        catalog: &Arc<Catalog>,
        view: &View<'_>,
        usual: &Name,
        imports: &[String],
    ) -> Result<Option<(Name, String)>, Problem> {
        if imports.is_empty() {
            return Ok(None);
        }
        let indexes = self.indexes.of(catalog);
        let index = indexes.without_model.get_or_try_init(|| self.build_index(catalog, None)).await?;
        Ok(index.provider_of(imports, usual, |name| view.environment(name).is_ok()))
    }

    async fn build_index(&self, catalog: &Catalog, embedder: Option<Arc<Embedder>>) -> Result<Arc<Index>, Problem> {
        let mut profiles = Vec::new();
        for environment in catalog.environments().collect::<Vec<_>>() {
            let definition = &environment.definition;
            let mut installed = environment.packages.clone();
            for ancestor in environment.lineage().collect::<Vec<_>>() {
                installed.extend(
                    self.images
                        .recipes
                        .known_lock(&catalog.workspace, ancestor)
                        .await?
                        .into_iter()
                        .flat_map(|lock| lock.pins),
                );
            }
            // Packages inherited from `default` are left out, because they say nothing about the environment's purpose.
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
