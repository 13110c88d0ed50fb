//! Serves the local socket until the service is stopped, has been idle for long, or is out of date.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tokio::net::UnixListener;
use tokio_util::task::TaskTracker;

use crate::model::{Code, Problem};
use crate::service::Service;

/// Stands for the client's binary and settings.
pub const FINGERPRINT_HEADER: &str = "hotbed-fingerprint";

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
        self.service.is_busy() || !self.requests.is_empty()
    }
}

pub async fn serve(service: Arc<Service>, listener: UnixListener, socket: PathBuf, lifetime: Lifetime) {
    let last_used = Mutex::new(Instant::now());
    let keeper = Arc::new(Keeper { service: service.clone(), lifetime, last_used, requests: TaskTracker::new() });
    let routes = super::routes(service.clone()).layer(middleware::from_fn_with_state(keeper.clone(), admit));
    let stopping = service.stopping().clone();
    let told_to_stop = stopping.clone().cancelled_owned();
    // Closing at once would cut off those who have just connected. They are told to ask again instead.
    let server = axum::serve(listener, routes).with_graceful_shutdown(async move {
        told_to_stop.await;
        let _ = std::fs::remove_file(socket);
        tokio::time::sleep(LAST_CALL).await;
    });
    let server = tokio::spawn(server.into_future());
    stopping.run_until_cancelled(keep_house(&keeper)).await;
    service.shut_down().await;
    let _ = tokio::time::timeout(FAREWELL, server).await;
}

/// Returns when the service has been idle for too long.
async fn keep_house(keeper: &Keeper) {
    loop {
        tokio::time::sleep(HOUSEKEEPING_EVERY).await;
        keeper.service.evict_idle_sandboxes();
        let mut last_used = keeper.last_used.lock().unwrap();
        if keeper.is_in_use() {
            *last_used = Instant::now();
        } else if matches!(keeper.lifetime, Lifetime::WhileUseful { idle_limit, .. } if last_used.elapsed() > idle_limit)
        {
            return keeper.service.stopping().cancel();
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
            keeper.service.stopping().cancel();
        }
        (!keeper.service.stopping().is_cancelled()).then(|| keeper.requests.token())
    };
    let Some(token) = admitted else {
        tokio::spawn(
            request.into_body().into_data_stream().take_while(|chunk| std::future::ready(chunk.is_ok())).count(),
        );
        return Problem::new(Code::ServiceStopping, "the service is stopping", "Try again.").into_response();
    };
    next.run(request).await.map(|body| {
        axum::body::Body::from_stream(body.into_data_stream().inspect(move |_| {
            let _counted = &token;
        }))
    })
}
