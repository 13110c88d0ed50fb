//! `hotbed serve` on a loopback port, and callers of it.

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::process::Child;

use reqwest::blocking::{RequestBuilder, Response};
use serde_json::{Value, json};

use crate::support::harness::*;

pub struct Served {
    hotbed: Hotbed,
    pub process: Child,
    pub url: String,
}

#[derive(Clone)]
pub struct Caller {
    url: String,
    pub token: String,
    http: reqwest::blocking::Client,
}

impl Served {
    pub fn new(hotbed: Hotbed) -> Self {
        Self::with_options(hotbed, &[])
    }

    pub fn with_options(hotbed: Hotbed, options: &[&str]) -> Self {
        let (process, url) = listen(&hotbed, "127.0.0.1:0", options);
        Self { hotbed, process, url }
    }

    /// Kills it, and serves the same folder at the same address.
    pub fn crash_and_restart(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        self.process = listen(&self.hotbed, self.url.trim_start_matches("http://"), &[]).0;
    }

    pub fn caller(&self, token_options: &[&str]) -> Caller {
        self.holder_of(text(&self.json(&[&["token", "create"], token_options].concat())["token"]))
    }

    pub fn holder_of(&self, token: &str) -> Caller {
        Caller::at(&self.url, token)
    }

    /// A command from another machine, as it were: no state folder is at hand.
    pub fn remotely(&self, caller: &Caller, arguments: &[&str]) -> Value {
        let mut command = self.command(&[&["--json"], arguments].concat());
        parse(
            &command
                .env("HOTBED_URL", &self.url)
                .env("HOTBED_TOKEN", &caller.token)
                .env("HOTBED_HOME", "/dev/null")
                .output()
                .unwrap(),
        )
    }
}

fn listen(hotbed: &Hotbed, address: &str, options: &[&str]) -> (Child, String) {
    let log = std::fs::File::create(hotbed.path("serve.log")).unwrap();
    let process = hotbed.command(&["serve", "--listen", address]).args(options).stderr(log).spawn().unwrap();
    let url = || {
        hotbed
            .read("serve.log")
            .lines()
            .find_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["url"].as_str()?.to_owned()))
    };
    eventually("the service listens", || url().is_some());
    (process, url().unwrap())
}

impl Deref for Served {
    type Target = Hotbed;

    fn deref(&self) -> &Hotbed {
        &self.hotbed
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            signal("INT", self.process.id());
            let _ = self.process.wait();
        }
    }
}

impl Caller {
    pub fn at(url: &str, token: &str) -> Self {
        #[expect(deprecated, reason = "it is the provider that the program uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http =
            reqwest::blocking::Client::builder().no_proxy().timeout(None).pool_max_idle_per_host(0).tls_certs_only([]);
        Self { url: url.to_owned(), token: token.to_owned(), http: http.build().unwrap() }
    }

    /// The route is a method and a path.
    pub fn request(&self, route: &str) -> RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    pub fn ask(&self, route: &str) -> Value {
        answer(self.request(route))
    }

    pub fn recorded(&self, id: &str) -> Value {
        without_code(self.ask(&format!("GET /v1/runs/{id}")))
    }

    pub fn post(&self, path: &str, body: Value) -> Value {
        answer(self.request(&format!("POST {path}")).json(&body))
    }

    pub fn run(&self, request: Value) -> Value {
        self.post("/v1/runs", light(request))
    }

    #[track_caller]
    pub fn succeed(&self, request: Value) -> Value {
        let run = self.run(request);
        assert_status(&run, "succeeded");
        run
    }

    /// Returns the id of a run that has printed its first line.
    pub fn start(&self, mut request: Value) -> String {
        request["wait"] = false.into();
        let id = text(&self.run(request)["id"]).to_owned();
        assert!(events(self.request(&format!("GET /v1/runs/{id}/follow"))).any(|(name, _)| name == "stdout"));
        id
    }

    pub fn upload(&self, bytes: impl Into<reqwest::blocking::Body>) -> Value {
        answer(self.request("POST /v1/files").body(bytes))
    }

    /// Every item, two to a page.
    pub fn all(&self, path: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let page = answer(
                self.request(&format!("GET {path}")).query(&[("limit", Some("2")), ("cursor", cursor.as_deref())]),
            );
            let found = page["items"].as_array().unwrap_or_else(|| panic!("{page:#}"));
            assert!(found.len() == 2 || page["next"].is_null());
            items.extend(found.clone());
            let Some(next) = page["next"].as_str() else { return items };
            cursor = Some(next.to_owned());
        }
    }
}

pub fn light(mut request: Value) -> Value {
    request.as_object_mut().unwrap().entry("memory").or_insert(json!(LIGHT[1]));
    request
}

pub fn answer(request: RequestBuilder) -> Value {
    request.send().unwrap().json().unwrap()
}

/// Each event's name, and what its data holds under that name.
pub fn events(request: RequestBuilder) -> impl Iterator<Item = (String, Value)> {
    let response: Response = request.header("accept", "text/event-stream").send().unwrap();
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let mut name = String::new();
    BufReader::new(response).lines().map(Result::unwrap).filter_map(move |line| {
        line.strip_prefix("event: ").inspect(|next| name = next.to_string());
        let data: Value = serde_json::from_str(line.strip_prefix("data: ")?).unwrap();
        Some((name.clone(), data[&name].clone()))
    })
}

pub fn field<'a>(items: &'a [Value], name: &str) -> Vec<&'a str> {
    items.iter().map(|item| text(&item[name])).collect()
}
