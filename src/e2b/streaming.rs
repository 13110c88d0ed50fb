//! Responses that are written while a run goes on.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::model::{Code, Problem, Run, RunRequest};
use crate::runner::Caller;
use crate::runs::LiveAccess;
use crate::service::Service;
use crate::updates::{PendingUpdate, Update, Updates};

/// Keeps proxies from closing a quiet stream.
pub const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(15);

pub struct Sink(mpsc::Sender<io::Result<Bytes>>);

impl Sink {
    /// Waits until the client is ready for more. What is sent to a client that has left is dropped.
    pub async fn send(&self, bytes: impl Into<Bytes>) {
        let _ = self.0.send(Ok(bytes.into())).await;
    }

    /// Breaks off the response, as the death of a sandbox would.
    pub async fn abort(&self) {
        let _ = self.0.send(Err(io::ErrorKind::ConnectionAborted.into())).await;
    }
}

/// `write` is dropped if the client leaves.
pub fn respond<Written>(media_type: &'static str, write: impl FnOnce(Sink) -> Written) -> Response
where
    Written: Future<Output = ()> + Send + 'static,
{
    let (sender, mut pieces) = mpsc::channel(4);
    let written = write(Sink(sender.clone()));
    tokio::spawn(async move {
        tokio::select! {
            () = written => {}
            () = sender.closed() => {}
        }
    });
    let body = Body::from_stream(futures_util::stream::poll_fn(move |context| pieces.poll_recv(context)));
    ([(header::CONTENT_TYPE, media_type), (header::HeaderName::from_static("x-accel-buffering"), "no")], body)
        .into_response()
}

/// A run that goes on if this is dropped.
pub struct Followed {
    updates: mpsc::UnboundedReceiver<PendingUpdate>,
    run: JoinHandle<Result<Run, Problem>>,
    pub cancel: CancellationToken,
}

pub enum News {
    /// The process has to wait while too many of these are held.
    Update(PendingUpdate),
    Quiet,
    End(Box<Result<Run, Problem>>),
}

impl Followed {
    pub fn start(service: &Arc<Service>, access: &LiveAccess, request: RunRequest) -> Self {
        let (updates, received) = Updates::channel();
        let (flow, actor) = (service.runs.flow.clone(), access.actor.clone());
        let cancel = actor.lifetime().child_token();
        let request = RunRequest { chat: Some(access.session.key.chat.clone()), keep_state: true, ..request };
        let caller = Caller { updates, ..Caller::silent(cancel.clone()) };
        Self {
            updates: received,
            run: service.spawn(async move { flow.run(actor, request, None, caller).await }),
            cancel,
        }
    }

    /// Follows a run from now on. This returns once nothing that it prints can be missed.
    pub async fn attach(service: &Arc<Service>, access: &LiveAccess, run: crate::model::Name) -> Self {
        let (updates, mut received) = Updates::channel();
        let (records, actor) = (service.runs.records.clone(), access.actor.clone());
        let run = tokio::spawn(async move { records.follow_from_now(&actor, &run, &updates).await });
        while received.recv().await.is_some_and(|(update, _)| !matches!(update, Update::Accepted(_))) {}
        Self { updates: received, run, cancel: CancellationToken::new() }
    }

    pub async fn next(&mut self) -> News {
        match tokio::time::timeout(KEEP_ALIVE_EVERY, self.updates.recv()).await {
            Ok(Some(update)) => News::Update(update),
            Err(_) => News::Quiet,
            Ok(None) => News::End(Box::new((&mut self.run).await.unwrap_or_else(|panic| {
                Err(Problem::caused_by(Code::ServiceUnavailable, &panic, "This is a fault in hotbed."))
            }))),
        }
    }
}

/// Why a run has not ended by itself, with its hint.
pub fn explanation(run: &Run) -> String {
    Vec::from_iter(run.reason.iter().chain(&run.hint).map(String::as_str)).join(" ")
}
