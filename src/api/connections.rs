//! Accepts HTTP connections, and closes those whose clients have stalled.

use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long a client may take to send a request's headers, which also limits how long a connection stays idle. With
/// `Readers::MustKeepUp`, it is also how long a client may go without reading a response.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Whether a client may stop reading for as long as it likes.
#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    /// The client may pause, as `hotbed run | less` does.
    MayPause,
    MustKeepUp,
}

/// Returns once `closing` is cancelled and the requests under way have been answered.
pub async fn serve(mut listener: impl Listener, routes: Router, readers: Readers, closing: CancellationToken) {
    let connections = TaskTracker::new();
    while let Some((stream, _)) = closing.run_until_cancelled(listener.accept()).await {
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout((readers == Readers::MustKeepUp).then_some(STALL_TIMEOUT));
        let routes = TowerToHyperService::new(routes.clone());
        let closing = closing.clone();
        connections.spawn(async move {
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(STALL_TIMEOUT);
            let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(Box::pin(stream)), routes));
            if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}
