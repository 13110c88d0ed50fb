//! Creates the sign-in link for `hotbed console`. A service that is reached over its Unix socket may have no TCP
//! listener, so one is opened on loopback for the browser.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use tokio::net::TcpListener;
use tokio::sync::{OnceCell, mpsc};

use super::answer::Answer;
use super::extract::Shared;
use super::openapi::{Describe, Routes};
use crate::auth::Admin;
use crate::model::{Code, Invitation, Problem};

/// Opens the loopback listener on first use. Only requests on the Unix socket have this extension.
pub struct Loopback {
    address: OnceCell<SocketAddr>,
    to_be_served: mpsc::UnboundedSender<TcpListener>,
}

pub type OnSocket = Option<Extension<Arc<Loopback>>>;

impl Describe for OnSocket {}

impl Loopback {
    pub fn new(to_be_served: mpsc::UnboundedSender<TcpListener>) -> Extension<Arc<Self>> {
        Extension(Arc::new(Self { address: OnceCell::new(), to_be_served }))
    }

    pub async fn origin(&self) -> Result<String, Problem> {
        let open = async || {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            listener.local_addr().inspect(|_| drop(self.to_be_served.send(listener)))
        };
        let failed = |error| Problem::caused_by(Code::ServiceUnavailable, &error, "Check that loopback is up.");
        self.address.get_or_try_init(open).await.map(|address| format!("http://{address}")).map_err(failed)
    }
}

pub fn add_to(routes: &mut Routes) {
    routes.add("POST /v1/console", "invite", "Make a link that signs one browser in to the console", invite);
}

async fn invite(State(service): Shared, admin: Admin, on_socket: OnSocket) -> Answer<Invitation> {
    let origin = match on_socket {
        Some(loopback) => Some(loopback.origin().await?),
        None => None,
    };
    Ok(Json(Invitation { origin, path: format!("/sign-in?code={}", service.auth.sign_ins.invite(&admin).await?) }))
}
