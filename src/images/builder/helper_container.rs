//! Runs a script in a temporary container. The script's files and the host's settings, which may include passwords, are
//! sent on stdin.

use bollard::models::{ContainerCreateBody, HostConfig};
use tokio::io::AsyncWriteExt;

use super::build::archive;
use super::host::HostSettings;
use crate::engine::{Container, Engine, EngineError, Pipes};

pub struct HelperContainer<'a> {
    pub purpose: &'static str,
    pub image: &'a str,
    pub user: &'static str,
    /// Where the files are unpacked and the script runs.
    pub folder: &'static str,
    pub script: &'a str,
    pub config: HostConfig,
}

impl HelperContainer<'_> {
    pub async fn start<'a>(
        self,
        engine: &Engine,
        files: Vec<(&'a str, &'a str)>,
        host: &'a HostSettings,
    ) -> Result<(Container, Pipes), EngineError> {
        let settings = host.settings();
        let hosts = [("settings", settings.as_str()), ("ca.pem", &host.certificates)];
        let files = archive(files.iter().copied().chain(hosts));
        // stdin stays open, so `head` gives tar the end of its input. `online.sh` reads the settings from FTP_PROXY.
        let unpack = format!("mkdir -p {0} && cd {0} && head -c {1} | tar x", self.folder, files.len());
        let command = format!("{unpack} && export FTP_PROXY=\"$(cat settings)\" && {}", self.script);
        let body = ContainerCreateBody {
            image: Some(self.image.to_owned()),
            cmd: Some(vec!["sh".to_owned(), "-c".to_owned(), command]),
            user: Some(self.user.to_owned()),
            host_config: Some(HostConfig { network_mode: host.network(), ..self.config }),
            ..Default::default()
        };
        let (container, mut pipes) = engine.start(self.purpose, body).await?;
        // Write errors are ignored, because a container that has exited gives the reason in its output.
        let _ = pipes.stdin.write_all(&files).await;
        let _ = pipes.stdin.flush().await;
        Ok((container, pipes))
    }
}
