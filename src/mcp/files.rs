//! The tools that pass files in and fetch outputs.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use reqwest::{Body, Method};
use rmcp::model::{CallToolResult, ContentBlock, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::pictures;
use super::server::Server;
use crate::agent_text::{GET_OUTPUT, UPLOAD_FILE, shorten};
use crate::client::{self, outputs};
use crate::insights::pages;
use crate::model::{Code, FileInfo, Name, Output, Problem, RelativePath, Run, Size, decode_base64};
use crate::text;

const PAGE_BYTES: usize = 16_000;
const CHUNK_BYTES: usize = 256 << 10;

/// Give exactly one of the fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    text: Option<String>,
    base64: Option<String>,
    /// A file of the user's machine.
    host_path: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetOutput {
    /// The run's id.
    run: Name,
    /// One of its outputs. Without it: all that the run printed and returned, and the list of its outputs.
    path: Option<RelativePath>,
    /// The byte at which to go on reading.
    #[serde(default)]
    offset: u64,
    /// The first page to show of a PDF, a Word document, slides or a workbook.
    page: Option<u32>,
    /// Get a link to the output for the user, in place of reading it.
    #[serde(default)]
    link: bool,
    /// Wait for a run that is still going on, and get its result.
    #[serde(default)]
    wait: bool,
    /// Save the output as this new file of the user's machine, in place of reading it.
    host_path: Option<PathBuf>,
}

impl Server {
    pub fn file_tools(&self) -> [Tool; 2] {
        let upload = "Store a file once, and get an id that any number of runs can take as an input's `file`.";
        let get = "Read a run's output: an image whole, text a part at a time, and the pages of a PDF or an Office file as pictures, with a link for the user. To use one in another run, name it in `inputs` instead.";
        let harmless = || ToolAnnotations::new().destructive(false).open_world(false);
        [
            Tool::new(UPLOAD_FILE, upload, self.schema::<Upload>()).annotate(harmless()),
            Tool::new(GET_OUTPUT, get, self.schema::<GetOutput>())
                .annotate(harmless().read_only(self.folders.is_empty())),
        ]
    }

    pub async fn upload_file(&self, upload: Upload) -> Result<CallToolResult, Problem> {
        let post = |body: Body| self.client.request(Method::POST, "files").body(body);
        let given = |bytes: Vec<u8>| {
            let bytes = Bytes::from(bytes);
            self.client.send(move || post(bytes.clone().into()))
        };
        let response = match (upload.text, upload.base64, upload.host_path) {
            (Some(text), None, None) => given(text.into_bytes()).await?,
            (None, Some(digits), None) => given(decode_base64(digits, "the upload")?).await?,
            (None, None, Some(path)) => {
                let path = self.folders.admit(&path)?;
                if !path.is_file() {
                    return Err(Problem::invalid(
                        format!("{} is not a file", path.display()),
                        "Give a folder to a run as one of its `host_paths`.",
                    ));
                }
                let read = || {
                    stream::once(tokio::fs::File::open(path.clone()))
                        .map_ok(|file| ReaderStream::with_capacity(file, CHUNK_BYTES))
                };
                std::fs::File::open(&path).map_err(|error| text::unreadable(&path.display().to_string(), &error))?;
                self.client.send(|| post(Body::wrap_stream(read().try_flatten()))).await?
            }
            _ => return Err(Problem::invalid("an upload has one source", "Give exactly one of the fields.")),
        };
        let file: FileInfo = client::json(response).await?;
        Ok(CallToolResult::structured(json!({"file": file.id, "size": file.size})))
    }

    pub async fn get_output(&self, call: GetOutput) -> Result<CallToolResult, Problem> {
        let GetOutput { run: id, path, offset, page: first_page, link, wait, host_path } = call;
        let mut run: Run = self.client.get(&format!("runs/{id}")).await?;
        let has_waited = wait || !run.summary.status.has_ended();
        if !run.summary.status.has_ended() {
            run = self.client.follow_run(&id).await?;
        }
        let content = match (path, host_path) {
            (None, None) if has_waited => return Ok(self.report(&run, &run.summary.chat).await),
            (None, None) if !link => {
                let record = transcript(&run);
                vec![page(record.as_bytes().get(offset as usize..).unwrap_or_default(), offset, record.len() as u64)]
            }
            (None, _) => return Err(Problem::invalid("no output is named", "Give its `path`.")),
            (Some(path), Some(target)) => vec![self.save(&id, run.output(&path)?, &target).await?],
            (Some(path), None) if link => vec![self.link(&id, run.output(&path)?).await?],
            (Some(path), None) => self.show(&id, run.output(&path)?, offset, first_page.unwrap_or(1)).await?,
        };
        Ok(CallToolResult::success(content))
    }

    async fn show(
        &self,
        run: &Name,
        output: &Output,
        offset: u64,
        first_page: u32,
    ) -> Result<Vec<ContentBlock>, Problem> {
        if let Some(picture) = self.image(run, output, pictures::MAX_TOTAL_BYTES).await {
            return Ok(vec![picture.into_block()]);
        }
        let shown = match pages::extension_of(output) {
            Some(_) => self.pages(run, output, first_page).await.unwrap_or_else(|problem| {
                vec![ContentBlock::text(format!("Its pages cannot be shown: {}", shorten(&problem.message)))]
            }),
            None => {
                let mut bytes = Vec::new();
                let mut rest =
                    self.client.download_output(run, &output.path, offset).await?.take(PAGE_BYTES as u64 + 1);
                rest.read_to_end(&mut bytes).await.map_err(|error| client::cut_off(&error))?;
                if !bytes.contains(&0) {
                    return Ok(vec![page(&bytes, offset, output.size)]);
                }
                let what = format!("It is {} of {}", Size(output.size), output.media_type);
                vec![ContentBlock::text(format!(
                    "{what}, which cannot be shown. To read it, give it to a run as an input."
                ))]
            }
        };
        Ok([self.link(run, output).await?].into_iter().chain(shown).collect())
    }

    /// Saves the output in a shared folder. It never overwrites an existing file.
    async fn save(&self, run: &Name, output: &Output, target: &Path) -> Result<ContentBlock, Problem> {
        let name = target
            .file_name()
            .ok_or_else(|| Problem::invalid("`host_path` does not end in a name", "Name a new file."))?;
        let folder = self.folders.admit(target.parent().unwrap_or(target))?;
        let mut bytes = self.client.download_output(run, &output.path, 0).await?;
        let target = folder.join(name);
        let saved =
            outputs::receive(output, &mut bytes, &folder).await.and_then(|file| Ok(file.persist_noclobber(&target)?));
        saved.map_err(|error| {
            Problem::new(Code::Conflict, format!("cannot write {}: {error}", target.display()), "Choose another name.")
        })?;
        Ok(ContentBlock::text(format!("saved {}", target.display())))
    }
}

fn transcript(run: &Run) -> String {
    let outputs: String =
        run.outputs.iter().map(|output| format!("{} ({})\n", output.path, Size(output.size))).collect();
    format!("stdout:\n{}\nstderr:\n{}\nvalue: {}\noutputs:\n{outputs}", run.stdout, run.stderr, run.value)
}

/// The first page of `rest`, cut at a UTF-8 character boundary.
fn page(rest: &[u8], offset: u64, size: u64) -> ContentBlock {
    if rest.len() <= PAGE_BYTES {
        return ContentBlock::text(String::from_utf8_lossy(rest));
    }
    let end = (PAGE_BYTES - 3..=PAGE_BYTES).rfind(|&end| rest[end] & 0xc0 != 0x80).unwrap_or(PAGE_BYTES);
    let text = String::from_utf8_lossy(&rest[..end]);
    ContentBlock::text(format!("{text}\n[... of {size} bytes; go on with offset {}]", offset + end as u64))
}
