//! Serves until the service is stopped, has been idle for long, or is out of date.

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
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connections::{self, Readers};
use super::incoming::watch_body;
use super::invitation::Loopback;
use super::router::router;
use crate::auth::Transport;
use crate::client::Client;
use crate::client::launch::FINGERPRINT_HEADER;
use crate::config::StateFolder;
use crate::model::{Code, Problem};
use crate::service::Service;

const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(1);
const LAST_CALL: Duration = Duration::from_millis(200);
/// How long clients get to read their last answers once all else is done.
const FAREWELL: Duration = Duration::from_secs(2);

pub enum Lifetime {
    UntilStopped,
    /// For a service that the CLI started.
    WhileUseful {
        idle_limit: Duration,
        fingerprint: String,
    },
}

struct Keeper {
    service: Arc<Service>,
    lifetime: Lifetime,
    last_used: Mutex<Instant>,
    /// Counts requests until their answers have been sent in full.
    requests: TaskTracker,
}

impl Keeper {
    fn is_in_use(&self) -> bool {
        self.service.lifecycle.is_busy() || !self.requests.is_empty()
    }
}

pub struct Listeners {
    pub socket: UnixListener,
    pub tcp: Option<TcpListener>,
}

pub async fn serve(
    service: Arc<Service>,
    state_folder: &StateFolder,
    listeners: Listeners,
    lifetime: Lifetime,
) -> Result<(), Problem> {
    let last_used = Mutex::new(Instant::now());
    let keeper = Arc::new(Keeper { service: service.clone(), lifetime, last_used, requests: TaskTracker::new() });
    let (own_client, stopping, servers) =
        (Client::on_socket(state_folder)?, service.lifecycle.stopping().clone(), TaskTracker::new());
    let routes = |transport| {
        router(service.clone(), transport, own_client.clone())
            .layer(middleware::from_fn_with_state(keeper.clone(), admit))
            .layer(middleware::from_fn(watch_body))
    };
    let (to_be_served, mut tcp) = mpsc::unbounded_channel();
    listeners.tcp.into_iter().for_each(|listener| drop(to_be_served.send(listener)));
    let socket_closing = CancellationToken::new();
    let local_routes = routes(Transport::Socket).layer(Loopback::new(to_be_served));
    servers.spawn(connections::serve(listeners.socket, local_routes, Readers::MayPause, socket_closing.clone()));
    let (told_to_stop, socket) = (stopping.clone().cancelled_owned(), state_folder.socket());
    servers.spawn(async move {
        told_to_stop.await;
        let _ = std::fs::remove_file(socket);
        // Closing at once would cut off those who have just connected. They are told to ask again instead.
        tokio::time::sleep(LAST_CALL).await;
        socket_closing.cancel();
    });
    let serve_tcp = async {
        while let Some(listener) = tcp.recv().await {
            let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
            servers.spawn(connections::serve(listener, routes(Transport::Tcp), Readers::MustKeepUp, stopping.clone()));
        }
    };

    stopping.run_until_cancelled(async { tokio::join!(keep_house(&keeper), serve_tcp) }).await;
    let shut_down = service.lifecycle.shut_down().await;
    servers.close();
    let _ = tokio::time::timeout(FAREWELL, servers.wait()).await;
    shut_down
}

/// Returns when the service has been idle for too long.
async fn keep_house(keeper: &Keeper) {
    loop {
        tokio::time::sleep(HOUSEKEEPING_EVERY).await;
        keeper.service.housekeeping.tick().await;
        let mut last_used = keeper.last_used.lock().unwrap();
        if keeper.is_in_use() || keeper.service.lifecycle.has_schedules() {
            *last_used = Instant::now();
        } else if matches!(keeper.lifetime, Lifetime::WhileUseful { idle_limit, .. } if last_used.elapsed() > idle_limit)
        {
            return keeper.service.lifecycle.stopping().cancel();
        }
    }
}

async fn admit(State(keeper): State<Arc<Keeper>>, request: Request, next: Next) -> Response {
    let admitted = {
        let mut last_used = keeper.last_used.lock().unwrap();
        *last_used = Instant::now();
        if let Lifetime::WhileUseful { fingerprint, .. } = &keeper.lifetime
            && request.headers().get(FINGERPRINT_HEADER).is_some_and(|theirs| theirs != fingerprint.as_str())
            && !keeper.is_in_use()
        {
            keeper.service.lifecycle.stopping().cancel();
        }
        (!keeper.service.lifecycle.stopping().is_cancelled()).then(|| keeper.requests.token())
    };
    let Some(token) = admitted else {
        return Problem::new(Code::ServiceStopping, "the service is stopping", "Try again.").into_response();
    };
    let response = match *request.method() {
        // A deletion that has begun is finished, even if its client leaves.
        Method::DELETE => {
            keeper.service.spawn(next.run(request)).await.unwrap_or_else(|panic| resume_unwind(panic.into_panic()))
        }
        _ => next.run(request).await,
    };
    // Unlike a mapped stream, this leaves the body its length.
    response.map(|body| {
        axum::body::Body::new(body.map_err(move |error| {
            let _counted = &token;
            error
        }))
    })
}
