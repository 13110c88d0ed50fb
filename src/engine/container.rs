//! Starts containers, attaches to their standard streams, and removes them when they are dropped.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bollard::Docker;
use bollard::container::LogOutput;
use bollard::models::{ContainerCreateBody, ContainerUpdateBody, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions};
use futures_util::{StreamExt, TryStreamExt};
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio_util::io::StreamReader;

use super::leftovers::Ledger;
use super::{Engine, EngineError};
use crate::model::Name;

const KEPT_STDERR_BYTES: usize = 32 << 10;
const EXIT_WAIT: Duration = Duration::from_secs(3);

/// A container that this service owns. Dropping it removes the container and its anonymous volumes.
pub struct Container {
    docker: Docker,
    id: String,
    ledger: Arc<Ledger>,
    stderr: Tail,
}

/// A buffer that keeps only the most recent bytes of a stream.
#[derive(Clone, Default)]
pub struct Tail(Arc<Mutex<VecDeque<u8>>>);

impl Tail {
    pub fn push(&self, bytes: &[u8]) {
        let mut kept = self.0.lock().unwrap();
        kept.extend(bytes);
        let excess = kept.len().saturating_sub(KEPT_STDERR_BYTES);
        kept.drain(..excess);
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.0.lock().unwrap().make_contiguous()).trim().to_owned()
    }
}

pub struct Pipes {
    pub stdin: Pin<Box<dyn AsyncWrite + Send>>,
    pub stdout: Pin<Box<dyn AsyncBufRead + Send>>,
}

/// Returns the restrictive settings on which all of hotbed's containers are based.
pub fn locked_down() -> HostConfig {
    HostConfig {
        readonly_rootfs: Some(true),
        network_mode: Some("none".to_owned()),
        cap_drop: Some(vec!["ALL".to_owned()]),
        security_opt: Some(vec!["no-new-privileges".to_owned()]),
        // The guest must be process 1, even if the engine is configured to add an init process by default.
        init: Some(false),
        ..Default::default()
    }
}

impl Engine {
    /// Starts a container with this service's label and no engine log. Its stdin closes when this service exits.
    pub async fn start(&self, purpose: &str, mut body: ContainerCreateBody) -> Result<(Container, Pipes), EngineError> {
        body.labels = Some(self.labels());
        // Process 1 would ignore SIGTERM, and an engine that restarts would wait for it.
        body.stop_signal = Some("SIGKILL".to_owned());
        for flag in [&mut body.attach_stdin, &mut body.attach_stdout, &mut body.open_stdin, &mut body.stdin_once] {
            *flag = Some(true);
        }
        body.host_config.get_or_insert_default().log_config =
            Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None });

        // The name is registered before the container exists,
        // so that it is removed even if the engine's response is lost.
        let id = format!("hotbed-{purpose}-{}", Name::generate());
        self.ledger.hold(&id);
        let options = CreateContainerOptions { name: Some(id.clone()), ..Default::default() };
        let container =
            Container { id, docker: self.docker.clone(), ledger: self.ledger.clone(), stderr: Tail::default() };
        self.docker.create_container(Some(options), body).await.map_err(EngineError::during("create a container"))?;
        let pipes = container.attach().await?;
        self.docker.start_container(&container.id, None).await.map_err(EngineError::during("start a container"))?;
        Ok((container, pipes))
    }
}

impl Container {
    async fn attach(&self) -> Result<Pipes, EngineError> {
        let options =
            AttachContainerOptions { stream: true, stdin: true, stdout: true, stderr: true, ..Default::default() };
        let attached = self.docker.attach_container(&self.id, Some(options)).await;
        let attached = attached.map_err(EngineError::during("attach to a container"))?;
        let stderr = self.stderr.clone();
        let stdout = attached.output.map_err(io::Error::other).try_filter_map(move |piece| {
            std::future::ready(Ok(match piece {
                LogOutput::StdErr { message } => {
                    stderr.push(&message);
                    None
                }
                other => Some(other.into_bytes()),
            }))
        });
        Ok(Pipes { stdin: attached.input, stdout: Box::pin(StreamReader::new(stdout)) })
    }

    /// Returns the end of the container's stderr.
    /// Both streams share a connection, so it only advances as stdout is read.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Changes the limit of a running container, which gets no swap.
    pub async fn limit_memory(&self, bytes: u64) -> Result<(), EngineError> {
        let limit = Some(bytes as i64);
        let update = ContainerUpdateBody { memory: limit, memory_swap: limit, ..Default::default() };
        self.docker.update_container(&self.id, update).await.map_err(EngineError::during("change a memory limit"))
    }

    /// Waits for the container to exit, and returns whether its exit code was 0. bollard reports other codes as errors.
    pub async fn has_succeeded(&self) -> bool {
        matches!(self.docker.wait_container(&self.id, None).next().await, Some(Ok(_)))
    }

    /// Asks the engine whether the container was killed for running out of memory.
    /// Call this after its stream has ended.
    pub async fn was_killed_for_memory(&self) -> bool {
        let _ = tokio::time::timeout(EXIT_WAIT, self.docker.wait_container(&self.id, None).next()).await;
        self.inspector().has_had_memory_kill().await
    }

    pub fn inspector(&self) -> Inspector {
        Inspector { docker: self.docker.clone(), id: self.id.clone() }
    }
}

/// Asks the engine about a container, without keeping it alive.
#[derive(Clone)]
pub struct Inspector {
    docker: Docker,
    id: String,
}

impl Inspector {
    /// Of any of its processes, even if the container still runs.
    pub async fn has_had_memory_kill(&self) -> bool {
        let inspected = tokio::time::timeout(EXIT_WAIT, self.docker.inspect_container(&self.id, None)).await;
        matches!(inspected, Ok(Ok(found)) if found.state.as_ref().is_some_and(|state| state.oom_killed == Some(true)))
    }

    pub async fn host_config(&self) -> Result<HostConfig, EngineError> {
        let found = self.docker.inspect_container(&self.id, None).await;
        Ok(found.map_err(EngineError::during("inspect a container"))?.host_config.unwrap_or_default())
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.ledger.clone().release(std::mem::take(&mut self.id));
    }
}
