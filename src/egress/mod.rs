//! Makes a sandbox's outgoing connections on its behalf. Host names are resolved here, outside the sandbox, and only
//! the addresses that the rule allows are connected to.

mod address;
mod proxy;
mod rule;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::StatusCode;
use tokio::io::DuplexStream;
use tokio::net::TcpStream;
use url::Host;

pub use rule::{Listener, Rule, is_plainly_private};

use address::depth;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const BUFFER_BYTES: usize = 64 << 10;

pub struct Egress {
    rule: Rule,
    connect_error: Mutex<Option<ConnectError>>,
}

/// Why a connection was refused or failed.
#[derive(Debug, Clone)]
pub struct ConnectError {
    /// 403 if the rule refused the connection.
    status: StatusCode,
    pub message: String,
}

impl ConnectError {
    pub fn is_refusal(&self) -> bool {
        self.status == StatusCode::FORBIDDEN
    }
}

impl Egress {
    pub fn new(rule: Rule) -> Arc<Self> {
        Arc::new(Self { rule, connect_error: Mutex::default() })
    }

    /// Returns the most recent error since this method was last called.
    pub fn take_connect_error(&self) -> Option<ConnectError> {
        self.connect_error.lock().unwrap().take()
    }

    pub async fn serve(self: Arc<Self>, listener: Listener, mut inside: DuplexStream) {
        match listener.host {
            None => proxy::serve(self, inside).await,
            Some(host) => {
                if let Ok(outside) = self.connect(&host, listener.address.port()).await {
                    splice(&mut inside, outside).await;
                }
            }
        }
    }

    async fn connect(&self, host: &Host, port: u16) -> Result<TcpStream, ConnectError> {
        self.dial(host, port)
            .await
            .inspect_err(|connect_error| *self.connect_error.lock().unwrap() = Some(connect_error.clone()))
    }

    async fn dial(&self, host: &Host, port: u16) -> Result<TcpStream, ConnectError> {
        let mut error = std::io::ErrorKind::NotFound.into();
        for address in self.addresses(host, port).await? {
            match tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
                Ok(Ok(stream)) if stream.set_nodelay(true).is_ok() => return Ok(stream),
                Ok(connected) => error = connected.err().unwrap_or(error),
                Err(elapsed) => error = elapsed.into(),
            }
        }
        Err(unreachable(host, port, &error))
    }

    /// Resolves a host, and returns the addresses that the rule allows. Fails if there are none.
    pub async fn addresses(&self, host: &Host, port: u16) -> Result<Vec<SocketAddr>, ConnectError> {
        let target = format!("{host}:{port}");
        let owner = &self.rule.owner;
        let refused = |why: String| ConnectError {
            status: StatusCode::FORBIDDEN,
            message: format!("hotbed refused {target}: {why}"),
        };
        let Some(reach) = self.rule.reach(host, port) else {
            return Err(refused(format!("the `network` of {owner} does not list it")));
        };
        let found = tokio::net::lookup_host(&target).await.map_err(|error| unreachable(host, port, &error))?;
        match Vec::from_iter(found.filter(|found| depth(found.ip()) <= reach)) {
            none if none.is_empty() => Err(refused(format!(
                "its address is not public, so the operator must list it under the `network` of {owner}"
            ))),
            allowed => Ok(allowed),
        }
    }
}

fn unreachable(host: &Host, port: u16, error: &std::io::Error) -> ConnectError {
    ConnectError { status: StatusCode::BAD_GATEWAY, message: format!("hotbed could not reach {host}:{port}: {error}") }
}

async fn splice(inside: &mut (impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin), mut outside: TcpStream) {
    // An error needs no handling, because both ends see their connection close.
    let _ = tokio::io::copy_bidirectional_with_sizes(inside, &mut outside, BUFFER_BYTES, BUFFER_BYTES).await;
}
