//! From requirements to a lock, with uv in a throwaway container that gets all it needs on stdin.

use std::time::Duration;

use bollard::models::{ContainerCreateBody, HostConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::build::{Log, archive};
use super::{HostSettings, recipe};
use crate::engine::{Engine, locked_down};
use crate::model::{Lock, Problem, Requirement};
use crate::updates::Updates;

const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MEMORY_BYTES: i64 = 4 << 30;
const MAX_LOCK_BYTES: u64 = 4 << 20;
const NOBODY: &str = "65534:65534";

/// Versions stay as in `preferred` where they can. Finding a source package's needs runs its code, hence the locks.
pub async fn resolve(
    engine: &Engine,
    image: &str,
    requirements: &[Requirement],
    preferred: Option<&Lock>,
    host: &HostSettings,
) -> Result<Vec<Requirement>, Problem> {
    let wanted: String = requirements.iter().map(|requirement| format!("{}\n", requirement.without_hashes())).collect();
    let (preferred, settings) = (preferred.map(Lock::pins_text).unwrap_or_default(), host.settings());
    let files = archive([
        recipe::ONLINE,
        ("resolve.sh", include_str!("../../images/resolve.sh")),
        ("requirements.in", &wanted),
        ("requirements.lock", &preferred),
        ("settings", &settings),
        ("ca.pem", &host.certificates),
    ]);
    let body = ContainerCreateBody {
        image: Some(image.to_owned()),
        entrypoint: Some(vec!["sh".to_owned(), "-c".to_owned()]),
        cmd: Some(vec![format!("cd /tmp && head -c {} | tar x && exec sh resolve.sh", files.len())]),
        env: Some(vec!["HOME=/tmp".to_owned()]),
        user: Some(NOBODY.to_owned()),
        host_config: Some(HostConfig {
            network_mode: host.network(),
            memory: Some(MEMORY_BYTES),
            pids_limit: Some(1024),
            tmpfs: Some([("/tmp".to_owned(), "rw,exec,mode=1777".to_owned())].into()),
            ..locked_down()
        }),
        ..Default::default()
    };
    let (container, mut pipes) = engine.start("resolver", body).await?;
    let mut answer = String::new();
    let conversation = async {
        pipes.stdin.write_all(&files).await?;
        pipes.stdin.flush().await?;
        pipes.stdout.take(MAX_LOCK_BYTES).read_to_string(&mut answer).await
    };
    let is_in_time = tokio::time::timeout(TIMEOUT, conversation).await.is_ok();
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
