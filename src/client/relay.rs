//! Forwards requests about a run or a live session to another replica, and relays its updates no faster than the caller reads them.

use std::sync::Mutex;

use futures_util::StreamExt;
use reqwest::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, TRANSFER_ENCODING};
use reqwest::{Body, Method};
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use super::{Client, cut_off};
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

    /// Passes on any request as it is, apart from its token, and streams both bodies.
    pub async fn relay_request(&self, request: axum::extract::Request) -> Result<axum::response::Response, Problem> {
        let (mut parts, body) = request.into_parts();
        for name in [AUTHORIZATION, CONNECTION, TRANSFER_ENCODING] {
            parts.headers.remove(name);
        }
        let url = format!("{}{}", self.address, parts.uri.path_and_query().map_or("", |path| path.as_str()));
        let mut relayed = self.http.request(parts.method, url).headers(parts.headers);
        if !axum::body::HttpBody::is_end_stream(&body) {
            relayed = relayed.body(Body::wrap_stream(body.into_data_stream()));
        }
        let answer = self.token.iter().fold(relayed, reqwest::RequestBuilder::bearer_auth).send().await;
        Ok(axum::http::Response::from(answer.map_err(|error| cut_off(&error))?).map(axum::body::Body::new))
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
