//! Uploads and downloads of a sandbox's files, and its health.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use async_compression::tokio::bufread::GzipDecoder;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::routing::get;
use axum::{Extension, Json, Router};
use futures_util::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::io::{ReaderStream, StreamReader};

use super::caller::text_of;
use super::connect::Access;
use super::errors::{Error, malformed, query_of};
use super::filesystem::name_of;
use crate::model::DiskEntry;
use crate::runs::Disk;
use crate::service::Service;
use crate::web::Download;

const LABEL_HEADER_PREFIX: &str = "x-metadata-";
const CHUNK_BYTES: usize = 256 << 10;

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/health", get(StatusCode::NO_CONTENT))
        // The session's storage cap is the limit.
        .route("/files", get(read).post(write).layer(DefaultBodyLimit::disable()))
}

#[derive(Deserialize)]
struct Place {
    path: Option<String>,
}

async fn read(Extension(access): Access, uri: Uri) -> Result<Download, Error> {
    let path = query_of::<Place>(&uri)?.path.unwrap_or_default();
    Ok(Download::of_path(Body::from_stream(Disk(&access).read(&path).await?), &path))
}

/// The body is one file, or a form with several.
async fn write(Extension(access): Access, request: Request) -> Result<Json<Vec<Value>>, Error> {
    let Place { path } = query_of(request.uri())?;
    let labels = labels_in(request.headers());
    let is_form =
        text_of(request.headers(), header::CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with("multipart/"));
    let request = unpacked(request);
    let no_path = || malformed("a file has no path");
    let disk = Disk(&access);
    if !is_form {
        let content = request.into_body().into_data_stream().map_err(io::Error::other);
        return Ok(Json(vec![describe(&disk.write(&path.ok_or_else(no_path)?, &labels, content).await?)]));
    }
    let mut form = Multipart::from_request(request, &()).await.map_err(malformed)?;
    let mut written = Vec::new();
    while let Some(field) = form.next_field().await.map_err(malformed)? {
        if field.name() == Some("file") {
            let path = path.as_deref().or(field.file_name()).ok_or_else(no_path)?.to_owned();
            written.push(describe(&disk.write(&path, &labels, field.map_err(io::Error::other)).await?));
        }
    }
    Ok(Json(written))
}

fn unpacked(request: Request) -> Request {
    if text_of(request.headers(), header::CONTENT_ENCODING.as_str()) != Some("gzip") {
        return request;
    }
    request.map(|body| {
        let packed = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        Body::from_stream(ReaderStream::with_capacity(GzipDecoder::new(packed), CHUNK_BYTES).boxed())
    })
}

fn labels_in(headers: &HeaderMap) -> BTreeMap<String, String> {
    let label = |(name, text): (&header::HeaderName, &header::HeaderValue)| {
        Some((name.as_str().strip_prefix(LABEL_HEADER_PREFIX)?.to_owned(), text.to_str().ok()?.to_owned()))
    };
    headers.iter().filter_map(label).collect()
}

fn describe(entry: &DiskEntry) -> Value {
    let labels = Some(&entry.labels).filter(|labels| !labels.is_empty());
    json!({"name": name_of(entry), "type": "file", "path": entry.path, "metadata": labels})
}
