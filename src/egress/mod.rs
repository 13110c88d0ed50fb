//! Makes a sandbox's outgoing connections on its behalf. Host names are resolved here, outside the sandbox, and only
//! the addresses that the rule allows are connected to.

mod address;
mod proxy;
mod rule;
pub mod upstream_proxy;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::StatusCode;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::TcpStream;
use url::Host;

pub use rule::{Listener, Rule, is_plainly_private};

pub use address::{Depth, depth};
use upstream_proxy::UpstreamProxy;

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

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// How a connection that the rule allows is made.
enum Route {
    Direct(Vec<SocketAddr>),
    /// `target` is the host and port to ask the proxy for.
    Proxied {
        proxy: UpstreamProxy,
        target: String,
    },
}

impl Route {
    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        let addresses = match self {
            Self::Direct(addresses) => addresses,
            Self::Proxied { proxy, target } => return Ok(Box::new(in_time(proxy.tunnel_to(target)).await?)),
        };
        let mut last_error = io::ErrorKind::NotFound.into();
        for address in addresses {
            match in_time(TcpStream::connect(address))
                .await
                .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            {
                Ok(stream) => return Ok(Box::new(stream)),
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }
}

async fn in_time<T>(connect: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(CONNECT_TIMEOUT, connect).await?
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

    async fn connect(&self, host: &Host, port: u16) -> Result<Box<dyn Stream>, ConnectError> {
        self.route(host, port).await?.connect().await.map_err(|error| self.note(unreachable(host, port, &error)))
    }

    /// Private hosts are reached directly. A name is left to the host's proxy to resolve only if the operator has
    /// allowed it, because the proxy might find a private address for it.
    async fn route(&self, host: &Host, port: u16) -> Result<Route, ConnectError> {
        let found = self.addresses(host, port).await;
        let Some(proxy) = UpstreamProxy::for_host(host, port) else {
            return found.map(Route::Direct).map_err(|error| self.note(error));
        };
        let target = match found {
            Ok(addresses) if addresses.iter().any(|address| depth(address.ip()) > Depth::Public) => {
                return Ok(Route::Direct(addresses));
            }
            Ok(_) if self.rule.reach(host, port) > Some(Depth::Public) => format!("{host}:{port}"),
            Ok(addresses) => {
                addresses.iter().min_by_key(|address| address.is_ipv6()).expect("there is one").to_string()
            }
            // Behind a proxy, the service's machine often cannot resolve public names.
            Err(error) if !error.is_refusal() && self.rule.is_granted(host, port) => format!("{host}:{port}"),
            Err(error) => return Err(self.note(error)),
        };
        Ok(Route::Proxied { proxy, target })
    }

    fn note(&self, error: ConnectError) -> ConnectError {
        self.connect_error.lock().unwrap().insert(error).clone()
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

fn unreachable(host: &Host, port: u16, error: &io::Error) -> ConnectError {
    ConnectError { status: StatusCode::BAD_GATEWAY, message: format!("hotbed could not reach {host}:{port}: {error}") }
}

async fn splice(inside: &mut impl Stream, mut outside: Box<dyn Stream>) {
    // An error needs no handling, because both ends see their connection close.
    let _ = tokio::io::copy_bidirectional_with_sizes(inside, &mut outside, BUFFER_BYTES, BUFFER_BYTES).await;
}
