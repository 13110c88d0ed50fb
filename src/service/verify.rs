//! Proves, from inside, that an environment works and that its caps hold.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Admin, Service};
use crate::model::{Duration, LimitRequest, Limits, Name, Problem, Report, Requirement, Run, RunRequest, Size, Status};
use crate::runner::Caller;
use crate::updates::Updates;

const IMPORTS: &str = include_str!("../../images/verify/imports.py");
const CAP: &str = include_str!("../../images/verify/cap.py");

const QUICK: Limits = Limits {
    memory: Size::megabytes(256),
    storage: Size::megabytes(64),
    timeout: Duration::seconds(2),
    ..Limits::DEFAULT
};

struct Verifier<'a> {
    service: &'a Arc<Service>,
    admin: &'a Admin,
    environment: &'a Name,
    cancel: &'a CancellationToken,
}

impl Service {
    /// `full` proves the caps at the environment's own sizes. The proofs are ordinary runs, in the chat `verify`.
    pub async fn verify(
        self: &Arc<Self>,
        admin: &Admin,
        name: &Name,
        full: bool,
        updates: &Updates,
        cancel: &CancellationToken,
    ) -> Result<Report, Problem> {
        let environment = self.catalog(&admin.workspace).await?.environment(name)?.clone();
        let definition = &environment.definition;
        let verifier = Verifier { service: self, admin, environment: name, cancel };
        let mut report = Report::default();
        report.add("build", Ok(self.build(admin, name, updates).await?.image));

        updates.step("Importing each package");
        // One with a marker may rightly be absent.
        let packages =
            environment.packages.iter().filter(|package| !package.has_marker()).map(Requirement::distribution);
        let preloads =
            environment.preload.iter().chain(&environment.preload_on_use).map(|module| format!("module:{module}"));
        let run = verifier.run(IMPORTS, Some(packages.chain(preloads).collect()), LimitRequest::default()).await?;
        report.add("imports", succeeded(&run).map(|()| format!("{} packages import", environment.packages.len())));
        if let Some(check) = &definition.check {
            updates.step("Running the environment's check");
            let run = verifier.run(check, None, LimitRequest::default()).await?;
            report.add("check", succeeded(&run).map(|()| "the environment's own check succeeds".to_owned()));
        }

        let own = self.limits_of(definition).0;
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
            let run = verifier.run(CAP, Some(vec![resource.to_owned(), cap.to_string()]), limits).await?;
            report.add(resource, judge(&run, cap, expected));
        }
        Ok(report)
    }
}

impl Verifier<'_> {
    /// With arguments, the code runs in a new interpreter instead of on the warm path.
    async fn run(&self, code: &str, arguments: Option<Vec<String>>, limits: LimitRequest) -> Result<Run, Problem> {
        let request = RunRequest {
            code: Some(code.to_owned()),
            environment: Some(self.environment.clone()),
            chat: Some("verify".parse()?),
            memory: limits.memory,
            storage: limits.storage,
            timeout: limits.timeout,
            ..RunRequest::default()
        };
        let command =
            arguments.map(|arguments| ["python3".to_owned(), "-".to_owned()].into_iter().chain(arguments).collect());
        self.service.run_check(self.admin, request, command, Caller::silent(self.cancel.child_token())).await
    }
}

fn succeeded(run: &Run) -> Result<(), String> {
    match run.summary.status {
        Status::Succeeded => Ok(()),
        status => Err(format!("{status}: {}", run.reason.as_deref().unwrap_or(run.stderr.trim()))),
    }
}

/// A cap holds if it is named as the cause, nothing past it was had, and a fair part of it was.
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
