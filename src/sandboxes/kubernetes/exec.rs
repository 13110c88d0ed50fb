//! Opens the stream to a pod's guest. It uses `exec`, because a node logs all output that goes through `attach`.
//!
//! kube's own `exec` wrapper is not used, because it stops reading while it waits to write, which could deadlock.

use std::io;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use hyper_util::client::legacy::connect::HttpConnector;
use kube::api::AttachParams;
use kube::client::ConfigExt;
use kube::{Client, Config};
use tokio::io::AsyncReadExt;
use tokio_tungstenite::tungstenite::Message;
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::request::{CONTAINER, HAND_OVER};
use crate::engine::{Pipes, Tail};
use crate::guest::link::CHUNK_BYTES;

/// The first byte of each WebSocket message says which stream it belongs to.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
/// Load balancers drop a connection that is silent for a minute.
const PING_AFTER: Duration = Duration::from_secs(25);

/// Builds a client with Nagle's algorithm off. kube's default leaves it on, which delays small frames by up to 40 ms.
pub fn client(config: &Config) -> kube::Result<Client> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(config.connect_timeout);
    let connector = config.rustls_https_connector_with_connector(connector)?;
    let http = hyper_util::client::legacy::Client::builder(hyper_util::rt::TokioExecutor::new()).build(connector);
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(tower::BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}

/// Both directions end when `cut` is cancelled.
pub async fn open(client: &Client, pod: &str, stderr: Tail, cut: CancellationToken) -> kube::Result<Pipes> {
    let pods = kube::core::Request::new(format!("/api/v1/namespaces/{}/pods", client.default_namespace()));
    let request = pods.exec(pod, HAND_OVER, &AttachParams::default().container(CONTAINER).stdin(true));
    let (mut sink, source) = client.connect(request.map_err(kube::Error::BuildRequest)?).await?.into_stream().split();
    let (mut written, stdin) = tokio::io::duplex(CHUNK_BYTES);
    let send = async move {
        let mut buffer = BytesMut::new();
        loop {
            buffer.reserve(CHUNK_BYTES);
            buffer.clear();
            buffer.put_u8(STDIN);
            let message = match tokio::time::timeout(PING_AFTER, written.read_buf(&mut buffer)).await {
                Ok(Ok(1..)) => Message::Binary(buffer.split().freeze()),
                Ok(_) => return sink.close().await,
                Err(_) => Message::Ping(Default::default()),
            };
            sink.send(message).await?;
        }
    };
    tokio::spawn(cut.clone().run_until_cancelled_owned(send));
    let stdout = source.take_until(cut.cancelled_owned()).map_err(io::Error::other).try_filter_map(move |message| {
        std::future::ready(Ok(match message {
            Message::Binary(bytes) if bytes.first() == Some(&STDOUT) => Some(bytes.slice(1..)),
            Message::Binary(bytes) if bytes.first() == Some(&STDERR) => {
                stderr.push(&bytes[1..]);
                None
            }
            _ => None,
        }))
    });
    Ok(Pipes { stdin: Box::pin(stdin), stdout: Box::pin(StreamReader::new(stdout)) })
}
