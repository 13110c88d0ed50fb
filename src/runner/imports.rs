//! Decides what a job's fork server may have imported, so that the job means the same as in a new interpreter.

use std::collections::BTreeSet;

use super::job::{Job, Program, mentions_pip_install};
use crate::guest::protocol::Imports;
use crate::model::{Duration, ImportPath};
use crate::python::{self, TopLevelImports, is_standard_library, package_of};

const MAX_STEPS: usize = 100;
const MAX_STEP_BYTES: usize = 200;
/// Less than the time after which the service takes a silent guest for stalled.
const MAX_LEARNING_SECONDS: f64 = 45.0;

/// The environment's lists of modules that are safe to import once for many runs.
pub struct Hints<'a> {
    pub preload: &'a [ImportPath],
    pub preload_on_use: &'a [ImportPath],
}

pub fn plan_imports(job: &Job, hints: &Hints, is_session: bool, time_cap: Duration) -> Imports {
    let sources = || job.modules.iter().map(|(_, source)| source).chain([&job.code]);
    let is_python = matches!(job.program, Program::Cell | Program::Script | Program::Function);
    // A library that is already imported would hide a new version of it.
    let may_install = !job.install.is_off() && (is_session || sources().any(|source| mentions_pip_install(source)));
    // A session that begins with a shell script may go on in Python.
    if may_install || !(is_session || (is_python && job.code.contains("import"))) {
        return Imports::default();
    }

    let leading = if is_python { python::leading_imports(&job.code) } else { Vec::new() };
    let secrets = job.secrets.iter().map(|secret| secret.name.to_string());
    let variables: Vec<_> = job.extras.variables.keys().cloned().chain(secrets).collect();
    // Native code could read the job's own variables or home folder while it is imported, and that cannot be watched.
    let is_plain = variables.is_empty() && job.extras.home.is_none();
    let (standard, libraries): (Vec<_>, Vec<_>) =
        leading.iter().map(String::as_str).partition(|module| is_standard_library(package_of(module)));
    let mut learnable = hinted(job, hints, &libraries);
    learnable.extend(libraries.into_iter().filter(|_| is_plain));

    let is_preloaded = |package: &str| hints.preload.iter().any(|module| package_of(module) == package);
    let uses_library = |module: &String| !is_standard_library(package_of(module)) || is_preloaded(package_of(module));
    let inputs = job.inputs.iter().filter_map(|input| input.name.split('/').next());
    let beside_script =
        job.modules.iter().map(|(name, _)| &**name).chain(job.extras.files.iter().map(|(name, _)| *name));
    Imports {
        libraries: steps_to(learnable),
        standard: steps_to(BTreeSet::from_iter(standard)),
        uses_preloads: is_session
            || scripts(job).flat_map(|script| python::imports(script)).any(|module| uses_library(&module)),
        variables,
        files: inputs.chain(beside_script).map(str::to_owned).collect(),
        seconds: time_cap.0.as_secs_f64().min(MAX_LEARNING_SECONDS),
    }
}

/// An action's own code is a file beside its launcher.
fn scripts(job: &Job) -> impl Iterator<Item = &String> {
    let beside = job.extras.files.iter().filter(|(name, _)| name.ends_with(".py"));
    beside.map(|(_, source)| source).chain([&job.code])
}

/// The hinted modules that the code imports anywhere at its top level.
fn hinted<'a>(job: &Job, hints: &Hints<'a>, leading: &[&str]) -> Vec<&'a str> {
    let mut imports = TopLevelImports::default();
    for script in scripts(job) {
        imports.add(script);
    }
    for (name, source) in &job.modules {
        if imports.imports(name.import_name()) {
            imports.add(source);
        }
    }
    // A listed module stands in for the rest of its package, unless the exact import can be learned.
    let is_leading = |module: &str| leading.iter().any(|other| package_of(other) == package_of(module));
    let stands_in = |module: &str| !is_leading(module) && imports.allow_preloading(module);
    let preloads = hints.preload.iter().filter(|module| imports.imports(module));
    let on_use = hints.preload_on_use.iter().filter(|module| imports.imports(module) || stands_in(module));
    preloads.chain(on_use).map(|module| &**module).collect()
}

/// `a.b.c` takes the steps `a`, `a.b` and `a.b.c`.
fn steps_to<'a>(modules: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut steps = Vec::new();
    for module in modules.into_iter().take_while(|module| module.len() <= MAX_STEP_BYTES).take(MAX_STEPS) {
        for end in module.match_indices('.').map(|(end, _)| end).chain([module.len()]) {
            if !steps.iter().any(|step| *step == module[..end]) && !module[..end].ends_with('*') {
                steps.push(module[..end].to_owned());
            }
        }
    }
    steps.truncate(MAX_STEPS);
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(job: &Job) -> Imports {
        let [preload, on_use] = ["pandas", "sklearn.cluster"].map(|module| [module.parse().unwrap()]);
        plan_imports(job, &Hints { preload: &preload, preload_on_use: &on_use }, false, Duration::seconds(5))
    }

    fn job(code: &str) -> Job {
        Job { code: code.to_owned(), ..Job::default() }
    }

    #[test]
    fn only_the_imports_that_a_script_begins_with_and_the_hinted_ones_are_made_ahead() {
        for (code, libraries) in [
            ("import os, docx\nfrom a.é import *", &["docx", "a", "a.é"][..]),
            ("import docx\nprint(1)\nimport pptx, pandas", &["pandas", "docx"]),
            ("from sklearn.metrics import f1", &["sklearn", "sklearn.metrics", "sklearn.metrics.f1"]),
            ("print(1)\nfrom sklearn.metrics import f1", &["sklearn", "sklearn.cluster"]),
            ("if 0: import pandas\nimport docx", &[]),
        ] {
            assert_eq!(plan(&job(code)).libraries, libraries, "{code}");
        }
    }

    #[test]
    fn a_job_with_its_own_variables_gets_only_the_hinted_libraries() {
        let mut job = job("import pandas, docx");
        job.extras.variables.insert("MODE".to_owned(), "fast".to_owned());
        let imports = plan(&job);
        assert_eq!([imports.libraries, imports.variables], [["pandas"], ["MODE"]]);
    }

    #[test]
    fn a_job_that_uses_only_the_standard_library_gets_no_preloads() {
        assert!(!plan(&job("import json")).uses_preloads && plan(&job("def f(): import docx")).uses_preloads);
    }
}
