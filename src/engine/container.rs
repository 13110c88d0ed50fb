use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bollard::Docker;
use bollard::container::LogOutput;
use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions};
use futures_util::{StreamExt, TryStreamExt};
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio_util::io::StreamReader;

use super::leftovers::Ledger;
use super::{Engine, EngineError};
use crate::model::Name;

const KEPT_STDERR_BYTES: usize = 32 << 10;
const EXIT_WAIT: Duration = Duration::from_secs(3);

/// Dropping it removes the container and its anonymous volumes.
pub struct Container {
    docker: Docker,
    id: String,
    ledger: Arc<Ledger>,
    stderr: Tail,
}

/// The end of what a stream has carried.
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

/// What every container of ours starts from.
pub fn locked_down() -> HostConfig {
    HostConfig {
        readonly_rootfs: Some(true),
        network_mode: Some("none".to_owned()),
        cap_drop: Some(vec!["ALL".to_owned()]),
        security_opt: Some(vec!["no-new-privileges".to_owned()]),
        // The guest must be process 1, even where the engine puts an init first by default.
        init: Some(false),
        ..Default::default()
    }
}

impl Engine {
    /// Starts a labelled container that has no engine log, and whose stdin closes when this service goes.
    pub async fn start(&self, purpose: &str, mut body: ContainerCreateBody) -> Result<(Container, Pipes), EngineError> {
        body.labels = Some(self.labels());
        for flag in [&mut body.attach_stdin, &mut body.attach_stdout, &mut body.open_stdin, &mut body.stdin_once] {
            *flag = Some(true);
        }
        body.host_config.get_or_insert_default().log_config =
            Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None });

        // Held by its name from before it exists, so that it is removed even if the engine's answer is cut off.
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

    /// The end of what the container has written to stderr, as far as its stdout has been read.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Waits for its end. bollard reports any other exit code as an error.
    pub async fn has_succeeded(&self) -> bool {
        matches!(self.docker.wait_container(&self.id, None).next().await, Some(Ok(_)))
    }

    /// The engine's word on a container whose stream has ended.
    pub async fn was_killed_for_memory(&self) -> bool {
        let _ = tokio::time::timeout(EXIT_WAIT, self.docker.wait_container(&self.id, None).next()).await;
        let inspected = tokio::time::timeout(EXIT_WAIT, self.docker.inspect_container(&self.id, None)).await;
        matches!(inspected, Ok(Ok(found)) if found.state.as_ref().is_some_and(|state| state.oom_killed == Some(true)))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.ledger.clone().release(std::mem::take(&mut self.id));
    }
}
