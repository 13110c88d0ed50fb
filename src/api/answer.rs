//! The two shapes of an answer besides plain JSON: a refusal, and a stream of events.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response, Sse, sse};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::model::{Code, Problem};
use crate::service::Service;
use crate::updates::{Update, Updates};

#[derive(Serialize, Deserialize)]
pub struct Refusal {
    pub error: Problem,
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = match self.code {
            Code::InvalidInput => StatusCode::BAD_REQUEST,
            Code::LimitExceeded | Code::BuildFailed => StatusCode::UNPROCESSABLE_ENTITY,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Conflict => StatusCode::CONFLICT,
            Code::SandboxFailed | Code::StoreFailed => StatusCode::INTERNAL_SERVER_ERROR,
            Code::EngineUnavailable | Code::CapUnenforceable | Code::ServiceUnavailable | Code::ServiceStopping => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        (status, Json(Refusal { error: self })).into_response()
    }
}

/// The data of one server-sent event. A stream is any number of updates, then a result or an error.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event<T> {
    Update(Update),
    Result(T),
    Error(Problem),
}

/// Streams long work. If the client leaves, the work's token is cancelled and it winds up by itself.
pub fn stream<T, Work>(
    service: Arc<Service>,
    work: impl FnOnce(Arc<Service>, Updates, CancellationToken) -> Work,
) -> Response
where
    T: Serialize + Send + 'static,
    Work: Future<Output = Result<T, Problem>> + Send + 'static,
{
    let (updates, mut deliveries) = Updates::channel();
    let cancel = service.stopping().child_token();
    let client_present = cancel.clone().drop_guard();
    let task = service.spawn(work(service.clone(), updates, cancel));
    let updates =
        stream::poll_fn(move |context| deliveries.poll_recv(context)).map(|(update, _)| Event::Update(update));
    let last = stream::once(async move {
        let _client_present = client_present;
        let hint = "This is a fault in hotbed. service.log in the state folder has the details.";
        match task.await {
            Ok(outcome) => outcome.map_or_else(Event::Error, Event::Result),
            Err(panic) => Event::Error(Problem::caused_by(Code::ServiceUnavailable, &panic, hint)),
        }
    });
    Sse::new(updates.chain(last).map(|event| sse::Event::default().json_data(event))).into_response()
}
