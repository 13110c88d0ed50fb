//! `hotbed doctor`: says whether this engine or cluster can serve, and how each cap is enforced on it.

use std::sync::Arc;
use std::time::Duration;

use crate::auth::Operator;
use crate::context::Context;
use crate::guest::{Scratch, Spec};
use crate::images::{Images, Recipe};
use crate::model::{Code, Environment, Limits, Problem, Report};
use crate::sandboxes::Sandboxes;
use crate::updates::Updates;

const START_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Doctor {
    pub(crate) context: Arc<Context>,
    pub(crate) images: Arc<Images>,
    pub(crate) sandboxes: Arc<Sandboxes>,
}

impl Doctor {
    pub async fn examine(&self, _: &Operator, updates: &Updates) -> Report {
        let Context { config, store, .. } = &*self.context;
        let explain = |error| Problem::from(error).with_hint_below();
        let mut report = Report::default();
        self.examine_backend(&mut report, updates).await;
        if config.files.is_some() {
            report.add("files", store.try_packs().await.map_err(explain));
        }
        if store.is_shared() {
            let living = store.living_replicas().await.map_err(explain);
            report.add("replicas", living.map(|living| format!("{} on Postgres", living.len())));
        }
        report
    }

    async fn examine_backend(&self, report: &mut Report, updates: &Updates) {
        let ceiling = self.context.config.ceiling();
        let backend = match self.sandboxes.backend().await {
            Ok(backend) => backend,
            Err(problem) => return report.add(self.sandboxes.backend_name(), Err(problem.with_hint_below())),
        };
        let Some(enforcement) = backend.diagnose(ceiling, report).await else { return };
        report.add("memory", Ok(enforcement.memory));
        let storage = self.start_trial_sandbox(updates).await.map(|scratch| match scratch {
            Scratch::Disk => format!("up to {}, held by {}", ceiling.storage, enforcement.disk),
            Scratch::Memory { because } => format!(
                "up to {}, held by a tmpfs, so files count towards the memory cap too. No disk is used because {because}",
                ceiling.storage
            ),
        });
        report.add("storage", storage.map_err(Problem::with_hint_below));
        report.add("time", Ok(format!("up to {}, held by the service's clock", ceiling.timeout)));
        report.add("cpu", Ok(enforcement.cpu));
        report.add("processes", Ok(enforcement.processes));
        if let Some(network) = enforcement.network {
            report.add("network", Ok(network.to_owned()));
        }
        if let Some(builder) = self.images.delivery.describe_builder().await.transpose() {
            report.add("builder", builder.map_err(Problem::with_hint_below));
        }
    }

    /// Only a sandbox that has started shows which kind of scratch space works here.
    async fn start_trial_sandbox(&self, updates: &Updates) -> Result<Scratch, Problem> {
        let image = self.images.delivery.deliver(&Recipe::base(), updates).await?.image;
        let limits = Limits { cpus: 1, ..self.context.config.ceiling() };
        let spec = Spec::new(&Environment::default(), image, Default::default(), limits);
        let started = tokio::time::timeout(START_TIMEOUT, self.sandboxes.start(spec, updates)).await.map_err(|_| {
            Problem::new(Code::SandboxFailed, "no sandbox started within a minute", "Make room for one, or try again.")
        })?;
        Ok(started?.scratch)
    }
}
