//! Creates a sandbox's scratch disk on a loop device, using a helper container that runs `images/loop_device.py`.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use super::request;
use crate::engine::{Container, Engine, Pipes};
use crate::guest::link::STALL_TIMEOUT;
use crate::model::{Code, Problem, Size};

/// A formatted disk. It exists while its helper container runs, and after that for as long as it is mounted.
pub struct LoopDevice {
    path: String,
    helper: Container,
    pipes: Pipes,
}

impl LoopDevice {
    pub async fn attach(engine: &Engine, image: &str, storage: Size) -> Result<Self, Problem> {
        let (helper, pipes) = engine.start("disk", request::loop_helper(engine, image, storage)).await?;
        let mut device = Self { path: String::new(), helper, pipes };
        device.path = device.answer().await?;
        Ok(device)
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// Releases the device once the sandbox has mounted it. Fails unless the helper held the device until now, because
    /// only that proves that the sandbox mounted this disk, and not another one that reused the device's number.
    pub async fn hand_over(mut self) -> Result<(), Problem> {
        // Write errors are ignored, because `answer` fails if the helper has exited.
        let _ = self.pipes.stdin.write_all(b"\n").await;
        let _ = self.pipes.stdin.flush().await;
        self.answer().await.map(drop)
    }

    async fn answer(&mut self) -> Result<String, Problem> {
        let mut line = String::new();
        match tokio::time::timeout(STALL_TIMEOUT, self.pipes.stdout.read_line(&mut line)).await {
            Ok(Ok(1..)) => Ok(line.trim().to_owned()),
            _ => Err(Problem::new(
                Code::SandboxFailed,
                format!(
                    "no loop device could be set up: {}",
                    self.helper.stderr().lines().last().unwrap_or("no answer")
                ),
                "Check the engine's free disk space, or put `scratch: tmpfs` in config.yaml.",
            )),
        }
    }
}
