//! Says whether this engine or cluster can serve, and how each cap is held on it.

use std::sync::Arc;
use std::time::Duration;

use super::{Actor, Operator, Service};
use crate::config::{Isolation, Kubernetes};
use crate::engine::Engine;
use crate::image::Recipe;
use crate::model::{Code, Environment, Limits, Name, Problem, Report, Size};
use crate::sandbox::{Scratch, Spec};
use crate::updates::Updates;

const START_WAIT: Duration = Duration::from_secs(60);

fn explain(problem: Problem) -> String {
    format!("{}\n{}", problem.message, problem.hint)
}

impl Service {
    /// Whether a run could be served now: the backend answers and can cap it, and the store can be written.
    pub async fn check_ready(&self, actor: &Actor) -> Result<(), Problem> {
        self.check_open_for_runs(actor)?;
        self.backend().await?.check().await?;
        Ok(self.store.check_writable().await?)
    }

    pub async fn doctor(self: &Arc<Self>, _: &Operator, updates: &Updates) -> Report {
        let mut report = Report::default();
        match &self.config.kubernetes {
            Some(settings) => self.examine_cluster(settings, &mut report, updates).await,
            None => self.examine_engine(&mut report, updates).await,
        }
        if self.config.files.is_some() {
            report.add("files", self.store.try_packs().await.map_err(|error| explain(error.into())));
        }
        if self.store.is_shared() {
            let living = self.store.living_replicas().await.map_err(|error| explain(error.into()));
            report.add("replicas", living.map(|living| format!("{} on Postgres", living.len())));
        }
        report
    }

    async fn examine_engine(self: &Arc<Self>, report: &mut Report, updates: &Updates) {
        let engine = match self.connected().await {
            Ok(connected) => &connected.engine,
            Err(problem) => return report.add("engine", Err(explain(problem))),
        };
        report.add("engine", Ok(engine.describe()));
        if let Err(problem) = engine.check_caps() {
            return report.add("caps", Err(explain(problem)));
        }
        let ceiling = self.config.ceiling();
        let cgroup = if engine.has_cgroup_v2() { "cgroup v2" } else { "cgroup v1" };
        report
            .add("memory", Ok(format!("up to {}, held by {cgroup}{}", ceiling.memory, memory_notes(engine, ceiling))));
        self.examine_sandbox("an ext4 disk on a loop device", report, updates).await;
        report.add("cpu", Ok(format!("up to {} cores, held by {cgroup}", ceiling.cpus.min(engine.cpus()))));
        report.add("processes", Ok(format!("up to {}, held by {cgroup}", ceiling.processes)));
    }

    async fn examine_cluster(self: &Arc<Self>, settings: &Kubernetes, report: &mut Report, updates: &Updates) {
        match async { self.backend().await?.check().await }.await {
            Ok(cluster) => report.add("cluster", Ok(cluster)),
            Err(problem) => return report.add("cluster", Err(explain(problem))),
        }
        let ceiling = self.config.ceiling();
        report.add("memory", Ok(format!("up to {}, held by the pod's limit", ceiling.memory)));
        self.examine_sandbox("a volume of the pod's own", report, updates).await;
        report.add("cpu", Ok(format!("up to {} cores, held by the pod's limit", ceiling.cpus)));
        let processes = "held by the guest, which ends a run that has more. Set the kubelets' podPidsLimit as well";
        report.add("processes", Ok(format!("up to {}, {processes}", ceiling.processes)));
        let network = match settings.isolation {
            Isolation::InterfacesDown => "off, since each pod's interfaces are taken down and checked",
            Isolation::NetworkPolicy => "off only if the cluster enforces the NetworkPolicy, which hotbed cannot check",
        };
        report.add("network", Ok(network.to_owned()));
        let builder = self.connected().await.map(|connected| connected.engine.describe());
        report.add(
            "builder",
            builder.map(|engine| format!("{engine}, pushing to {}", settings.repository)).map_err(explain),
        );
    }

    async fn examine_sandbox(self: &Arc<Self>, disk: &str, report: &mut Report, updates: &Updates) {
        let ceiling = self.config.ceiling();
        let storage = self.try_sandbox(updates).await.map(|scratch| match scratch {
            Scratch::Disk => format!("up to {}, held by {disk}", ceiling.storage),
            Scratch::Memory { because } => format!(
                "up to {}, held by a tmpfs, so files count towards the memory cap too. No disk is used because {because}",
                ceiling.storage
            ),
        });
        report.add("storage", storage.map_err(explain));
        report.add("time", Ok(format!("up to {}, held by the service's clock", ceiling.timeout)));
    }

    async fn try_sandbox(self: &Arc<Self>, updates: &Updates) -> Result<Scratch, Problem> {
        let (image, _) = self.supply(&Recipe::base(), updates).await?;
        let limits = Limits { cpus: 1, ..self.config.ceiling() };
        let spec = Spec::new(Name::default(), &Environment::default(), image, Vec::new(), Default::default(), limits);
        let late = |_| {
            Problem::new(Code::SandboxFailed, "no sandbox started within a minute", "Make room for one, or try again.")
        };
        Ok(tokio::time::timeout(START_WAIT, self.start_sandbox(spec, updates)).await.map_err(late)??.scratch)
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
