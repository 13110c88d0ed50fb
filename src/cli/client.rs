//! Calls the service over its socket.

use futures_util::TryStreamExt;
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use tokio_util::io::StreamReader;

use super::console::Console;
use super::launch;
use crate::api::{Event, FINGERPRINT_HEADER, Refusal};
use crate::config::Home;
use crate::model::{Code, Name, Problem};

/// Enough to meet a service that is leaving, then none, then the new one, more than once.
const ATTEMPTS: u32 = 8;

pub struct Client<'a> {
    home: Home,
    workspace: Name,
    console: &'a Console,
    http: reqwest::Client,
}

impl<'a> Client<'a> {
    pub fn new(home: Home, workspace: Name, console: &'a Console) -> Result<Self, Problem> {
        // With no roots given, each command would spend milliseconds loading the system's.
        let http = reqwest::Client::builder().unix_socket(home.socket()).no_proxy().tls_certs_only([]).build();
        Ok(Self { home, workspace, console, http: http.map_err(|error| cut_off(&error))? })
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("http://hotbed/v1/{path}")).query(&[("workspace", &self.workspace)])
    }

    /// Starts the service, or replaces one that is out of date.
    pub async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, Problem> {
        let fingerprint = launch::fingerprint(&self.home);
        self.send_until_served(|| request().header(FINGERPRINT_HEADER, &fingerprint)).await
    }

    /// Asks again only where the request cannot have been acted on.
    async fn send_until_served(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, Problem> {
        for attempt in 0..ATTEMPTS {
            match request().send().await {
                Err(error) if error.is_connect() => launch::ensure_service(&self.home, self.console)?,
                Err(error) => return Err(cut_off(&error)),
                Ok(response) if response.status().is_success() => return Ok(response),
                Ok(response) => match json::<Refusal>(response).await?.error {
                    Problem { code: Code::ServiceStopping, .. } => {
                        tokio::time::sleep(std::time::Duration::from_millis(5 << attempt)).await;
                    }
                    problem => return Err(problem),
                },
            }
        }
        let message = format!("no service answers at {}", self.home.socket().display());
        Err(Problem::new(Code::ServiceUnavailable, message, "See service.log in the same folder."))
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        query: &impl Serialize,
    ) -> Result<T, Problem> {
        json(self.send(|| self.request(method.clone(), path).query(query)).await?).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, Problem> {
        json(self.send(|| self.request(Method::POST, path).json(body)).await?).await
    }

    /// Posts work that takes a while.
    pub async fn follow<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, Problem> {
        self.read_events(self.send(|| self.request(Method::POST, path).json(body)).await?).await
    }

    /// Shows the updates as they come, and returns the result.
    pub async fn read_events<T: DeserializeOwned>(&self, response: Response) -> Result<T, Problem> {
        let mut lines = reader(response).lines();
        while let Some(line) = lines.next_line().await.map_err(|error| cut_off(&error))? {
            let Some(data) = line.strip_prefix("data:") else { continue };
            match serde_json::from_str(data).map_err(|error| cut_off(&error))? {
                Event::Update(update) => self.console.update(update),
                Event::Result(result) => return Ok(result),
                Event::Error(problem) => return Err(problem),
            }
        }
        Err(cut_off(&std::io::Error::from(std::io::ErrorKind::UnexpectedEof)))
    }

    pub async fn download(&self, path: &str) -> Result<impl AsyncBufRead + Unpin + use<>, Problem> {
        self.send_until_served(|| self.request(Method::GET, path)).await.map(reader)
    }

    pub async fn stop(&self) -> Result<(), Problem> {
        self.send_until_served(|| self.request(Method::POST, "stop")).await.map(drop)
    }
}

pub async fn json<T: DeserializeOwned>(response: Response) -> Result<T, Problem> {
    response.json().await.map_err(|error| cut_off(&error))
}

fn reader(response: Response) -> impl AsyncBufRead + Unpin {
    StreamReader::new(response.bytes_stream().map_err(std::io::Error::other))
}

fn cut_off(error: &dyn std::error::Error) -> Problem {
    let hint = "`hotbed runs list` shows what became of a run; service.log in the state folder may say why.";
    let problem = Problem::caused_by(Code::ServiceUnavailable, error, hint);
    Problem { message: format!("the service's answer was cut off: {}", problem.message), ..problem }
}
