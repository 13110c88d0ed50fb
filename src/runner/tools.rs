//! Serves the requests that an action makes to the service. Each has its own connection, which carries one line of JSON
//! and then the answer.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::Semaphore;

use crate::guest::Endpoint;
use crate::model::{MAX_CODE_BYTES, Problem};

/// Further requests wait unread, so that a job cannot fill the service's memory with them.
const REQUESTS_AT_ONCE: usize = 8;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Request {
    Audit { name: String, data: Value },
    Tool { name: String, input: Map<String, Value> },
}

pub trait Tools: Send + Sync {
    /// The answer is `{"result": ...}` or `{"error": ...}`.
    fn answer(self: Arc<Self>, request: Request) -> BoxFuture<'static, Result<Value, Problem>>;
}

struct ActionEndpoint {
    tools: Arc<dyn Tools>,
    room: Semaphore,
}

pub fn action_endpoint(tools: Arc<dyn Tools>) -> Arc<dyn Endpoint> {
    Arc::new(ActionEndpoint { tools, room: Semaphore::new(REQUESTS_AT_ONCE) })
}

impl Endpoint for ActionEndpoint {
    fn serve(self: Arc<Self>, connection: DuplexStream) -> BoxFuture<'static, ()> {
        async move {
            let _place = self.room.acquire().await;
            answer(self.tools.clone(), connection).await;
        }
        .boxed()
    }
}

async fn answer(tools: Arc<dyn Tools>, mut connection: DuplexStream) {
    let mut line = String::new();
    let _ = BufReader::new(&mut connection).take(MAX_CODE_BYTES as u64).read_line(&mut line).await;
    let answer = match crate::template::check_integers(&line, "the request").map(|()| serde_json::from_str(&line)) {
        Ok(Ok(request)) => tools.answer(request).await,
        Ok(Err(error)) => Err(Problem::invalid(
            format!("the request is malformed: {error}"),
            "Give a tool one object, and a note a name and data, of at most 4 MB as JSON.",
        )),
        Err(problem) => Err(problem),
    };
    let answer = answer.unwrap_or_else(|problem| json!({"error": problem}));
    // A job that has ended needs no answer.
    let _ = connection.write_all(answer.to_string().as_bytes()).await;
}
