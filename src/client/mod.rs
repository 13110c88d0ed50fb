//! The client for the service's HTTP API, over a Unix socket or TCP. It also uploads and downloads local files.

pub mod home;
mod inputs;
pub mod launch;
pub mod outputs;
mod relay;
mod run;

use std::sync::Arc;

use futures_util::TryStreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use tokio_util::io::StreamReader;

pub use inputs::Inputs;

use crate::config::StateFolder;
use crate::model::{Code, EVENT_STREAM, MAX_PAGE_ITEMS, Name, Page, Paging, Problem, Refusal, RelativePath};
use crate::updates::{StreamEvent, Update};

/// Enough attempts to get through more than one restart. In each, the client may find a service that is stopping, then
/// no service, and then the new one.
const ATTEMPTS: u32 = 8;
const CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);
/// Shorter than the service's idle timeout, so that no request is sent on a connection that the service is closing.
const IDLE_CONNECTION_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);

/// Call this before making any HTTP client. Calling it again does nothing.
pub fn install_tls_provider() {
    #[expect(deprecated, reason = "the provider with post-quantum key exchange is a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Receives progress updates and notes while a request is under way.
pub trait Audience: Send + Sync {
    fn update(&self, _update: Update) {}
    fn note(&self, _text: &str) {}
}

impl Audience for () {}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    /// The base URL, without a trailing slash.
    address: String,
    /// Set if this client may start the service, or replace one that is out of date.
    state_folder: Option<StateFolder>,
    /// Whether a service that was started with other environment variables counts as out of date.
    minds_variables: bool,
    token: Option<String>,
    workspace: Option<Name>,
    audience: Arc<dyn Audience>,
}

impl Client {
    /// Creates a client for this state folder's service. The client starts the service if it is not running.
    pub fn local(state_folder: StateFolder) -> Result<Self, Problem> {
        Self::on_socket(&state_folder).map(|client| Self { state_folder: Some(state_folder), ..client })
    }

    pub fn on_socket(state_folder: &StateFolder) -> Result<Self, Problem> {
        Self::new(reqwest::Client::builder().unix_socket(state_folder.socket()).no_proxy(), "http://hotbed")
    }

    pub fn remote(address: &str) -> Result<Self, Problem> {
        match address.parse::<url::Url>() {
            Ok(url)
                if matches!(url.scheme(), "http" | "https")
                    && url.username().is_empty()
                    && url.password().is_none() =>
            {
                let builder = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT);
                Self::new(builder.redirect(reqwest::redirect::Policy::none()), url.as_str().trim_end_matches('/'))
            }
            _ => Err(Problem::invalid(
                "HOTBED_URL is not a plain http or https address",
                "Write one such as http://127.0.0.1:8420, and put the token in HOTBED_TOKEN.",
            )),
        }
    }

    /// Creates a client for requests between replicas. Use `at` to give it a replica's address.
    pub fn for_replicas() -> Result<Self, Problem> {
        Self::new(reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).no_proxy(), "")
    }

    pub fn at(&self, address: &str) -> Self {
        Self { address: address.to_owned(), ..self.clone() }
    }

    fn new(builder: reqwest::ClientBuilder, address: &str) -> Result<Self, Problem> {
        // Plain HTTP needs no root certificates, and loading the system's would cost each command some milliseconds.
        let builder = if address.starts_with("https:") { builder } else { builder.tls_certs_only([]) };
        let http = builder.pool_idle_timeout(IDLE_CONNECTION_TIMEOUT).build().map_err(|error| cut_off(&error))?;
        Ok(Self {
            http,
            address: address.to_owned(),
            state_folder: None,
            minds_variables: true,
            token: None,
            workspace: None,
            audience: Arc::new(()),
        })
    }

    /// Sets the token and the workspace. Without a workspace, requests use the token's workspace, or else `default`.
    pub fn acting_as(self, token: Option<&str>, workspace: Option<Name>) -> Result<Self, Problem> {
        let token = token.map(|token| token.trim().to_owned());
        if token.as_deref().is_some_and(|token| HeaderValue::from_str(token).is_err()) {
            return Err(Problem::invalid(
                "the token has more than one line",
                "Give only what `hotbed token create` printed.",
            ));
        }
        Ok(Self { token, workspace, ..self })
    }

    pub fn starting_nothing(self) -> Self {
        Self { state_folder: None, ..self }
    }

    /// For a command that another program starts with few of the user's variables.
    pub fn with_any_variables(self) -> Self {
        Self { minds_variables: false, ..self }
    }

    pub fn telling(self, audience: Arc<dyn Audience>) -> Self {
        Self { audience, ..self }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn state_folder(&self) -> Option<&StateFolder> {
        self.state_folder.as_ref()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request =
            self.http.request(method, format!("{}/v1/{path}", self.address)).query(&[("workspace", &self.workspace)]);
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// Sends a request. A local client first starts the service, or replaces one that is out of date, if necessary.
    pub async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, Problem> {
        let fingerprint = self.state_folder.as_ref().map(if self.minds_variables {
            launch::fingerprint
        } else {
            launch::fingerprint_of_files
        });
        let marked =
            || fingerprint.iter().fold(request(), |request, mark| request.header(launch::FINGERPRINT_HEADER, mark));
        self.send_until_served(marked).await
    }

    /// Sends a request, and retries only if the service cannot have acted on it.
    async fn send_until_served(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, Problem> {
        let mut last =
            Problem::new(Code::ServiceUnavailable, "no service answers on the socket", "See the service's log.");
        for attempt in 0..ATTEMPTS {
            match (request().send().await, &self.state_folder) {
                (Err(error), Some(state_folder)) if error.is_connect() => {
                    launch::ensure_service(state_folder, &*self.audience)?
                }
                (Err(error), Some(_)) if was_left_unread(&error) => {}
                (Err(error), None) if error.is_connect() => {
                    let hint = "Check HOTBED_URL, and that `hotbed serve --listen` is running there.";
                    return Err(Problem::caused_by(Code::ServiceUnavailable, &error, hint));
                }
                (Err(error), _) => return Err(cut_off(&error)),
                (Ok(response), _) if response.status().is_success() => return Ok(response),
                (Ok(response), state_folder) => match self.refusal(response).await {
                    stopping @ Problem { code: Code::ServiceStopping, .. } if state_folder.is_some() => {
                        last = stopping;
                        tokio::time::sleep(std::time::Duration::from_millis(5 << attempt)).await;
                    }
                    problem => return Err(problem),
                },
            }
        }
        Err(last)
    }

    async fn refusal(&self, response: Response) -> Problem {
        let message = format!("{} answered {}, and not as hotbed does", self.address, response.status());
        let foreign =
            |_| Problem::new(Code::ServiceUnavailable, message, "Check HOTBED_URL, and any proxy before the service.");
        response.json().await.map_or_else(foreign, |Refusal { error }| error)
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        query: &impl Serialize,
    ) -> Result<T, Problem> {
        json(self.send(|| self.request(method.clone(), path).query(query)).await?).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Problem> {
        self.call(Method::GET, path, &()).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T, Problem> {
        self.call(Method::DELETE, path, &()).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, Problem> {
        json(self.send(|| self.request(Method::POST, path).json(body)).await?).await
    }

    /// Fetches all pages of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Problem> {
        self.list_part(path, &(), None, usize::MAX).await
    }

    pub async fn list_part<T: DeserializeOwned>(
        &self,
        path: &str,
        filter: &impl Serialize,
        mut cursor: Option<String>,
        most: usize,
    ) -> Result<Vec<T>, Problem> {
        let mut items = Vec::new();
        while items.len() < most {
            let paging = Paging { limit: Some((most - items.len()).min(MAX_PAGE_ITEMS)), cursor };
            let page: Page<T> =
                json(self.send(|| self.request(Method::GET, path).query(filter).query(&paging)).await?).await?;
            items.extend(page.items);
            let Some(next) = page.next else { break };
            cursor = Some(next);
        }
        Ok(items)
    }

    /// Posts a long-running request, and passes its updates to the audience until the result arrives.
    pub async fn follow<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, Problem> {
        self.follow_request(|| self.request(Method::POST, path).json(body)).await
    }

    /// Passes on the updates as they come, and returns the result.
    async fn follow_request<T: DeserializeOwned>(&self, request: impl Fn() -> RequestBuilder) -> Result<T, Problem> {
        self.follow_with(request, |update| async { self.audience.update(update) }).await
    }

    async fn follow_with<T: DeserializeOwned, Passed: Future>(
        &self,
        request: impl Fn() -> RequestBuilder,
        pass_on: impl Fn(Update) -> Passed,
    ) -> Result<T, Problem> {
        let mut lines = reader(self.send(|| request().header(ACCEPT, EVENT_STREAM)).await?).lines();
        while let Some(line) = lines.next_line().await.map_err(|error| cut_off(&error))? {
            let Some(data) = line.strip_prefix("data:") else { continue };
            match serde_json::from_str(data).map_err(|error| cut_off(&error))? {
                StreamEvent::Update(update) => drop(pass_on(update).await),
                StreamEvent::Result(result) => return Ok(result),
                StreamEvent::Error(problem) => return Err(problem),
            }
        }
        Err(cut_off(&std::io::Error::from(std::io::ErrorKind::UnexpectedEof)))
    }

    pub async fn download(&self, path: &str) -> Result<impl AsyncBufRead + Unpin + use<>, Problem> {
        self.send_until_served(|| self.request(Method::GET, path)).await.map(reader)
    }

    pub async fn download_output(
        &self,
        run: &Name,
        path: &RelativePath,
        offset: u64,
    ) -> Result<impl AsyncBufRead + Unpin + use<>, Problem> {
        self.download(&format!("runs/{run}/outputs/{}?offset={offset}", utf8_percent_encode(path, NON_ALPHANUMERIC)))
            .await
    }

    pub async fn stop(&self) -> Result<(), Problem> {
        self.send_until_served(|| self.request(Method::POST, "stop")).await.map(drop)
    }
}

/// Whether the error shows that the service closed the Unix socket before it had read the whole request.
fn was_left_unread(error: &(dyn std::error::Error + 'static)) -> bool {
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    causes.find_map(|cause| cause.downcast_ref::<std::io::Error>()).is_some_and(|cause| {
        matches!(cause.kind(), std::io::ErrorKind::BrokenPipe | std::io::ErrorKind::ConnectionReset)
    })
}

pub async fn json<T: DeserializeOwned>(response: Response) -> Result<T, Problem> {
    response.json().await.map_err(|error| cut_off(&error))
}

fn reader(response: Response) -> impl AsyncBufRead + Unpin {
    StreamReader::new(response.bytes_stream().map_err(std::io::Error::other))
}

pub fn cut_off(error: &dyn std::error::Error) -> Problem {
    let hint = "`hotbed runs list` shows what became of a run; the service's log may say why.";
    let problem = Problem::caused_by(Code::ServiceUnavailable, error, hint);
    Problem { message: format!("the service's answer was cut off: {}", problem.message), ..problem }
}
