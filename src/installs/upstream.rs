//! One of the indexes that packages come from, and the requests to it.

use std::error::Error;
use std::time::Duration;

use reqwest::dns::{Addrs, Resolve, Resolving};
use reqwest::redirect::Policy;
use reqwest::{Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use crate::egress::{Depth, depth, upstream_proxy};
use crate::model::{Code, Name, Problem};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const READ_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REDIRECTS: usize = 10;

pub struct Upstream {
    /// Ends in a slash.
    pub url: Url,
    /// Set for an environment's own index. Nothing that comes from it is shared with another workspace.
    pub owner: Option<Name>,
    credentials: Option<(String, SecretString)>,
    http: reqwest::Client,
}

impl Upstream {
    pub fn new(url: &str, owner: Option<&Name>, credentials: Option<(String, SecretString)>) -> Result<Self, Problem> {
        let url: Url = format!("{}/", url.trim_end_matches('/')).parse().map_err(|error| failed(&error))?;
        let mut http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
        if owner.is_some() {
            let reach = Reach(url.clone());
            http = http.dns_resolver(reach.clone()).redirect(Policy::custom(move |attempt| {
                if attempt.previous().len() < MAX_REDIRECTS && reach.allows_address_in(attempt.url()) {
                    attempt.follow()
                } else {
                    attempt.error(OUT_OF_REACH)
                }
            }));
        }
        Ok(Self { url, owner: owner.cloned(), credentials, http: http.build().map_err(hide_url)? })
    }

    /// None if the index has nothing at that address.
    pub async fn get(&self, url: &Url) -> Result<Option<Response>, Problem> {
        if self.owner.is_some() && !Reach(self.url.clone()).allows_address_in(url) {
            return Err(Problem::new(Code::Forbidden, OUT_OF_REACH, ""));
        }
        let mut url = url.clone();
        let is_own = url.origin() == self.url.origin();
        if is_own && url.username().is_empty() {
            // The host's indexes have their credentials in their addresses.
            let _ = url.set_username(self.url.username()).and(url.set_password(self.url.password()));
        }
        let mut request = self.http.get(url).header("accept", "text/html, */*;q=0.1");
        if let Some((username, password)) = self.credentials.as_ref().filter(|_| is_own) {
            request = request.basic_auth(username, Some(password.expose_secret()));
        }
        match request.send().await.map_err(hide_url)? {
            response if response.status() == StatusCode::NOT_FOUND => Ok(None),
            response => response.error_for_status().map(Some).map_err(hide_url),
        }
    }
}

const OUT_OF_REACH: &str = "an environment's index leads to an address that is not public";

/// Keeps a workspace's index from sending the service to other private hosts, whose answers the run would get.
#[derive(Clone)]
struct Reach(Url);

impl Reach {
    fn of(&self, host: &str) -> Depth {
        let is_trusted = self.0.host_str() == Some(host) || upstream_proxy::is_proxy(host);
        if is_trusted { Depth::Private } else { Depth::Public }
    }

    /// An address that is written out never reaches the resolver.
    fn allows_address_in(&self, url: &Url) -> bool {
        let reach = self.of(url.host_str().unwrap_or_default());
        match url.host() {
            Some(Host::Ipv4(address)) => depth(address.into()) <= reach,
            Some(Host::Ipv6(address)) => depth(address.into()) <= reach,
            _ => true,
        }
    }
}

impl Resolve for Reach {
    fn resolve(&self, name: reqwest::dns::Name) -> Resolving {
        let reach = self.of(name.as_str());
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> = found.filter(|address| depth(address.ip()) <= reach).collect();
            if allowed.is_empty() { Err(OUT_OF_REACH.into()) } else { Ok(Box::new(allowed.into_iter()) as Addrs) }
        })
    }
}

/// The address is left out, because it may hold a password.
pub fn hide_url(error: reqwest::Error) -> Problem {
    failed(&error.without_url())
}

pub fn failed(error: &dyn Error) -> Problem {
    Problem::caused_by(Code::ServiceUnavailable, error, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_leads_only_to_itself_and_to_public_addresses() {
        let allows = |index: &str, url: &str| Reach(index.parse().unwrap()).allows_address_in(&url.parse().unwrap());
        assert!(allows("http://10.0.0.1", "http://10.0.0.1:81/a") && allows("http://10.0.0.1", "https://1.1.1.1/a"));
        assert!(!allows("http://10.0.0.1", "http://10.0.0.2/a") && !allows("https://index.example", "http://[::1]/a"));
        assert!(!allows("http://169.254.0.9", "http://169.254.0.9/a"));
    }
}
