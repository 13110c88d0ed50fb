//! The HTTP proxy that a run's proxy variables point to. It does not follow redirects, so the client's next request is
//! checked against the rule like any other.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, header};
use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;
use url::Host;

use super::{ConnectError, Egress, Route, Stream, in_time, splice, unreachable};
use crate::model::parse_host;

type Answer = Response<Either<Incoming, Full<Bytes>>>;

pub async fn serve(egress: Arc<Egress>, inside: DuplexStream) {
    let tunnel = Mutex::new(None);
    let answer = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(answer(&egress, request, &tunnel).await.unwrap_or_else(explain))
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.preserve_header_case(true).half_close(true).auto_date_header(false);
    let _ = server.serve_connection(TokioIo::new(inside), answer).with_upgrades().await;
    if let Some((upgrade, outside)) = tunnel.into_inner().unwrap()
        && let Ok(inside) = upgrade.await
    {
        splice(&mut TokioIo::new(inside), outside).await;
    }
}

async fn answer(
    egress: &Egress,
    request: Request<Incoming>,
    tunnel: &Mutex<Option<(OnUpgrade, Box<dyn Stream>)>>,
) -> Result<Answer, ConnectError> {
    let uri = request.uri();
    let is_tunnel = request.method() == Method::CONNECT;
    let port = if is_tunnel {
        uri.port_u16()
    } else {
        (uri.scheme_str() == Some("http")).then(|| uri.port_u16().unwrap_or(80))
    };
    let Some((host, port)) = uri.host().and_then(parse_host).zip(port) else {
        let message =
            "hotbed's proxy takes CONNECT to a host and port, or a request with a whole http address".to_owned();
        return Err(ConnectError { status: StatusCode::BAD_REQUEST, message });
    };
    if is_tunnel {
        let outside = egress.connect(&host, port).await?;
        *tunnel.lock().unwrap() = Some((hyper::upgrade::on(request), outside));
        return Ok(Response::new(Either::Right(Full::default())));
    }
    let mut request = for_origin_server(request);
    let outside = connect_for(egress, &mut request, &host, port).await?;
    forward(request, outside).await.map_err(|error| ConnectError {
        status: StatusCode::BAD_GATEWAY,
        message: format!("hotbed got no answer from {host}:{port}: {error}"),
    })
}

/// The host's proxy is given a plain request as it is, because many proxies tunnel only to port 443.
async fn connect_for(
    egress: &Egress,
    request: &mut Request<Incoming>,
    host: &Host,
    port: u16,
) -> Result<Box<dyn Stream>, ConnectError> {
    let connected = match egress.route(host, port).await? {
        Route::Proxied { proxy, target } => {
            if let Ok(whole_address) = format!("http://{target}{}", request.uri()).parse() {
                *request.uri_mut() = whole_address;
            }
            proxy.sign_in(request.headers_mut());
            in_time(proxy.connect()).await.map(|stream| Box::new(stream) as _)
        }
        direct => direct.connect().await,
    };
    connected.map_err(|error| egress.note(unreachable(host, port, &error)))
}

fn for_origin_server(mut request: Request<Incoming>) -> Request<Incoming> {
    let uri = request.uri().clone();
    *request.uri_mut() = uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
    let headers = request.headers_mut();
    headers.remove("proxy-connection");
    headers.remove(header::PROXY_AUTHORIZATION);
    // Overwrite the Host header, because a different name in it could reach another site on the allowed host's server.
    let authority = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next()?.parse().ok());
    if let Some(authority) = authority {
        headers.insert(header::HOST, authority);
    }
    request
}

async fn forward(request: Request<Incoming>, outside: Box<dyn Stream>) -> hyper::Result<Answer> {
    let mut client = hyper::client::conn::http1::Builder::new();
    let (mut sender, connection) = client.preserve_header_case(true).handshake(TokioIo::new(outside)).await?;
    // This task ends when the response has been read or dropped.
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Either::Left))
}

/// Builds an error response. The message is also in the status line, as most clients show only that of a proxy's error.
fn explain(ConnectError { status, message }: ConnectError) -> Answer {
    let mut answer = Response::new(Either::Right(format!("{message}\n").into()));
    *answer.status_mut() = status;
    if let Ok(reason) = ReasonPhrase::try_from(message) {
        answer.extensions_mut().insert(reason);
    }
    answer
}
