//! Builds an image from a Dockerfile, and turns the build's output into progress updates and error messages.

use std::collections::{HashMap, VecDeque};

use bollard::errors::Error;
use bollard::query_parameters::{BuildImageOptions, RemoveImageOptions};
use futures_util::StreamExt;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

use super::host::HostSettings;
use super::recipe::Recipe;
use crate::engine::{Engine, EngineError};
use crate::model::{Code, Problem};
use crate::updates::{Update, Updates};

/// Marks the images that hotbed built. It differs from the label on hotbed's containers, because a container inherits
/// its image's labels, and a user's own container must never be mistaken for one of hotbed's.
pub const BUILDER_LABEL: &str = "hotbed.built-by";
const REPORTED_LINES: usize = 30;

pub async fn build(
    engine: &Engine,
    recipe: &Recipe,
    from: &str,
    host: &HostSettings,
    updates: &Updates,
) -> Result<(), Problem> {
    let dockerfile = recipe.dockerfile(from);
    let context = archive(recipe.context(&dockerfile).chain([("ca.pem", host.certificates.as_str())]));
    let options = BuildImageOptions {
        dockerfile: "Dockerfile".to_owned(),
        t: Some(recipe.reference().to_owned()),
        // The image's tag already acts as a cache key. The engine's own cache would let this build share layers with
        // another build that may yet remove them.
        nocache: true,
        rm: true,
        forcerm: true,
        // The settings travel in FTP_PROXY, because proxy arguments stay out of the image's history. See `online.sh`.
        buildargs: Some(HashMap::from([("FTP_PROXY".to_owned(), host.settings())])),
        labels: Some(HashMap::from([(BUILDER_LABEL.to_owned(), engine.owner().to_owned())])),
        networkmode: host.network(),
        ..Default::default()
    };
    let context = bollard::body_full(context.into());
    let mut events = engine.docker.build_image(options, None, Some(context));
    let mut log = Log::new(host, updates);
    let mut printed_images = Vec::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => {
                let text = event.stream.unwrap_or_default();
                printed_images.extend(text.strip_prefix(" ---> ").map(|id| id.trim().to_owned()));
                log.push(&text);
            }
            Err(Error::DockerStreamError { error }) => {
                // The first image is the parent. The second is the untagged intermediate image that holds the context.
                if let Some(id) = printed_images.get(1) {
                    let options = RemoveImageOptions { noprune: true, ..Default::default() };
                    let _ = engine.docker.remove_image(id, Some(options), None).await;
                }
                return Err(log.into_problem("the image was not built", &error));
            }
            Err(error) => return Err(EngineError::during("build an image")(error).into()),
        }
    }
    Ok(())
}

pub fn archive<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, text.as_bytes()).expect("memory takes any write");
    }
    archive.into_inner().expect("memory takes any write")
}

/// Turns an installer's output into lines without colours or passwords, and remembers the last few.
pub struct Log<'a> {
    host: &'a HostSettings,
    updates: &'a Updates,
    unfinished: String,
    last: VecDeque<String>,
    has_error: bool,
}

impl<'a> Log<'a> {
    pub fn new(host: &'a HostSettings, updates: &'a Updates) -> Self {
        Self { host, updates, unfinished: String::new(), last: VecDeque::new(), has_error: false }
    }

    pub fn push(&mut self, text: &str) {
        self.unfinished += text;
        let finished = self.unfinished.rfind(['\n', '\r']).map_or(0, |end| end + 1);
        for line in self.unfinished.drain(..finished).as_str().split(['\n', '\r']) {
            let line = self.host.hide_passwords(console::strip_ansi_codes(line).trim_end());
            let is_builder_progress = [" --->", "Step ", "Removing intermediate", "Successfully "]
                .iter()
                .any(|start| line.starts_with(start));
            if !line.is_empty() && !is_builder_progress {
                self.updates.send(Update::Log(line.clone()));
                // Keep the first lines of an error, however long it is, because they name the package.
                if !self.has_error
                    && ["error:", "Err:", "E:", "×"].iter().any(|start| line.trim_start().starts_with(start))
                {
                    self.has_error = true;
                    self.last = VecDeque::new();
                }
                if self.last.len() == REPORTED_LINES {
                    self.last.remove(if self.has_error { REPORTED_LINES / 4 } else { 0 });
                }
                self.last.push_back(line);
            }
        }
    }

    /// Adds an installer's output to the log, until the stream ends.
    pub async fn follow(&mut self, output: impl AsyncBufRead + Unpin) -> std::io::Result<()> {
        let mut lines = output.split(b'\n');
        while let Some(line) = lines.next_segment().await? {
            self.push(&(String::from_utf8_lossy(&line) + "\n"));
        }
        Ok(())
    }

    /// Gives the remembered lines as the cause of the failure, or `fallback` if the installer printed nothing.
    pub fn into_problem(mut self, what: &str, fallback: &str) -> Problem {
        self.push("\n");
        let why = if self.last.is_empty() { fallback.to_owned() } else { Vec::from(self.last).join("\n") };
        let remedy = match self.host.uses_loopback() {
            true => {
                "A rootless engine, or one in a virtual machine, cannot reach this machine's loopback address. \
                     Give it another address of the proxy or the index."
            }
            false => "HOTBED_BUILD_NETWORK=host may help too.",
        };
        let check = "If a download failed, check HTTPS_PROXY, SSL_CERT_FILE and PIP_INDEX_URL.";
        Problem::new(
            Code::BuildFailed,
            format!("{what}:\n{why}"),
            format!("Correct what is named above. {check} {remedy}"),
        )
    }
}
