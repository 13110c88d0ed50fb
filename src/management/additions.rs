//! `hotbed env add`: adds packages to an environment, builds it and verifies it, as one step.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::changes::{Changes, Saving};
use super::verify::Verifier;
use crate::auth::Admin;
use crate::definitions::Catalogs;
use crate::model::{Addition, Code, Definition, Environment, Kind, Name, Problem, Report};
use crate::updates::Updates;

pub struct Additions {
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) changes: Arc<Changes>,
    pub(crate) verifier: Arc<Verifier>,
}

impl Additions {
    /// Await this to its end. Unless the environment passes, its definition is put back as it was.
    pub async fn add(
        &self,
        admin: &Admin,
        name: &Name,
        addition: Addition,
        updates: &Updates,
        cancel: &CancellationToken,
    ) -> Result<Report, Problem> {
        if addition.packages.is_empty() && addition.system_packages.is_empty() {
            return Err(Problem::invalid("there is nothing to add", "Name a package or a system package."));
        }
        let catalog = self.catalogs.get(&admin.workspace).await?;
        let source = catalog.environment(name)?.source.clone().filter(|path| path.file_name().is_some());
        let before = catalog.definition(Kind::Environment, name).ok().cloned();
        let mut environment = match before.clone() {
            Some(Definition::Environment(stored)) => stored,
            _ => Environment { extends: Some(Name::default()), ..Environment::default() }.into(),
        };
        for package in addition.packages {
            environment.packages.retain(|other| other.distribution() != package.distribution());
            environment.packages.push(package);
        }
        environment.system_packages.retain(|other| !addition.system_packages.contains(other));
        environment.system_packages.extend(addition.system_packages);
        self.replace(admin, before.as_ref(), Definition::Environment(environment)).await?;
        let after = self.catalogs.get(&admin.workspace).await?.definition(Kind::Environment, name)?.clone();

        let mut verified = self.verifier.verify(admin, name, false, updates, cancel).await;
        if let Some(report) = verified.as_mut().ok().filter(|report| report.passed) {
            let reminder = source.map(|path| format!(". Add it to {} too, or `apply` will remove it", path.display()));
            report.add("added", Ok(format!("`{name}` has it now{}", reminder.unwrap_or_default())));
            return verified;
        }
        match before {
            Some(before) => self.replace(admin, Some(&after), before).await?,
            None => drop(self.changes.delete_definition(admin, Kind::Environment, name).await?),
        }
        let undone = format!("`{name}` is as it was before.");
        match verified {
            Ok(mut report) => {
                report.add("added", Err(undone));
                Ok(report)
            }
            Err(problem) => Err(Problem { hint: format!("{undone} {}", problem.hint), ..problem }),
        }
    }

    async fn replace(&self, admin: &Admin, old: Option<&Definition>, new: Definition) -> Result<(), Problem> {
        match self.changes.save(admin, new, old.map(Definition::revision).as_deref()).await? {
            Saving::Done => Ok(()),
            Saving::Refused(mistakes) => mistakes.into_result(),
            Saving::Overtaken(_) => Err(Problem::new(
                Code::Conflict,
                "someone has changed the environment meanwhile",
                "Look at it, and try again.",
            )),
        }
    }
}
