//! Support for long-running requests. The response is the result as JSON or, if the client accepts one, a stream of
//! server-sent events that ends with the result.

use std::marker::PhantomData;
use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response, Sse, sse};
use futures_util::{FutureExt, StreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::answer::JSON;
use super::openapi::{Describe, Operation};
use crate::model::{Code, EVENT_STREAM, Problem};
use crate::service::Service;
use crate::updates::{StreamEvent, Updates};

pub struct Work {
    service: Arc<Service>,
    wants_events: bool,
}

pub struct Worked<T>(Response, PhantomData<T>);

pub type Outcome<T> = Result<Worked<T>, Problem>;

impl FromRequestParts<Arc<Service>> for Work {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Problem> {
        let accepted = parts.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
        Ok(Self {
            service: service.clone(),
            wants_events: accepted.is_some_and(|types| types.starts_with(EVENT_STREAM)),
        })
    }
}

impl Describe for Work {}

impl Work {
    /// Runs `work` in its own task. If the client disconnects, the task is not aborted: its cancellation token is
    /// cancelled, so that it can clean up.
    pub async fn answer<T, Task>(
        self,
        lifetime: CancellationToken,
        work: impl FnOnce(Arc<Service>, Updates, CancellationToken) -> Task,
    ) -> Outcome<T>
    where
        T: Serialize + Send + 'static,
        Task: Future<Output = Result<T, Problem>> + Send + 'static,
    {
        let (updates, mut deliveries) = Updates::channel();
        let cancel = lifetime.child_token();
        let client_present = cancel.clone().drop_guard();
        let updates = if self.wants_events { updates } else { Updates::default() };
        let task = self.service.spawn(work(self.service.clone(), updates, cancel));
        let outcome = task.map(move |joined| {
            drop(client_present);
            let hint = "This is a fault in hotbed. The service's log has the details.";
            joined.unwrap_or_else(|panic| Err(Problem::caused_by(Code::ServiceUnavailable, &panic, hint)))
        });
        if !self.wants_events {
            return outcome.await.map(|result| Worked(Json(result).into_response(), PhantomData));
        }
        // The stream starts only with the first update, so that an error before then gets its own HTTP status.
        let (first, outcome) = match deliveries.recv().await {
            Some(delivery) => (Some(delivery), outcome.left_future()),
            None => (None, std::future::ready(Ok(outcome.await?)).right_future()),
        };
        let deliveries = stream::iter(first).chain(stream::poll_fn(move |context| deliveries.poll_recv(context)));
        let last = outcome.map(|outcome| outcome.map_or_else(StreamEvent::Error, StreamEvent::Result)).into_stream();
        let events = Sse::new(deliveries.map(|(update, _)| StreamEvent::Update(update)).chain(last).map(named));
        let unbuffered = [("x-accel-buffering", "no")];
        Ok(Worked((unbuffered, events.keep_alive(sse::KeepAlive::default())).into_response(), PhantomData))
    }
}

fn named<T: Serialize>(event: StreamEvent<T>) -> Result<sse::Event, axum::Error> {
    let name = match &event {
        StreamEvent::Update(update) => update.parts().0,
        StreamEvent::Result(_) => "result",
        StreamEvent::Error(_) => "error",
    };
    sse::Event::default().event(name).json_data(event)
}

impl<T> Worked<T> {
    pub fn with_status(mut self, status: StatusCode) -> Self {
        *self.0.status_mut() = status;
        self
    }
}

impl<T> IntoResponse for Worked<T> {
    fn into_response(self) -> Response {
        self.0
    }
}

impl<T: JsonSchema> Describe for Worked<T> {
    fn describe(operation: &mut Operation) {
        let whole = operation.schema::<T>();
        let event = operation.schema::<StreamEvent<T>>();
        let description = "The result. With `Accept: text/event-stream`, updates and then the result or an error.";
        operation.answer("2XX", description, JSON, whole);
        let data = json!({"type": "string", "contentMediaType": JSON, "contentSchema": event});
        let event = json!({"type": "object", "properties": {"event": {"type": "string"}, "data": data}});
        operation.answer("2XX", description, EVENT_STREAM, event);
    }
}
