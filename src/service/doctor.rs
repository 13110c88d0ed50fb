//! Says whether this engine can serve, and how each cap is held on it.

use std::sync::Arc;

use super::{Actor, Operator, Service};
use crate::engine::{Engine, EngineError};
use crate::image::Recipe;
use crate::model::{Environment, Limits, Name, Problem, Report, Size};
use crate::sandbox::{Scratch, Spec};
use crate::updates::Updates;

impl Service {
    /// Whether a run could be served now: the engine answers and can cap it, and the store can be read.
    pub async fn check_ready(&self, actor: &Actor) -> Result<(), Problem> {
        self.check_open_for_runs(actor)?;
        let engine = &self.connected().await?.engine;
        engine.docker.ping().await.map_err(EngineError::during("answer"))?;
        engine.check_caps()?;
        Ok(self.store.ping().await?)
    }

    pub async fn doctor(self: &Arc<Self>, _: &Operator, updates: &Updates) -> Report {
        let mut report = Report::default();
        let explain = |problem: Problem| format!("{}\n{}", problem.message, problem.hint);
        let engine = match self.connected().await {
            Ok(connected) => &connected.engine,
            Err(problem) => {
                report.add("engine", Err(explain(problem)));
                return report;
            }
        };
        let version = engine.info.server_version.as_deref().unwrap_or("of unknown version");
        report.add("engine", Ok(format!("{version}, API {}, at {}", engine.docker.client_version(), engine.address)));
        if let Err(problem) = engine.check_caps() {
            report.add("caps", Err(explain(problem)));
            return report;
        }
        let ceiling = self.config.ceiling();
        let cgroup = if engine.has_cgroup_v2() { "cgroup v2" } else { "cgroup v1" };
        report
            .add("memory", Ok(format!("up to {}, held by {cgroup}{}", ceiling.memory, memory_notes(engine, ceiling))));
        let storage = self.try_sandbox(updates).await.map(|scratch| match scratch {
            Scratch::Disk => format!("up to {}, held by an ext4 disk on a loop device", ceiling.storage),
            Scratch::Memory { because } => format!(
                "up to {}, held by a tmpfs, so files count towards the memory cap too. No disk is used because {because}",
                ceiling.storage
            ),
        });
        report.add("storage", storage.map_err(explain));
        report.add("time", Ok(format!("up to {}, held by the service's clock", ceiling.timeout)));
        report.add("cpu", Ok(format!("up to {} cores, held by {cgroup}", ceiling.cpus.min(engine.cpus()))));
        report.add("processes", Ok(format!("up to {}, held by {cgroup}", ceiling.processes)));
        report
    }

    async fn try_sandbox(self: &Arc<Self>, updates: &Updates) -> Result<Scratch, Problem> {
        let base = Recipe::base();
        self.connected().await?.images.ensure(&base, updates).await?;
        let limits = Limits { cpus: 1, ..self.config.ceiling() };
        let spec = Spec::new(
            Name::default(),
            &Environment::default(),
            base.reference().to_owned(),
            Vec::new(),
            Default::default(),
            limits,
        );
        Ok(self.start_sandbox(spec).await?.scratch)
    }
}

fn memory_notes(engine: &Engine, ceiling: Limits) -> String {
    let mut notes = String::from(match engine.info.swap_limit == Some(true) || !engine.has_cgroup_v2() {
        true => ", with no swap",
        false => ". This kernel does not account for swap, so any that the host has is not capped",
    });
    let total = Size(engine.info.mem_total.unwrap_or(i64::MAX) as u64);
    if total < ceiling.memory {
        notes += &format!(". The engine has only {total}: a run that exhausts it ends as `lost`");
    }
    notes
}
