//! A run's result, short enough for a model's context, with its charts as images.

use futures_util::future::OptionFuture;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::pictures;
use super::server::Server;
use crate::agent_text::{GET_OUTPUT, LISTED_OUTPUTS, Report};
use crate::model::{Displayed, Name, Output, Run, Size, Status};

const SHOWN_IMAGES: usize = 8;

impl Server {
    /// `chat` is the one that the call named. The run is in another if it has a session of its own environment.
    pub async fn report(&self, run: &Run, chat: &Name) -> CallToolResult {
        let mut report = Report::of(run);
        if report.is_cut {
            report.add("more", &format!("Some is left out. {GET_OUTPUT} with only `run` reads it all."));
        }
        if run.state_kept {
            report.add("chat", chat);
        }
        if run.summary.chat != *chat {
            let environment = &run.summary.environment;
            let note = format!(
                "This call ran in a session of its own in `{environment}`, without the variables and files of the chat's \
                 other sessions. Give environment \"{environment}\" to go on with it."
            );
            report.add("session", &note);
        }
        let (images, not_shown) = self.images(run).await;
        if !not_shown.is_empty() {
            report.add("images_not_shown", &format!("{}. {GET_OUTPUT} shows each.", not_shown.join(", ")));
        }

        // Codex, Claude Code and opencode give their model only `structuredContent` if there is any.
        let structured_content = images.is_empty().then(|| structured(run, &report));
        let content = [ContentBlock::text(report.to_string())].into_iter().chain(images).collect();
        let mut result = match run.summary.status {
            Status::Succeeded => CallToolResult::success(content),
            _ => CallToolResult::error(content),
        };
        result.structured_content = structured_content;
        result
    }

    /// The first images, in the order in which the code displayed them, and the paths of the others.
    pub async fn images<'a>(&self, run: &'a Run) -> (Vec<ContentBlock>, Vec<&'a str>) {
        let place = |output: &&Output| {
            let displayed = Displayed::Image { path: output.path.clone() };
            run.displays.iter().position(|other| *other == displayed).unwrap_or(usize::MAX)
        };
        let mut outputs: Vec<_> = run.outputs.iter().filter(|output| pictures::may_be_one(output)).collect();
        outputs.sort_by_cached_key(place);
        let shown_count = outputs.len().min(SHOWN_IMAGES);
        let mut room = pictures::MAX_TOTAL_BYTES;
        let mut images = Vec::new();
        let mut not_shown = Vec::new();
        for (number, output) in outputs.into_iter().enumerate() {
            let share = room.checked_div(shown_count.saturating_sub(number));
            match OptionFuture::from(share.map(|share| self.image(&run.summary.id, output, share))).await.flatten() {
                Some(picture) => {
                    room -= picture.bytes.len();
                    images.push(picture.into_block());
                }
                None => not_shown.push(&*output.path),
            }
        }
        (images, not_shown)
    }

    /// None if the output is not a sound image.
    pub async fn image(&self, run: &Name, output: &Output, room: usize) -> Option<pictures::Picture> {
        let output = Some(output).filter(|output| pictures::may_be_one(output))?;
        let download = async {
            let mut bytes = Vec::new();
            self.client.download_output(run, &output.path, 0).await.ok()?.read_to_end(&mut bytes).await.ok()?;
            Some(bytes)
        };
        pictures::fit(download, room).await
    }
}

/// The report as JSON, in which the value and the lists keep their structure.
fn structured(run: &Run, report: &Report) -> Value {
    let field = |(name, text): &(&'static str, String)| {
        let value = match *name {
            "value" if serde_json::to_string(&run.value).is_ok_and(|whole| whole == *text) => run.value.clone(),
            "outputs" => {
                let outputs = run.outputs.iter().take(LISTED_OUTPUTS);
                outputs.map(|output| json!({"path": output.path, "size": Size(output.size).to_string()})).collect()
            }
            "skipped" => json!(run.skipped[..run.skipped.len().min(LISTED_OUTPUTS)]),
            _ => json!(text),
        };
        (*name, value)
    };
    report.fields.iter().map(field).collect()
}
