//! What a run needs of its sandbox.

use super::plan::RunPlan;
use crate::model::{ImportPath, Size};
use crate::python;
use crate::runner::Input;
use crate::sandboxes::Needs;

/// Preloaded libraries take memory, which a smaller cap cannot spare.
const MIN_MEMORY_FOR_MORE_PRELOADS: Size = Size::megabytes(2048);
/// A mount takes a sandbox of its own, and copying a smaller file is quicker than starting one.
const MIN_MOUNTED: Size = Size::megabytes(256);

/// A session's sandbox must suit all of its runs, so it gets nothing that is particular to one.
pub fn in_session(plan: &RunPlan) -> Needs {
    Needs::new(&plan.run.summary.workspace, &plan.environment, plan.run.limits)
}

pub fn for_single_run(plan: &RunPlan) -> Needs {
    let large = plan.job.inputs.iter().filter(|input| input.size >= MIN_MOUNTED.0);
    Needs {
        more_preloads: preloads_on_use(plan),
        large_inputs: large.filter_map(Input::as_mount).collect(),
        ..in_session(plan)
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
