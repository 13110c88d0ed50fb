//! Middleware for request bodies. It times out a body that arrives too slowly, and drains one that the handler did not
//! read to its end.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, Sleep};

/// The longest that the service waits for more of a body. Waiting uses up this allowance, and received bytes restore
/// it, at one second for every `SLOWEST_BYTES_PER_SECOND` bytes.
const PATIENCE: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_PER_SECOND: f64 = 16.0 * 1024.0;
/// How long an unread body is drained. Without draining, a client that is still sending would see a broken pipe instead
/// of the response.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the response is delayed for draining. This is enough for a small body.
const DRAIN_BEFORE_ANSWER: Duration = Duration::from_millis(50);

/// Adds `Connection: close` to a response that is sent before the request's body has been drained, because a connection
/// cannot be reused in the middle of a body.
pub async fn watch_body(request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let (sender, mut left_unread) = oneshot::channel();
    let watch = |body| Body::new(Incoming { body, patience: PATIENCE, waiting: None, left_unread: Some(sender) });
    let mut response = next.run(request.map(watch)).await;
    if let Ok(draining) = left_unread.try_recv()
        && !matches!(tokio::time::timeout(DRAIN_BEFORE_ANSWER, draining).await, Ok(Ok(true)))
    {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

struct Incoming {
    body: Body,
    /// The remaining allowance. Only time spent waiting for the client uses it up, and a run's time in the queue does
    /// not.
    patience: Duration,
    waiting: Option<Pin<Box<Sleep>>>,
    /// If the body is dropped early, this is sent the task that drains it. That task returns whether it reached the
    /// end. None once the body has ended.
    left_unread: Option<oneshot::Sender<JoinHandle<bool>>>,
}

impl HttpBody for Incoming {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) else {
            let patience = self.patience;
            ready!(self.waiting.get_or_insert_with(|| Box::pin(tokio::time::sleep(patience))).as_mut().poll(context));
            let too_slow = io::Error::new(io::ErrorKind::TimedOut, "the body came too slowly");
            return Poll::Ready(Some(Err(axum::Error::new(too_slow))));
        };
        if let Some(waiting) = self.waiting.take() {
            self.patience = waiting.deadline().saturating_duration_since(Instant::now());
        }
        match &frame {
            Some(Ok(frame)) => {
                let earned = frame.data_ref().map_or(0, Bytes::len) as f64 / SLOWEST_BYTES_PER_SECOND;
                self.patience = PATIENCE.min(self.patience + Duration::from_secs_f64(earned));
            }
            _ => self.left_unread = None,
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        let Some(left_unread) = self.left_unread.take().filter(|_| !self.body.is_end_stream()) else { return };
        let mut rest = std::mem::take(&mut self.body);
        let drain = async move {
            while let Some(frame) = rest.frame().await {
                if frame.is_err() {
                    return false;
                }
            }
            true
        };
        let _ = left_unread.send(tokio::spawn(async { tokio::time::timeout(DRAIN_TIMEOUT, drain).await == Ok(true) }));
    }
}

/// Keeps the error's `ErrorKind`, so that callers can tell a slow client from one that has disconnected.
pub fn as_io_error(error: axum::Error) -> io::Error {
    let causes = std::iter::successors(Some(&error as &(dyn std::error::Error + 'static)), |cause| cause.source());
    let kind = causes.filter_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind).next();
    io::Error::new(kind.unwrap_or(io::ErrorKind::Other), error)
}

#[cfg(test)]
mod tests {
    use futures_util::{StreamExt, stream};

    use super::*;

    /// How many of a hundred chunks arrive, when one of this size comes each second.
    async fn chunks_read(chunk_bytes: usize) -> usize {
        let chunks = stream::iter(0..100).then(move |_| async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok::<_, io::Error>(vec![0; chunk_bytes])
        });
        let mut body =
            Incoming { body: Body::from_stream(chunks), patience: PATIENCE, waiting: None, left_unread: None };
        // Leaves the body unread for a while, as a run does while it waits in the queue.
        tokio::time::sleep(10 * PATIENCE).await;
        let mut count = 0;
        while let Some(frame) = body.frame().await {
            if let Err(error) = frame {
                assert_eq!(as_io_error(error).kind(), io::ErrorKind::TimedOut);
                break;
            }
            count += 1;
        }
        count
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_trickles_is_cut_off_and_one_that_keeps_coming_is_not() {
        assert_eq!(chunks_read(1).await, 30);
        assert_eq!(chunks_read(16 << 10).await, 100);
    }
}
