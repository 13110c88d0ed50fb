//! Creates sandboxes' scratch disks on loop devices, using a helper container that runs `images/loop_device.py`.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::request;
use crate::engine::{Container, Engine, Pipes};
use crate::guest::link::STALL_TIMEOUT;
use crate::guest::setup::inodes;
use crate::model::{Code, Problem, Size};

/// Keeps the helper running between disks, since it takes as long to start as a sandbox does.
#[derive(Default)]
pub struct LoopDevices(Mutex<Option<(Arc<Helper>, Instant)>>);

/// A formatted disk. It exists while its helper holds it, and after that for as long as it is mounted.
pub struct LoopDevice {
    path: String,
    helper: Arc<Helper>,
}

struct Helper {
    container: Container,
    /// None once a request has failed, after which an answer could belong to another request.
    pipes: Mutex<Option<Pipes>>,
}

/// Leaves room for the file system's own tables. The guest fills any space above the limit.
pub fn disk_size(storage: Size) -> Size {
    Size((storage.0 + storage.0 / 25 + inodes(storage) * 256 + (4 << 20)).next_multiple_of(1 << 20))
}

impl LoopDevices {
    pub async fn make(&self, engine: &Engine, image: &str, storage: Size) -> Result<LoopDevice, Problem> {
        let request = format!("make {} {}", disk_size(storage).0, inodes(storage));

        let mut running = self.0.lock().await;
        if let Some((helper, _)) = running.take()
            && let Ok(path) = helper.ask(&request).await
        {
            *running = Some((helper.clone(), Instant::now()));
            return Ok(LoopDevice { path, helper });
        }
        let (container, pipes) = engine.start("disk", request::loop_helper(engine, image)).await?;
        let helper = Arc::new(Helper { container, pipes: Mutex::new(Some(pipes)) });
        let path = helper.ask(&request).await?;
        *running = Some((helper.clone(), Instant::now()));
        Ok(LoopDevice { path, helper })
    }

    pub fn stop_helper_if_idle_for(&self, limit: Duration) {
        if let Ok(mut running) = self.0.try_lock() {
            running.take_if(|(_, last_use)| last_use.elapsed() >= limit);
        }
    }
}

impl LoopDevice {
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Call this once the sandbox has mounted the device, or has failed to. It fails unless the helper held the device
    /// until now, because only that proves that the sandbox mounted this disk, and not another one with the same number.
    pub async fn release(self) -> Result<(), Problem> {
        self.helper.ask(&format!("release {}", self.path)).await.map(drop)
    }
}

impl Helper {
    async fn ask(&self, request: &str) -> Result<String, Problem> {
        let mut kept = self.pipes.lock().await;
        if let Some(mut pipes) = kept.take() {
            // Write errors are ignored, because the read fails too, and brings the helper's last words.
            let _ = pipes.stdin.write_all(format!("{request}\n").as_bytes()).await;
            let _ = pipes.stdin.flush().await;
            let mut line = String::new();
            if let Ok(Ok(1..)) = tokio::time::timeout(STALL_TIMEOUT, pipes.stdout.read_line(&mut line)).await {
                *kept = Some(pipes);
                return Ok(line.trim().to_owned());
            }
        }
        let stderr = self.container.stderr();
        Err(Problem::new(
            Code::SandboxFailed,
            format!("no loop device could be set up: {}", stderr.lines().last().unwrap_or("no answer")),
            "Check the engine's free disk space, or put `scratch: tmpfs` in config.yaml.",
        ))
    }
}
