//! Reads, writes and watches a live session's files. What comes out is masked and goes past the hooks, as output does.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::access::{LiveAccess, allowed, denied};
use crate::model::{Code, DiskChange, DiskEntry, DiskRequest, EventName, Name, Problem, RUN_CODE, Size};
use crate::runner::live::{Connection, Incoming, Report, Request, has_gone};
use crate::runner::{Content, FileFilter, Mask};
use crate::text::end_of_whole_words;

/// This much is read before any is passed on, so that a small file is refused as a whole.
const FIRST_BYTES: usize = 1 << 20;
/// A hook gets a file in pieces of about this size.
const PIECE_BYTES: usize = 1 << 20;
const MAX_FILTERED_FILE: Size = Size::megabytes(32);

pub struct Disk<'a>(pub &'a LiveAccess);

/// It ends when it is dropped.
pub struct Watch(Connection);

impl Disk<'_> {
    /// Returns the entries that the request is about, as they are afterwards.
    pub async fn ask(&self, request: DiskRequest) -> Result<Vec<DiskEntry>, Problem> {
        let mut parameters = json!(request);
        let operation = parameters["type"].take();
        parameters.as_object_mut().expect("a request is a struct").remove("type");
        if !matches!(request, DiskRequest::Stat { .. } | DiskRequest::List { .. }) {
            self.check_write(&operation, parameters.clone()).await?;
        }
        let answer = self.0.session.dial()?.ask(&request).await;
        let Report::Entries { entries } = answer.map_err(|problem| self.0.job.mask.problem(problem))? else {
            return Err(has_gone());
        };
        self.filter_listing(operation, parameters["path"].take(), entries).await
    }

    pub async fn read(&self, path: &str) -> Result<Content, Problem> {
        let mut connection = self.0.session.dial()?;
        connection.sender.send(&Request::Read { path }).await?;
        let next = |mut connection: Connection| async {
            match connection.receiver.next().await.map_err(io::Error::other)? {
                Incoming::Data(_, data) => Ok(Some((data, connection))),
                Incoming::Report(_) => Ok(None),
            }
        };
        let mut content: Content = stream::try_unfold(connection, next).boxed();
        if let Some(mask) = Mask::for_files(self.0.job.secrets.iter()) {
            content = FileFilter::new(mask, self.0.limits.storage.0).apply_to(content);
        }

        let call = self.call("read_file", json!(path));
        let is_filtered = self.0.guards().would_read_output(RUN_CODE, false);
        let most = if is_filtered { MAX_FILTERED_FILE.0 as usize } else { FIRST_BYTES };
        let mut content = content.fuse();
        let start = read_past(most, &mut content).await.map_err(|error| self.explain(path, error))?;
        if !is_filtered {
            self.0.pass_result(&call, false, String::new()).await?;
            return Ok(stream::iter([Ok(start.into())]).chain(content).boxed());
        }
        let text = String::from_utf8(start).ok().filter(|text| text.len() <= most).ok_or_else(|| {
            denied(format!(
                "a hook must see each file that is read, and it can see only text of up to {MAX_FILTERED_FILE}"
            ))
        })?;
        let mut passed = Vec::new();
        for piece in pieces_of(&text) {
            passed.push(Ok(self.0.pass_result(&call, false, piece.to_owned()).await?.into()));
        }
        Ok(stream::iter(passed).boxed())
    }

    /// Makes the folders above the file too.
    pub async fn write(
        &self,
        path: &str,
        labels: &BTreeMap<String, String>,
        content: impl futures_util::Stream<Item = io::Result<Bytes>>,
    ) -> Result<DiskEntry, Problem> {
        let cut_off = |error| Problem::invalid(format!("the file did not arrive whole: {error}"), "Send it again.");
        let mut content = std::pin::pin!(content.fuse());
        let start = read_past(FIRST_BYTES, &mut content).await.map_err(cut_off)?;
        let text = str::from_utf8(&start).ok().filter(|text| text.len() <= FIRST_BYTES);
        self.check_write(&json!("write"), json!({"path": path, "content": text})).await?;

        let Connection { mut sender, mut receiver } = self.0.session.dial()?;
        let send = async {
            sender.send(&Request::Write { path, labels }).await?;
            sender.send_data(&start).await?;
            while let Some(chunk) = content.try_next().await.map_err(cut_off)? {
                sender.send_data(&chunk).await?;
            }
            sender.send(&Request::Close).await?;
            std::future::pending().await
        };
        // A refusal may come before all has been sent.
        let answer = tokio::select! { biased; answer = receiver.next_report() => answer, failure = send => failure };
        match answer.map_err(|problem| self.0.job.mask.problem(problem))? {
            Report::Entries { mut entries } => self.masked(&entries.pop().ok_or_else(has_gone)?),
            _ => Err(has_gone()),
        }
    }

    pub async fn watch(&self, path: &str, is_recursive: bool) -> Result<Watch, Problem> {
        let mut connection = self.0.session.dial()?;
        connection
            .ask(&Request::Watch { path, is_recursive })
            .await
            .map_err(|problem| self.0.job.mask.problem(problem))?;
        Ok(Watch(connection))
    }

    /// The changes since the last call. If there are none, it waits up to `patience` for some.
    pub async fn changes(&self, Watch(connection): &mut Watch, patience: Duration) -> Result<Vec<DiskChange>, Problem> {
        self.changes_on(connection, patience).await
    }

    /// Has the session keep the watch, and returns its id.
    pub fn keep(&self, Watch(connection): Watch) -> Name {
        let id = Name::generate();
        self.0.session.watches.lock().unwrap().insert(id.clone(), Arc::new(connection.into()));
        id
    }

    pub async fn changes_of_kept(&self, id: &Name) -> Result<Vec<DiskChange>, Problem> {
        let connection = self.0.session.watches.lock().unwrap().get(id).cloned().ok_or_else(|| no_such_watch(id))?;
        self.changes_on(&mut *connection.lock().await, Duration::ZERO).await
    }

    pub fn end_kept(&self, id: &Name) -> Result<(), Problem> {
        self.0.session.watches.lock().unwrap().remove(id).map(drop).ok_or_else(|| no_such_watch(id))
    }

    async fn changes_on(&self, connection: &mut Connection, patience: Duration) -> Result<Vec<DiskChange>, Problem> {
        match connection.ask(&Request::Changes { seconds: patience.as_secs_f64() }).await? {
            Report::Changes { changes } => self.filter_listing(json!("watch"), Value::Null, changes).await,
            _ => Err(has_gone()),
        }
    }

    async fn check_write(&self, operation: &Value, parameters: Value) -> Result<(), Problem> {
        let fields = || json!({"tool_name": operation, "parameters": self.0.job.mask.value(parameters)});
        allowed(self.0.guards().ask(EventName::BeforeFileWrite, fields).await).map(drop)
    }

    /// Names and labels are the code's own, like what it prints. A hook gets them as JSON.
    async fn filter_listing<T>(&self, operation: Value, path: Value, items: Vec<T>) -> Result<Vec<T>, Problem>
    where
        T: Serialize + DeserializeOwned,
    {
        let items = if self.0.job.secrets.is_empty() { items } else { self.masked(&items)? };
        if items.is_empty() || !self.0.guards().would_read_output(RUN_CODE, false) {
            return Ok(items);
        }
        let passed = self.0.pass_result(&self.call(operation, path), false, json!(items).to_string()).await?;
        serde_json::from_str(&passed).map_err(|_| denied("a hook has withheld the listing"))
    }

    fn masked<T: Serialize + DeserializeOwned>(&self, item: &T) -> Result<T, Problem> {
        serde_json::from_value(self.0.job.mask.value(json!(item))).map_err(|_| denied("the listing holds a secret"))
    }

    fn call(&self, operation: impl Serialize, path: Value) -> Value {
        self.0.as_run_code(json!({"code": "", "operation": operation, "path": path}))
    }

    fn explain(&self, path: &str, error: io::Error) -> Problem {
        match error.downcast::<Problem>() {
            Ok(problem) => self.0.job.mask.problem(problem),
            Err(why) => Problem::new(
                Code::Forbidden,
                format!("{path:?} is withheld: {why}"),
                "Write it again without the secret.",
            ),
        }
    }
}

/// Returns all of the content, unless that is more than `bytes`.
async fn read_past(
    bytes: usize,
    content: &mut (impl futures_util::Stream<Item = io::Result<Bytes>> + Unpin),
) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    while start.len() <= bytes
        && let Some(chunk) = content.try_next().await?
    {
        start.extend(chunk);
    }
    Ok(start)
}

/// Cuts between lines where it can, or else between words.
fn pieces_of(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while text.len() > PIECE_BYTES {
        let most = &text[..text.floor_char_boundary(PIECE_BYTES)];
        let (piece, rest) = text
            .split_at(most.rfind('\n').map(|last| last + 1).or_else(|| end_of_whole_words(most)).unwrap_or(most.len()));
        pieces.push(piece);
        text = rest;
    }
    pieces.push(text);
    pieces
}

fn no_such_watch(id: &Name) -> Problem {
    Problem::new(Code::NotFound, format!("the watch `{id}` was not found"), "A pause ends all watches. Begin another.")
}
