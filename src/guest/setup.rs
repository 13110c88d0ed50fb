//! The settings that a sandbox starts with, on any backend. The guest's Python source is embedded in hotbed, so any
//! image that has Python will do.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::confinement::Confinement;
use super::layout::{HOME_ARCHIVE, HOOK_HOME, MOUNTED_INPUTS, RUN_HOME, SERVICE_ENDPOINT, TOOLS};
use super::spec::{Caps, Spec};
use super::{frame, link, protocol, tunnels};
use crate::config::downloads;
use crate::model::Size;

pub const BOOT: &str = include_str!("../../images/guest/boot.py");

/// The command for Node.js. Given a script's path, it runs that script. Without one, it waits for a job.
pub const NODE: &[&str] = &["node", "-e", include_str!("../../images/hooks/start.cjs")];

pub const HOSTNAME: &str = "sandbox";
pub const MAX_OPEN_FILES: i64 = 8192;

/// The Linux capabilities that the guest's supervisor needs to switch user, and to read and wipe that user's files. A
/// run's own processes have none.
const CAPABILITIES: [&str; 5] = ["SETUID", "SETGID", "CHOWN", "DAC_OVERRIDE", "FOWNER"];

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

/// If the host has none, a run still has those of its image.
static AUTHORITIES: LazyLock<String> = LazyLock::new(|| downloads::authorities().unwrap_or_default());

macro_rules! sources {
    ($package:literal in $folder:literal: $($module:literal),*) => {
        BTreeMap::from([
            ($package, include_str!(concat!("../../images/guest/", $folder, "/__init__.py"))),
            $((
                concat!($package, ".", $module),
                include_str!(concat!("../../images/guest/", $folder, "/", $module, ".py")),
            )),*
        ])
    };
}

/// The inode limit for a storage limit, needed because even an empty file takes an inode. Small storage limits get
/// proportionally more, for jobs with many tiny files.
pub fn inodes(storage: Size) -> u64 {
    (storage.0 / (16 << 10)).max((storage.0 / (4 << 10)).min(1 << 16))
}

/// The guest's `constants.py`, with the values of the names that it declares.
fn constants_module(is_live: bool) -> String {
    let display_bytes = if is_live { protocol::MAX_LIVE_DISPLAY_BYTES } else { protocol::MAX_DISPLAY_BYTES };
    let values = [
        ("IS_LIVE", json!(u8::from(is_live))),
        ("TOOLS", json!(TOOLS)),
        ("RUN_HOME", json!(RUN_HOME)),
        ("HOOK_HOME", json!(HOOK_HOME)),
        ("HOME_ARCHIVE", json!(HOME_ARCHIVE)),
        ("MOUNTED_INPUTS", json!(MOUNTED_INPUTS)),
        ("PACKAGE_INDEX", json!(format!("http://{SERVICE_ENDPOINT}/simple/"))),
        ("WINDOW_BYTES", json!(link::WINDOW_BYTES)),
        ("CHUNK_BYTES", json!(link::CHUNK_BYTES)),
        ("MIN_COST_BYTES", json!(frame::MIN_COST_BYTES)),
        ("FIRST_TUNNEL", json!(tunnels::FIRST_CHANNEL)),
        ("FIRST_DIALLED_TUNNEL", json!(tunnels::FIRST_DIALLED_CHANNEL)),
        ("TUNNEL_WINDOW_BYTES", json!(tunnels::WINDOW_BYTES)),
        ("MAX_TUNNELS", json!(tunnels::MAX_TUNNELS)),
        ("EVERY_VARIABLE", json!(protocol::EVERY_VARIABLE)),
        ("MAX_SKIPPED", json!(protocol::MAX_SKIPPED)),
        ("MAX_DISPLAYS", json!(protocol::MAX_DISPLAYS)),
        ("MAX_DISPLAY_BYTES", json!(display_bytes)),
    ];
    let assignments = values.map(|(name, value)| format!("{name} = {value}\n"));
    include_str!("../../images/guest/hotbed_guest/constants.py").to_owned() + &assignments.concat()
}

/// The first frame, which `boot.py` reads.
pub fn hello(spec: &Spec, caps: Caps, confinement: &Confinement) -> Value {
    let addresses = spec.network.listeners().into_iter().map(|listener| listener.address);
    let listeners = addresses
        .chain((spec.hook_options.has_action_endpoint || spec.may_install).then_some(SERVICE_ENDPOINT))
        .map(|address| (*address.ip(), address.port()));
    let constants = constants_module(spec.is_live);
    let mut sources = sources!("hotbed_guest" in "hotbed_guest":
        "alternatives", "authorities", "awaiting", "branching", "cells", "cgroup", "confinement", "displays", "failures", "figures",
        "files", "folder_names", "fonts", "forks", "forkserver", "generators", "helper", "home", "html_text",
        "import_effects", "imports", "installs", "interrupts", "knowledge", "learning", "leftovers",
        "library_settings", "link", "magics", "memory", "names", "notebook", "opening", "pages", "pickling",
        "pictures", "preloads", "presenting", "program", "proxy", "records", "rehearsal", "reports", "returns",
        "run_home", "saver", "saving", "scratch", "session", "session_files", "shutdown", "snapshot", "stacks",
        "steps", "streams", "supervisor", "tree", "tunnels", "user", "value", "variables", "watch",
        "working_copies"
    );
    if spec.is_live {
        sources.extend(sources!("hotbed_guest.live" in "hotbed_guest/live":
            "attendants", "attending", "cells", "commands", "connection", "disk", "folders", "formats", "session",
            "shells", "watches"
        ));
    }
    sources.insert("hotbed_guest.constants", &constants);
    json!({
        "sources": sources,
        "preload": spec.preload,
        "preload_on_use": spec.preload_on_use,
        "may_preload": spec.may_preload,
        "may_install": spec.may_install,
        "authorities": (!spec.network.network.is_none()).then(|| &*AUTHORITIES),
        "variables": spec.variables,
        "timezone": spec.timezone,
        "memory_bytes": caps.memory,
        "storage_bytes": caps.storage,
        "inodes": inodes(caps.storage),
        "confinement": confinement,
        "processes": spec.limits.processes,
        "home_bytes": spec.hook_options.home,
        "waiter": spec.hook_options.starts_node.then_some(NODE),
        "has_proxy": !spec.network.network.is_none(),
        "listeners": Vec::from_iter(listeners),
    })
}

/// The supervisor's capabilities, plus any that it needs to listen on behalf of the allowed hosts in the sandbox's own
/// network namespace.
pub fn capabilities(spec: &Spec) -> Vec<&'static str> {
    let listeners = spec.network.listeners();
    let binds_low = listeners.iter().any(|listener| listener.address.port() < 1024);
    let adds_address = listeners.iter().any(|listener| !listener.address.ip().is_loopback());
    let more = [binds_low.then_some("NET_BIND_SERVICE"), adds_address.then_some("NET_ADMIN")];
    CAPABILITIES.into_iter().chain(more.into_iter().flatten()).collect()
}

/// The entries for the sandbox's `/etc/hosts`.
pub fn hosts(spec: &Spec) -> BTreeSet<(String, Ipv4Addr)> {
    let aliases = spec.network.listeners().into_iter().filter_map(|listener| match listener.host {
        Some(url::Host::Domain(name)) => Some((name, *listener.address.ip())),
        _ => None,
    });
    aliases.chain([(HOSTNAME.to_owned(), Ipv4Addr::LOCALHOST)]).collect()
}

/// Environment variables for the whole sandbox. They cannot be set per run, because libraries read them while they are
/// preloaded.
pub fn variables(spec: &Spec) -> Vec<String> {
    let fixed = [
        "USER=hotbed",
        "LOGNAME=hotbed",
        "LANG=C.UTF-8",
        "MPLBACKEND=Agg",
        // Output must not be left in a buffer, where it would be lost if a limit kills the process.
        "PYTHONUNBUFFERED=1",
        "PYTHONDONTWRITEBYTECODE=1",
        // Without this, pip would spend many seconds on an index that it cannot reach. `install` lifts it.
        "PIP_NO_INDEX=1",
        "PIP_DISABLE_PIP_VERSION_CHECK=1",
        // pandas imports pyarrow, whose allocator would start a thread in the fork server.
        "JE_ARROW_MALLOC_CONF=background_thread:false",
    ];
    let threads = THREAD_COUNT_VARIABLES.map(|name| format!("{name}={}", spec.limits.cpus));
    let proxy = spec
        .network
        .listeners()
        .into_iter()
        .take(1)
        .flat_map(|proxy| proxy_variables(&format!("http://{}", proxy.address)));
    fixed.map(str::to_owned).into_iter().chain([format!("HOME={RUN_HOME}")]).chain(threads).chain(proxy).collect()
}

/// `no_proxy` lets a run reach a server that it starts itself. Each variable is set in lower and upper case, because
/// clients differ in which they read.
fn proxy_variables(url: &str) -> Vec<String> {
    let own_names = format!("localhost,127.0.0.1,0.0.0.0,{HOSTNAME},{}", SERVICE_ENDPOINT.ip());
    let settings = [("http_proxy", url), ("https_proxy", url), ("no_proxy", &own_names)];
    settings
        .into_iter()
        .flat_map(|(name, value)| [format!("{name}={value}"), format!("{}={value}", name.to_uppercase())])
        .collect()
}
