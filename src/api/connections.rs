//! Accepts HTTP connections, and closes those whose clients have stalled.

use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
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
pub async fn serve(
    mut listener: impl Listener,
    tls: Option<TlsAcceptor>,
    routes: Router,
    readers: Readers,
    closing: CancellationToken,
) {
    let connections = TaskTracker::new();
    while let Some((stream, _)) = closing.run_until_cancelled(listener.accept()).await {
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout((readers == Readers::MustKeepUp).then_some(STALL_TIMEOUT));
        let (stream, tls, routes, closing) = (Box::pin(stream), tls.clone(), routes.clone(), closing.clone());
        connections.spawn(async move {
            let Some(tls) = tls else { return answer(Box::new(stream), routes, closing).await };
            let handshake = tokio::time::timeout(STALL_TIMEOUT, tls.accept(stream));
            if let Some(Ok(Ok(stream))) = closing.run_until_cancelled(handshake).await {
                answer(Box::new(stream), routes, closing).await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

/// As a trait object, so that hyper's server is compiled only once.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

async fn answer(stream: Box<dyn Stream>, routes: Router, closing: CancellationToken) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(STALL_TIMEOUT);
    let mut connection =
        std::pin::pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)));
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
