//! Runs the HTTP servers until the service is stopped. A service that the CLI started also exits when it has been idle
//! for too long, or when it is out of date and not in use.

use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use http_body_util::BodyExt;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connections::{self, Readers};
use super::incoming::watch_body;
use super::invitation::Loopback;
use super::router::router;
use super::tls;
use crate::auth::Transport;
use crate::client::Client;
use crate::client::launch::FINGERPRINT_HEADER;
use crate::config::StateFolder;
use crate::model::{Code, Problem};
use crate::service::Service;

const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(1);
/// How long the socket keeps accepting connections after its file has been removed.
const SOCKET_CLOSE_DELAY: Duration = Duration::from_millis(200);
/// How long clients get to read their last responses after the rest of the service has shut down.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

pub enum Lifetime {
    UntilStopped,
    /// For a service that the CLI started. It exits after `idle_limit` without use, or when it is not in use and a
    /// client sends a different `fingerprint`.
    WhileUseful {
        idle_limit: Duration,
        fingerprint: String,
    },
}

struct IdleTracker {
    service: Arc<Service>,
    lifetime: Lifetime,
    last_used: Mutex<Instant>,
    /// Tracks each request until its response has been sent in full.
    requests: TaskTracker,
}

impl IdleTracker {
    fn is_in_use(&self) -> bool {
        self.service.lifecycle.is_busy() || !self.requests.is_empty()
    }
}

pub struct Listeners {
    pub socket: UnixListener,
    pub tcp: Option<TcpListener>,
    /// For `tcp`.
    pub tls: Option<TlsAcceptor>,
}

pub async fn serve(
    service: Arc<Service>,
    state_folder: &StateFolder,
    listeners: Listeners,
    lifetime: Lifetime,
) -> Result<(), Problem> {
    let last_used = Mutex::new(Instant::now());
    let tracker = Arc::new(IdleTracker { service: service.clone(), lifetime, last_used, requests: TaskTracker::new() });
    let own_client = Client::on_socket(state_folder)?;
    let stopping = service.lifecycle.stopping().clone();
    let servers = TaskTracker::new();
    let routes = |transport| {
        router(service.clone(), transport, own_client.clone())
            .layer(middleware::from_fn_with_state(tracker.clone(), admit))
            .layer(middleware::from_fn(watch_body))
    };
    let serve_tcp = |listener: TcpListener, tls: Option<TlsAcceptor>| {
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let routes = routes(Transport::Tcp);
        let routes = if tls.is_some() { routes.layer(middleware::map_request(tls::mark_as_secure)) } else { routes };
        servers.spawn(connections::serve(listener, tls, routes, Readers::MustKeepUp, stopping.clone()));
    };
    if let Some(listener) = listeners.tcp {
        serve_tcp(listener, listeners.tls);
    }
    let (to_be_served, mut on_loopback) = mpsc::unbounded_channel();
    let socket_closing = CancellationToken::new();
    let local_routes = routes(Transport::Socket).layer(Loopback::new(to_be_served));
    servers.spawn(connections::serve(listeners.socket, None, local_routes, Readers::MayPause, socket_closing.clone()));
    let told_to_stop = stopping.clone().cancelled_owned();
    let socket = state_folder.socket();
    servers.spawn(async move {
        told_to_stop.await;
        let _ = std::fs::remove_file(socket);
        // Closing at once would cut off clients that have just connected. The delay lets them be told to retry.
        tokio::time::sleep(SOCKET_CLOSE_DELAY).await;
        socket_closing.cancel();
    });
    let serve_loopback = async {
        while let Some(listener) = on_loopback.recv().await {
            serve_tcp(listener, None);
        }
    };

    stopping.run_until_cancelled(async { tokio::join!(run_housekeeping(&tracker), serve_loopback) }).await;
    let shut_down = service.lifecycle.shut_down().await;
    servers.close();
    let _ = tokio::time::timeout(SHUTDOWN_GRACE, servers.wait()).await;
    shut_down
}

/// Runs the periodic housekeeping. Stops the service and returns when it has been idle for too long.
async fn run_housekeeping(tracker: &IdleTracker) {
    loop {
        tokio::time::sleep(HOUSEKEEPING_EVERY).await;
        tracker.service.housekeeping.tick().await;
        let mut last_used = tracker.last_used.lock().unwrap();
        if tracker.is_in_use() || tracker.service.lifecycle.has_schedules() {
            *last_used = Instant::now();
        } else if matches!(tracker.lifetime, Lifetime::WhileUseful { idle_limit, .. } if last_used.elapsed() > idle_limit)
        {
            return tracker.service.lifecycle.stopping().cancel();
        }
    }
}

async fn admit(State(tracker): State<Arc<IdleTracker>>, request: Request, next: Next) -> Response {
    let admitted = {
        let mut last_used = tracker.last_used.lock().unwrap();
        *last_used = Instant::now();
        if let Lifetime::WhileUseful { fingerprint, .. } = &tracker.lifetime
            && request
                .headers()
                .get(FINGERPRINT_HEADER)
                .is_some_and(|theirs| !fingerprint.as_bytes().starts_with(theirs.as_bytes()))
            && !tracker.is_in_use()
        {
            tracker.service.lifecycle.stopping().cancel();
        }
        (!tracker.service.lifecycle.stopping().is_cancelled()).then(|| tracker.requests.token())
    };
    let Some(token) = admitted else {
        return Problem::new(Code::ServiceStopping, "the service is stopping", "Try again.").into_response();
    };
    let response = match *request.method() {
        // A deletion runs in its own task, so that it finishes even if the client disconnects.
        Method::DELETE => {
            tracker.service.spawn(next.run(request)).await.unwrap_or_else(|panic| resume_unwind(panic.into_panic()))
        }
        _ => next.run(request).await,
    };
    // The body holds the token, so the request counts as active until the body has been sent. `map_err` keeps the
    // body's known length, which wrapping it in a stream would lose.
    response.map(|body| {
        axum::body::Body::new(body.map_err(move |error| {
            let _counted = &token;
            error
        }))
    })
}
