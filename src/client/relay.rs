//! Forwards requests about a run to another replica, and relays its updates no faster than the caller reads them.

use std::sync::Mutex;

use futures_util::StreamExt;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Body, Method};
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use super::Client;
use crate::model::{IdempotencyKey, KEY_HEADER, Name, Problem, RUN_WITH_INPUTS, Run, RunRequest};
use crate::updates::{Update, Updates};

const CHUNK_BYTES: usize = 256 << 10;

impl Client {
    pub async fn relay_run(
        &self,
        request: &RunRequest,
        key: Option<&IdempotencyKey>,
        input_bytes: impl AsyncRead + Send + 'static,
        updates: &Updates,
    ) -> Result<Run, Problem> {
        let line = serde_json::to_string(request).expect("a request is plain data") + "\n";
        let body = match request.inputs.iter().any(|input| input.size.is_some()) {
            true => Body::wrap_stream(
                futures_util::stream::iter([Ok(line.into())])
                    .chain(ReaderStream::with_capacity(input_bytes, CHUNK_BYTES)),
            ),
            false => line.into(),
        };
        let body = Mutex::new(Some(body));
        let post = || {
            let post = self.request(Method::POST, "runs").header(CONTENT_TYPE, RUN_WITH_INPUTS);
            let post = key.iter().fold(post, |post, key| post.header(KEY_HEADER, &***key));
            post.body(body.lock().unwrap().take().expect("a replica is asked only once"))
        };
        self.follow_with(post, |update| updates.pass_on(update)).await
    }

    pub async fn relay_follow(&self, id: &Name, updates: &Updates) -> Result<Run, Problem> {
        let pass_on = |update| async {
            // The caller has already been told that the run was accepted.
            if !matches!(update, Update::Accepted(_)) {
                updates.pass_on(update).await;
            }
        };
        self.follow_with(|| self.request(Method::GET, &format!("runs/{id}/follow")), pass_on).await
    }
}
