//! The index of one run. It answers pip's requests for `/simple/PACKAGE/` and `/simple/PACKAGE/FILE`.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io::Seek;
use std::sync::{Arc, Mutex, OnceLock};

use axum::body::Body;
use axum::http::{Request, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use tokio::io::DuplexStream;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::io::ReaderStream;

use super::allowed::{Allowed, dependencies_of_wheel};
use super::fetcher::{Fetcher, Found};
use super::page::{self, PackageFile};
use super::upstream::{Upstream, failed};
use crate::definitions::ResolvedEnvironment;
use crate::guest::Endpoint;
use crate::model::{Name, Problem, Requirement, Size};

/// Further requests wait, so that one run cannot fill the service's memory or disk with downloads.
const REQUESTS_AT_ONCE: usize = 2;
const MAX_RECORDED_PACKAGES: usize = 100;
const CHUNK_BYTES: usize = 64 << 10;

pub struct RunIndex {
    fetcher: Arc<Fetcher>,
    workspace: Name,
    environment: Arc<ResolvedEnvironment>,
    storage: Size,
    own_indexes: OnceCell<Vec<Arc<Upstream>>>,
    allowed: OnceLock<Mutex<Allowed>>,
    room: Semaphore,
    last_failure: Mutex<Option<String>>,
    fetched: Mutex<BTreeSet<String>>,
}

impl Endpoint for RunIndex {
    fn serve(self: Arc<Self>, connection: DuplexStream) -> BoxFuture<'static, ()> {
        let answer = hyper::service::service_fn(move |request: Request<_>| {
            let index = self.clone();
            async move { Ok::<_, Infallible>(index.answer(request.uri().path()).await) }
        });
        hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(connection), answer).map(drop).boxed()
    }

    fn last_failure(&self) -> Option<String> {
        self.last_failure.lock().unwrap().clone()
    }

    fn fetched_packages(&self) -> Vec<String> {
        self.fetched.lock().unwrap().iter().take(MAX_RECORDED_PACKAGES).cloned().collect()
    }
}

impl RunIndex {
    pub fn new(
        fetcher: &Arc<Fetcher>,
        workspace: &Name,
        environment: &Arc<ResolvedEnvironment>,
        storage: Size,
    ) -> Self {
        Self {
            fetcher: fetcher.clone(),
            workspace: workspace.clone(),
            environment: environment.clone(),
            storage,
            own_indexes: OnceCell::new(),
            allowed: OnceLock::new(),
            room: Semaphore::new(REQUESTS_AT_ONCE),
            last_failure: Mutex::default(),
            fetched: Mutex::default(),
        }
    }

    fn allowed(&self) -> std::sync::MutexGuard<'_, Allowed> {
        self.allowed.get_or_init(|| Mutex::new(Allowed::new(&self.environment.definition.install))).lock().unwrap()
    }

    async fn answer(&self, path: &str) -> Response {
        let _place = self.room.acquire().await;
        let asked = path.strip_prefix("/simple/").and_then(|rest| rest.split_once('/'));
        let Some((Ok(wanted), file_name)) = asked.map(|(name, file_name)| (name.parse::<Requirement>(), file_name))
        else {
            return StatusCode::NOT_FOUND.into_response();
        };
        // Only the normalised name is passed on, so a run cannot choose any other part of the request.
        let package = wanted.distribution();
        match self.look_up(&package, &percent_decode_str(file_name).decode_utf8_lossy()).await {
            Ok(Some(response)) => response,
            Ok(None) => StatusCode::NOT_FOUND.into_response(),
            Err(problem) => {
                let failure = format!("hotbed could not fetch {package}: {}", problem.message);
                *self.last_failure.lock().unwrap() = Some(failure.clone());
                (StatusCode::BAD_GATEWAY, failure).into_response()
            }
        }
    }

    /// An empty `file_name` stands for the package's page.
    async fn look_up(&self, package: &str, file_name: &str) -> Result<Option<Response>, Problem> {
        if !self.allowed().has_package(package) {
            return Ok(None);
        }
        let own_indexes =
            self.own_indexes.get_or_try_init(|| self.fetcher.own_indexes(&self.workspace, &self.environment));
        let Some(Found { upstream, files }) = self.fetcher.find(own_indexes.await?, package).await? else {
            return Ok(None);
        };
        let is_allowed = |file: &&PackageFile| self.allowed().has_version(package, file.version());
        if file_name.is_empty() {
            return Ok(Some(Html(page::write(files.iter().filter(is_allowed))).into_response()));
        }
        match files.iter().find(|file| file.name == file_name).filter(is_allowed) {
            Some(file) => self.send_file(package, &upstream, file).await.map(Some),
            None => Ok(None),
        }
    }

    async fn send_file(&self, package: &str, upstream: &Upstream, file: &PackageFile) -> Result<Response, Problem> {
        let mut content = self.fetcher.cache.open(upstream, file, self.storage).await?;
        if self.allowed().is_limited() {
            let reading = tokio::task::spawn_blocking(move || (dependencies_of_wheel(&content), content));
            let dependencies;
            (dependencies, content) = reading.await.map_err(|panic| failed(&panic))?;
            self.allowed().add_dependencies(package, dependencies.unwrap_or_default());
        }
        self.fetched.lock().unwrap().insert(package.to_owned());
        let size = content.rewind().and_then(|()| content.metadata()).map_err(|error| failed(&error))?.len();
        let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(content), CHUNK_BYTES));
        Ok(([(header::CONTENT_LENGTH, size)], body).into_response())
    }
}
