//! `hotbed doctor`: says whether this engine or cluster can serve, and how each cap is enforced on it.

use std::sync::Arc;
use std::time::Duration;

use crate::auth::Operator;
use crate::context::Context;
use crate::guest::{Sandbox, Scratch, Spec};
use crate::images::{Images, Recipe};
use crate::model::{self, Code, Environment, Limits, Name, Problem, Report, Run, Status};
use crate::runner::{self, Activity, Afterwards, Caller, Executed, Job, Placement};
use crate::sandboxes::Sandboxes;
use crate::updates::Updates;

const START_TIMEOUT: Duration = Duration::from_secs(60);
/// It leaves a process and a file behind, for the guest to remove.
const TRIAL_JOB: &str = "import os\nos.system('sleep 900 >/tmp/trial 2>&1 &')\nprint(os.getuid())";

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
        let sandbox = self.start_trial_sandbox(updates).await;
        let storage = sandbox.as_ref().map(|sandbox| match &sandbox.scratch {
            Scratch::Disk => format!("up to {}, held by {}", ceiling.storage, enforcement.disk),
            Scratch::Memory { because } => format!(
                "up to {}, held by a tmpfs, so files count towards the memory cap too. No disk is used because {because}",
                ceiling.storage
            ),
        });
        report.add("storage", storage.map_err(|problem| problem.clone().with_hint_below()));
        report.add("time", Ok(format!("up to {}, held by the service's clock", ceiling.timeout)));
        report.add("cpu", Ok(enforcement.cpu));
        report.add("processes", Ok(enforcement.processes));
        if let Some(network) = enforcement.network {
            report.add("network", Ok(network.to_owned()));
        }
        if let Ok(sandbox) = sandbox {
            report.add("sandbox", Ok(format!("it sees {}", sandbox.seen)));
            report.add("job", self.run_trial_job(sandbox).await);
        }
        if let Some(builder) = self.images.delivery.describe_builder().await.transpose() {
            report.add("builder", builder.map_err(Problem::with_hint_below));
        }
    }

    /// Only a sandbox that has started shows which kind of scratch space works here.
    async fn start_trial_sandbox(&self, updates: &Updates) -> Result<Sandbox, Problem> {
        let image = self.images.delivery.deliver(&Recipe::base(), updates).await?.image;
        let limits = self.sandboxes.backend().await?.fit(self.context.config.ceiling())?;
        let spec = Spec::new(&Environment::default(), image, Default::default(), limits);
        tokio::time::timeout(START_TIMEOUT, self.sandboxes.start(spec, updates)).await.map_err(|_| {
            Problem::new(Code::SandboxFailed, "no sandbox started within a minute", "Make room for one, or try again.")
        })?
    }

    /// It leaves no record.
    async fn run_trial_job(&self, sandbox: Sandbox) -> Result<String, String> {
        let limits = Limits { timeout: model::Duration(START_TIMEOUT), ..sandbox.spec.limits };
        let run = Run::new(Name::default(), Name::generate(), Name::generate(), Name::default(), limits);
        let job = Job { code: TRIAL_JOB.to_owned(), ..Job::default() };
        let (pack, mut caller) = (self.context.store.write_pack(&run.summary.id), Caller::silent(Default::default()));
        let Executed { outcome, afterwards, .. } =
            Box::pin(runner::execute(sandbox, &job, &Placement::of(&run), pack, &mut caller, &NoSlot)).await;
        let (Ok(Afterwards::Reusable(mut sandbox)), Status::Succeeded) = (afterwards, outcome.status) else {
            return Err(format!("{}: {}", outcome.status, outcome.reason.unwrap_or(outcome.stderr)));
        };
        sandbox.begin_wipe();
        let wiped = sandbox.await_ready(START_TIMEOUT).await;
        wiped.map_err(|error| format!("its sandbox was not wiped: {}", sandbox.explain(&error)))?;
        Ok(format!("it ran as user {}, and its process and its file were then removed", outcome.stdout.trim()))
    }
}

struct NoSlot;

impl Activity for NoSlot {
    fn set_waiting(&self, _: bool) {}

    fn is_host_busy(&self) -> bool {
        false
    }
}
