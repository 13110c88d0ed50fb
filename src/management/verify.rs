//! `hotbed env verify`: proves, with runs of its own, that an environment works and that its caps hold.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::environments::Environments;
use crate::auth::Admin;
use crate::context::Context;
use crate::definitions::Catalogs;
use crate::model::{
    Duration, LimitRequest, Limits, Name, Problem, Report, Requirement, Run, RunRequest, SecretUse, Size, Status,
};
use crate::runs::RunFlow;
use crate::updates::Updates;

const IMPORTS: &str = include_str!("../../images/imports.py");
const CAP: &str = include_str!("../../images/verify/cap.py");

/// Small caps, which are quick to exceed.
const QUICK: Limits = Limits {
    memory: Size::megabytes(256),
    storage: Size::megabytes(64),
    timeout: Duration::seconds(2),
    ..Limits::DEFAULT
};

pub struct Verifier {
    pub(crate) context: Arc<Context>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) environments: Arc<Environments>,
    pub(crate) runs: Arc<RunFlow>,
}

/// Starts the runs of one verification.
struct Checks<'a> {
    runs: &'a RunFlow,
    admin: &'a Admin,
    environment: &'a Name,
    cancel: &'a CancellationToken,
}

impl Verifier {
    /// `full` proves the caps at the environment's own sizes. The proofs are ordinary runs, in the chat `verify`.
    pub async fn verify(
        &self,
        admin: &Admin,
        name: &Name,
        full: bool,
        updates: &Updates,
        cancel: &CancellationToken,
    ) -> Result<Report, Problem> {
        let environment = self.catalogs.get(&admin.workspace).await?.environment(name)?.clone();
        let definition = &environment.definition;
        let checks = Checks { runs: &self.runs, admin, environment: name, cancel };
        let mut report = Report::default();
        report.add("build", Ok(self.environments.build(admin, name, updates).await?.image));

        updates.step("Importing each package");
        // A package with an environment marker may rightly be absent.
        let packages =
            environment.packages.iter().filter(|package| !package.has_marker()).map(Requirement::distribution);
        let preloads =
            environment.preload.iter().chain(&environment.preload_on_use).map(|module| format!("module:{module}"));
        let run = checks.run(IMPORTS, Some(packages.chain(preloads).collect()), LimitRequest::default()).await?;
        report.add(
            "imports",
            succeeded(&run).map(|()| format!("each of its packages imports ({})", environment.packages.len())),
        );
        let mut unset = Vec::new();
        for name in definition.secrets.iter().map(SecretUse::name) {
            let value = self.context.store.secret(&admin.workspace, name).await?;
            unset.extend(value.is_none().then_some(&**name));
        }
        if !unset.is_empty() {
            report.add("secrets", Ok(format!("verified without those that are not set: {}", unset.join(", "))));
        }
        let needed = definition.check.as_ref().and_then(|check| unset.iter().find(|name| check.contains(*name)));
        if let Some(name) = needed {
            report.add("check", Ok(format!("not run, because it uses {name}")));
        } else if let Some(check) = &definition.check {
            updates.step("Running the environment's check");
            let run = checks.run(check, None, LimitRequest::default()).await?;
            report.add("check", succeeded(&run).map(|()| "the environment's own check succeeds".to_owned()));
        }

        let own = environment.limits(self.context.config.ceiling()).usual;
        let caps = if full { own } else { QUICK.at_most(own) };
        let none = LimitRequest::default();
        let proofs = [
            ("memory", caps.memory.0, Status::MemoryExceeded, LimitRequest { memory: Some(caps.memory), ..none }),
            ("storage", caps.storage.0, Status::StorageExceeded, LimitRequest { storage: Some(caps.storage), ..none }),
            (
                "time",
                caps.timeout.0.as_millis() as u64,
                Status::TimedOut,
                LimitRequest { timeout: Some(caps.timeout), ..none },
            ),
        ];
        for (resource, cap, expected, limits) in proofs {
            updates.step(format!("Going past the {resource} cap of {}", amount(expected, cap)));
            let run = checks.run(CAP, Some(vec![resource.to_owned(), cap.to_string()]), limits).await?;
            report.add(resource, judge(&run, cap, expected));
        }
        Ok(report)
    }
}

impl Checks<'_> {
    /// With arguments, the code runs in a new interpreter instead of on the warm path.
    async fn run(&self, code: &str, arguments: Option<Vec<String>>, limits: LimitRequest) -> Result<Run, Problem> {
        let request = RunRequest {
            code: Some(code.to_owned()),
            environment: Some(self.environment.clone()),
            chat: Some("verify".parse()?),
            memory: limits.memory,
            storage: limits.storage,
            timeout: limits.timeout,
            may_lack_secrets: true,
            ..RunRequest::default()
        };
        let command =
            arguments.map(|arguments| ["python3".to_owned(), "-".to_owned()].into_iter().chain(arguments).collect());
        self.runs.run_without_events(self.admin, request, command, self.cancel.child_token()).await
    }
}

fn succeeded(run: &Run) -> Result<(), String> {
    match run.summary.status {
        Status::Succeeded => Ok(()),
        status => Err(format!("{status}: {}", run.reason.as_deref().unwrap_or(run.stderr.trim()))),
    }
}

/// A cap holds if the run ended because of it, having got at least a quarter of the cap and no more than all of it.
fn judge(run: &Run, cap: u64, expected: Status) -> Result<String, String> {
    let had = run.stdout.lines().last().and_then(|line| line.parse().ok()).unwrap_or(0);
    let status = run.summary.status;
    let finding = format!("{status} after {} of {}", amount(expected, had), amount(expected, cap));
    match status == expected && (cap / 4..=cap).contains(&had) {
        true => Ok(finding),
        false => Err(format!("{finding}. {}", run.reason.as_deref().unwrap_or(run.stderr.trim()))),
    }
}

fn amount(kind: Status, number: u64) -> String {
    match kind {
        Status::TimedOut => Duration(std::time::Duration::from_millis(number)).to_string(),
        _ => Size(number).to_string(),
    }
}
