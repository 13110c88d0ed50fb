//! The Python guest, embedded so that any image with Python can serve.

use serde_json::{Value, json};

use super::Spec;

pub const BOOT: &str = include_str!("../../images/guest/boot.py");

/// The same as in the guest's `scratch.py`.
const HOME: &str = "/tmp/.home";

/// Libraries size their thread pools by the host's cores unless one of these says otherwise.
const THREAD_COUNT_VARIABLES: [&str; 10] = [
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "LOKY_MAX_CPU_COUNT",
    "PYTHON_CPU_COUNT",
];

macro_rules! sources {
    ($($module:literal),*) => {
        json!({
            "hotbed_guest": include_str!("../../images/guest/hotbed_guest/__init__.py"),
            $(concat!("hotbed_guest.", $module):
                include_str!(concat!("../../images/guest/hotbed_guest/", $module, ".py"))),*
        })
    };
}

/// The first frame, which `boot.py` reads.
pub fn hello(spec: &Spec) -> Value {
    json!({
        "sources": sources!(
            "figures", "files", "forks", "forkserver", "link", "memory", "pages", "program", "rehearsal", "returns", "scratch",
            "shutdown", "supervisor", "user", "value", "watch"
        ),
        "preload": spec.preload,
        "memory_bytes": spec.limits.memory,
        "storage_bytes": spec.limits.storage,
    })
}

/// Set for the whole sandbox, since libraries read them while they are preloaded.
pub fn variables(spec: &Spec) -> Vec<String> {
    let fixed = [
        "USER=hotbed",
        "LOGNAME=hotbed",
        "LANG=C.UTF-8",
        "MPLBACKEND=Agg",
        // What was printed must be out of the process before a cap ends it.
        "PYTHONUNBUFFERED=1",
        "PYTHONDONTWRITEBYTECODE=1",
    ];
    let threads = THREAD_COUNT_VARIABLES.map(|name| format!("{name}={}", spec.limits.cpus));
    fixed.map(str::to_owned).into_iter().chain([format!("HOME={HOME}")]).chain(threads).collect()
}
