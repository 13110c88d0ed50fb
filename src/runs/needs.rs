//! What a run needs of its sandbox.

use super::plan::RunPlan;
use crate::model::{ImportPath, Size};
use crate::python;
use crate::runner::{Input, mentions_pip_install};
use crate::sandboxes::Needs;

/// Preloaded libraries take memory, which a smaller cap cannot spare.
const MIN_MEMORY_FOR_MORE_PRELOADS: Size = Size::megabytes(2048);
/// A mount takes a sandbox of its own, and copying a smaller file is quicker than starting one.
const MIN_MOUNTED: Size = Size::megabytes(256);

/// A session's sandbox must suit all of its runs, so it gets nothing that is particular to one.
///
/// Where code may install packages, nothing is preloaded, because a preloaded library would hide a new version of it.
pub fn in_session(plan: &RunPlan) -> Needs {
    let may_install = !plan.job.install.is_off();
    let usual = Needs::new(&plan.run.summary.workspace, &plan.environment, plan.run.limits);
    Needs { may_install, skips_preloads: may_install, ..usual }
}

pub fn for_single_run(plan: &RunPlan) -> Needs {
    let large = plan.job.inputs.iter().filter(|input| input.size >= MIN_MOUNTED.0);
    let usual = in_session(plan);
    let mut sources = plan.job.modules.iter().map(|(_, source)| source).chain([&plan.job.code]);
    let skips_preloads = usual.may_install && sources.any(|source| mentions_pip_install(source));
    Needs {
        skips_preloads,
        more_preloads: if skips_preloads { Vec::new() } else { preloads_on_use(plan) },
        large_inputs: large.filter_map(Input::as_mount).collect(),
        ..usual
    }
}

/// Only the modules that the code would import anyway, so that it means the same with them as without.
fn preloads_on_use(plan: &RunPlan) -> Vec<ImportPath> {
    let on_use = &plan.environment.preload_on_use;
    let code = &plan.job.code;
    let is_worth_parsing = on_use.iter().any(|module| code.contains(python::package_of(module)));
    let has_modules = !plan.job.modules.is_empty();
    if plan.run.limits.memory < MIN_MEMORY_FOR_MORE_PRELOADS || !(is_worth_parsing || has_modules) {
        return Vec::new();
    }
    let mut imports = python::TopLevelImports::default();
    imports.add(code);
    for (name, source) in &plan.job.modules {
        if imports.imports(name.import_name()) {
            imports.add(source);
        }
    }
    on_use.iter().filter(|module| imports.allow_preloading(module)).cloned().collect()
}
