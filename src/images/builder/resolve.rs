//! Resolves requirements to a lock, by running uv in a container.

use std::time::Duration;

use bollard::models::HostConfig;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};

use super::build::Log;
use super::helper_container::HelperContainer;
use super::host::HostSettings;
use super::recipe;
use crate::engine::{Engine, locked_down};
use crate::model::{Code, Lock, Problem, Requirement};
use crate::updates::Updates;

const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MEMORY_BYTES: i64 = 4 << 30;
const MAX_LOCK_BYTES: u64 = 4 << 20;
const NOBODY: &str = "65534:65534";

/// Keeps the versions in `preferred` where possible. The container is locked down, because finding a source package's
/// dependencies runs that package's code.
pub async fn resolve(
    engine: &Engine,
    image: &str,
    requirements: &[Requirement],
    preferred: Option<&Lock>,
    host: &HostSettings,
) -> Result<Vec<Requirement>, Problem> {
    let wanted: String = requirements.iter().map(|requirement| format!("{}\n", requirement.without_hashes())).collect();
    let preferred = preferred.map(Lock::pins_text).unwrap_or_default();
    let files = vec![
        recipe::ONLINE,
        ("resolve.sh", include_str!("../../../images/resolve.sh")),
        ("requirements.in", &wanted),
        ("requirements.lock", &preferred),
    ];
    let (container, pipes) =
        unprivileged(image, "HOME=/tmp sh resolve.sh </dev/null").start(engine, files, host).await?;
    let mut stdout = pipes.stdout.take(MAX_LOCK_BYTES);
    let mut answer = String::new();
    let is_in_time = tokio::time::timeout(TIMEOUT, stdout.read_to_string(&mut answer)).await.is_ok();
    let fallback = match Lock::parse(&answer) {
        Ok(lock) if answer.ends_with("# resolved\n") => return Ok(lock.pins),
        Err((_, problem)) if answer.ends_with("# resolved\n") => return Err(problem),
        _ if is_in_time => "the resolver ended without a word",
        _ => "the resolver took too long",
    };
    let nobody = Updates::default();
    let mut log = Log::new(host, &nobody);
    log.push(&container.stderr());
    Err(log.into_problem("the packages were not resolved", fallback))
}

/// Asks the image's pip for its default index.
pub async fn public_index(engine: &Engine, image: &str, host: &HostSettings) -> Result<String, Problem> {
    let script = "python3 -c 'from pip._internal.models.index import PyPI; print(PyPI.simple_url)'";
    let (container, pipes) = unprivileged(image, script).start(engine, Vec::new(), host).await?;
    let address = pipes.stdout.lines().next_line().await.ok().flatten();
    address.ok_or_else(|| {
        let message = format!("pip did not name its default index: {}", container.stderr());
        Problem::new(Code::BuildFailed, message, "Set PIP_INDEX_URL for the service.")
    })
}

fn unprivileged<'a>(image: &'a str, script: &'a str) -> HelperContainer<'a> {
    let config = HostConfig {
        memory: Some(MEMORY_BYTES),
        pids_limit: Some(1024),
        tmpfs: Some([("/tmp".to_owned(), "rw,exec,mode=1777".to_owned())].into()),
        ..locked_down()
    };
    HelperContainer { purpose: "resolver", image, user: NOBODY, folder: "/tmp", script, config }
}
