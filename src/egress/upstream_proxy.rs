//! The host's own proxy, which HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY describe.

use std::io;
use std::sync::LazyLock;

use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::header::{self, HeaderMap};
use hyper::upgrade::Upgraded;
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use url::Host;

static SETTINGS: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

pub struct UpstreamProxy(Intercept);

/// Whether a proxy has this name.
pub fn is_proxy(name: &str) -> bool {
    let anywhere = Host::Domain("host.invalid".to_owned());
    [80, 443]
        .into_iter()
        .filter_map(|port| UpstreamProxy::for_host(&anywhere, port))
        .any(|proxy| proxy.0.uri().host() == Some(name))
}

impl UpstreamProxy {
    pub fn for_host(host: &Host, port: u16) -> Option<Self> {
        let scheme = if port == 80 { "http" } else { "https" };
        SETTINGS.intercept(&format!("{scheme}://{host}:{port}").parse().ok()?).map(Self)
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        let address = self.0.uri();
        if address.scheme_str() != Some("http") {
            return Err(io::Error::other("the host's proxy is not an http:// one"));
        }
        let stream =
            TcpStream::connect(format!("{}:{}", address.host().unwrap_or_default(), address.port_u16().unwrap_or(80)))
                .await?;
        stream.set_nodelay(true).map(|()| stream)
    }

    pub fn sign_in(&self, headers: &mut HeaderMap) {
        headers.extend(self.0.basic_auth().map(|credentials| (header::PROXY_AUTHORIZATION, credentials.clone())));
    }

    /// `target` is a host and a port.
    pub async fn tunnel_to(&self, target: &str) -> io::Result<TokioIo<Upgraded>> {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(self.connect().await?))
            .await
            .map_err(io::Error::other)?;
        // This task ends when the tunnel is handed over, or the proxy has refused.
        tokio::spawn(connection.with_upgrades());
        let request = Request::connect(target.parse::<Uri>().map_err(io::Error::other)?).header(header::HOST, target);
        let mut request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        self.sign_in(request.headers_mut());
        let response = sender.send_request(request).await.map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("the host's proxy answered {}", response.status())));
        }
        hyper::upgrade::on(response).await.map(TokioIo::new).map_err(io::Error::other)
    }
}
