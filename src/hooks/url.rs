//! Calls a hook that is a URL. It follows no redirects, and connects only to addresses that the network rule allows.

use std::sync::Arc;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::Host;

use super::answer::MAX_ANSWER_BYTES;
use super::signature;
use crate::egress::{Egress, Rule};
use crate::model::{Call, CallStatus, Code, Destination, Handler, Problem, Time};

pub struct Endpoint {
    http: reqwest::Client,
    url: String,
}

struct Resolver(Arc<Egress>, Host, u16);

impl Resolve for Resolver {
    fn resolve(&self, _: Name) -> Resolving {
        let egress = self.0.clone();
        let host = self.1.clone();
        let port = self.2;
        Box::pin(async move {
            let allowed = egress.addresses(&host, port).await.map_err(|connect_error| connect_error.message)?;
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

/// Leaves the URL out of the error, because its path may contain a credential.
fn failed(error: reqwest::Error) -> Problem {
    Problem::caused_by(Code::ServiceUnavailable, &error.without_url(), "")
}

impl Endpoint {
    pub async fn new(hook: &Handler, rule: Rule) -> Result<Self, Problem> {
        let (Some(url), Some(Destination::Host(host, Some(port)))) = (hook.url.clone(), hook.destination()) else {
            unreachable!("only a hook with a sound url is stored")
        };
        // The host is checked here as well, because a literal IP address never reaches the resolver.
        let egress = Egress::new(rule);
        egress
            .addresses(&host, port)
            .await
            .map_err(|connect_error| Problem::new(Code::Forbidden, connect_error.message, ""))?;
        let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let builder = if url.to_lowercase().starts_with("http:") { builder.tls_certs_only([]) } else { builder };
        Ok(Self { http: builder.dns_resolver(Resolver(egress, host, port)).build().map_err(failed)?, url })
    }

    /// Posts the signed event, and records the response's body as the call's stdout.
    pub async fn post(&self, body: String, key: &str, call: &mut Call) -> Result<(), Problem> {
        let timestamp = Time::now().0.as_second().to_string();
        let request = self.http.post(&self.url).header("content-type", "application/json");
        let request = request.header("webhook-signature", signature::sign(key, &call.id, &timestamp, &body));
        let request = request.header("webhook-id", &*call.id).header("webhook-timestamp", timestamp);
        let mut response = request.body(body).send().await.map_err(failed)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            bytes.extend(chunk);
            if bytes.len() > MAX_ANSWER_BYTES {
                return Err(Problem::invalid("its answer is too long", ""));
            }
        }
        call.status = CallStatus::Succeeded;
        call.stdout = String::from_utf8_lossy(&bytes).into_owned();
        if !response.status().is_success() {
            call.end(CallStatus::Failed, format!("it answered {}", response.status()));
        }
        Ok(())
    }
}
