//! A run's result, short enough for a model's context, with its charts as images.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::server::Server;
use crate::agent_text::{self, GET_OUTPUT, LISTED_OUTPUTS, SHOWN_BYTES, shorten, without_overwritten_text};
use crate::model::{Name, Output, Run, Size, Status};

const SHOWN_IMAGES: usize = 4;
/// An image of this size stays under the model providers' limit of 5 MB when it is encoded in base64.
const MAX_IMAGE_BYTES: u64 = 3 << 20;

impl Server {
    pub async fn report(&self, run: &Run) -> CallToolResult {
        let more = fields_only_for_mcp(run);
        let mut content = vec![ContentBlock::text(agent_text::report_with(run, more.clone()))];
        for output in run.outputs.iter().filter(|output| may_be_shown(output)).take(SHOWN_IMAGES) {
            content.extend(self.image(&run.summary.id, output).await);
        }
        let mut result = match run.summary.status {
            Status::Succeeded => CallToolResult::success(content),
            _ => CallToolResult::error(content),
        };
        result.structured_content = Some(structured(run, more));
        result
    }

    /// The output as an image, if it is one. Its type is taken from its first bytes, because a model provider rejects
    /// the whole conversation if an image is invalid.
    pub async fn image(&self, run: &Name, output: &Output) -> Option<ContentBlock> {
        let mut bytes = Vec::new();
        let output = Some(output).filter(|output| may_be_shown(output))?;
        self.client.download_output(run, &output.path, 0).await.ok()?.read_to_end(&mut bytes).await.ok()?;
        let media_type = match bytes[..] {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            _ => return None,
        };
        Some(ContentBlock::image(BASE64_STANDARD.encode(bytes), media_type))
    }
}

fn may_be_shown(output: &Output) -> bool {
    matches!(&*output.media_type, "image/png" | "image/jpeg") && output.size <= MAX_IMAGE_BYTES
}

/// The extra fields `chat`, for continuing the session, and `more`, which says how to read truncated output.
fn fields_only_for_mcp(run: &Run) -> Vec<(&'static str, String)> {
    let texts = [&run.stdout, &without_overwritten_text(&run.stderr), &agent_text::value_as_text(run)];
    let is_cut = texts.iter().any(|text| text.len() > SHOWN_BYTES) || run.outputs.len() > LISTED_OUTPUTS;
    let chat = run.state_kept.then(|| ("chat", run.summary.chat.to_string()));
    let more = is_cut.then(|| ("more", format!("Some is left out. {GET_OUTPUT} with only `run` reads it all.")));
    chat.into_iter().chain(more).collect()
}

/// The result as JSON, for clients that read `structuredContent`. Empty fields are left out.
fn structured(run: &Run, more: Vec<(&'static str, String)>) -> Value {
    let value_text = run.value.as_str().map_or_else(|| run.value.to_string(), str::to_owned);
    let value = if value_text.len() > SHOWN_BYTES { shorten(&value_text).into() } else { run.value.clone() };
    let outputs = run.outputs.iter().take(LISTED_OUTPUTS);
    let outputs: Vec<_> =
        outputs.map(|output| json!({"path": output.path, "size": Size(output.size).to_string()})).collect();
    let fields = [
        ("status", json!(run.summary.status)),
        ("run", json!(run.summary.id)),
        ("environment", json!(run.summary.environment)),
        (
            "state_lost",
            json!(run.state_lost.as_ref().map(|why| format!("{why} Earlier variables and files are gone."))),
        ),
        ("stdout", json!(Some(shorten(&run.stdout)).filter(|text| !text.is_empty()))),
        ("stderr", json!(Some(shorten(&without_overwritten_text(&run.stderr))).filter(|text| !text.is_empty()))),
        ("value", value),
        ("outputs", json!(Some(outputs).filter(|outputs| !outputs.is_empty()))),
        ("skipped", json!(Some(&run.skipped[..run.skipped.len().min(LISTED_OUTPUTS)]).filter(|some| !some.is_empty()))),
        ("context", json!(run.additional_context.as_deref().map(shorten))),
        ("reason", json!(run.reason)),
        ("hint", json!(run.hint.as_deref().map(shorten))),
    ];
    let more = more.into_iter().map(|(name, text)| (name, text.into()));
    fields.into_iter().filter(|(_, value)| !value.is_null()).chain(more).collect()
}
