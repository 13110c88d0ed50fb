//! Each test's service runs in a network namespace of its own, with `tests/programs/internet.py` for an internet.

use std::ops::Deref;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::harness::*;

const PUBLIC_ADDRESS: &str = "93.184.215.14";

const CLIENTS: &str = r#"
import boto3, botocore.config, httpx, os, requests, ssl, urllib.request, urllib3
ca = os.environ["INPUT_DIR"] + "/cert.pem"
tls = ssl.create_default_context(cafile=ca)
def through_s3(url):
    config = botocore.config.Config(retries={"total_max_attempts": 1}, request_checksum_calculation="when_required")
    s3 = boto3.client("s3", "eu-west-1", endpoint_url=url, verify=ca, config=config, aws_access_key_id="a", aws_secret_access_key="b")
    s3.put_object(Bucket="bucket", Key="key", Body=b"hello from " + url.split("/")[2].encode())
    return s3.get_object(Bucket="bucket", Key="key")["Body"].read().decode()
CLIENTS = {
    "requests": lambda url: requests.get(url, verify=ca).text,
    "urllib3": lambda url: urllib3.PoolManager(ca_certs=ca).request("GET", url).data.decode(),
    "httpx": lambda url: httpx.get(url, verify=tls, follow_redirects=True).text,
    "urllib": lambda url: urllib.request.urlopen(url, context=tls).read().decode(),
    "boto3": through_s3,
}
def fetch(url):
    found = {}
    for name, client in CLIENTS.items():
        try:
            found[name] = client(url)
        except Exception as error:
            found[name] = f"{error!r} {error} {error.__context__}"
    return found
"#;

struct Online(Hotbed, Child);

impl Online {
    fn new(network: &str) -> Self {
        Self::with_variables(network, &[])
    }

    fn with_variables(network: &str, variables: &[(&str, &str)]) -> Self {
        let hotbed = Hotbed::new();
        hotbed.write("reached", "");
        let mut command = Command::new("unshare");
        command.args([
            "--map-root-user",
            "--net",
            "--mount",
            "sh",
            "-c",
            "read -r _ && exec \"$@\"",
            "sh",
            "python3",
            &repository("tests/programs/internet.py"),
            env!("CARGO_BIN_EXE_hotbed"),
        ]);
        let mut child = command
            .current_dir(hotbed.path(""))
            .env("HOTBED_HOME", hotbed.path("home"))
            .envs(variables.iter().copied())
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        if is_on_cluster() {
            crate::support::cluster::plug_in(child.id());
        }
        std::io::Write::write_all(child.stdin.as_mut().unwrap(), b"go\n").unwrap();
        eventually("the service listens", || hotbed.path("home/service.sock").exists());
        hotbed.apply(&format!("{{kind: Environment, name: default, network: {network}}}"));
        Self(hotbed, child)
    }

    /// What each client got from each address.
    fn fetch(&self, urls: &[&str]) -> Vec<(String, String, String)> {
        let run = self.succeed(&format!("{CLIENTS}\n[fetch(url) for url in {urls:?}]"), &["--input", "cert.pem"]);
        let found = urls.iter().zip(run["value"].as_array().unwrap());
        let each = |(url, clients): (&&str, &Value)| {
            Vec::from_iter(
                clients
                    .as_object()
                    .unwrap()
                    .iter()
                    .map(|(client, got)| (url.to_string(), client.clone(), text(got).to_owned())),
            )
        };
        found.flat_map(each).collect()
    }

    fn assert_reaches(&self, urls: &[&str]) {
        for (url, client, got) in self.fetch(urls) {
            assert_eq!(got, format!("hello from {}", url.split('/').nth(2).unwrap()), "{client}: {url}");
        }
    }

    fn assert_only_public_was_reached(&self) {
        assert!(self.read("reached").lines().all(|address| address == PUBLIC_ADDRESS), "{}", self.read("reached"));
    }
}

impl Deref for Online {
    type Target = Hotbed;

    fn deref(&self) -> &Hotbed {
        &self.0
    }
}

impl Drop for Online {
    fn drop(&mut self) {
        signal("TERM", self.1.id());
        let _ = self.1.wait();
    }
}

#[test]
fn common_clients_reach_the_listed_hosts_and_a_refusal_names_host_and_setting() {
    let online = Online::new("[api.example.com, '*.example.org', 'db.internal:8080', 'localhost:8080']");
    online.assert_reaches(&[
        "http://api.example.com",
        "https://api.example.com",
        "http://files.example.org",
        "https://files.example.org",
    ]);
    for (url, client, got) in
        online.fetch(&["http://other.example.com", "https://other.example.com", "http://api.example.com:8080"])
    {
        let host = url.split('/').nth(2).unwrap();
        // boto3 shows only the status of a page that is not XML.
        assert!(
            got.contains(host) && got.contains("`network`") || client == "boto3" && got.contains("403"),
            "{client}: {got}"
        );
    }
    let handled = online.succeed("import requests; requests.get('http://inner.example.org').status_code", &[]);
    assert_eq!(handled["value"], 403);
    assert_mentions(&handled["hint"], "inner.example.org:80: its address is not public");
    assert!(online.succeed("pass", &[])["hint"].is_null());
    online.assert_only_public_was_reached();

    online.assert_reaches(&["http://db.internal:8080", "http://localhost:8080"]);
    let fronted = "import requests; requests.get('http://api.example.com', headers={'Host': 'other.example.com'}).text";
    assert_eq!(online.succeed(fronted, &[])["value"], "hello from api.example.com");
    assert_mentions(
        &online.run("import socket; socket.socket().connect(('db.internal', 5432))", &LIGHT)["hint"],
        "`network`",
    );
    assert_mentions(
        &online.run("import socket; socket.getaddrinfo('other.example.com', 80)", &LIGHT)["hint"],
        "`network`",
    );
}

#[test]
fn public_reaches_no_inner_address_by_any_name_spelling_or_redirect() {
    let online = Online::new("public");
    online.assert_reaches(&[
        "http://other.example.com:8080",
        "https://other.example.com",
        &format!("http://{PUBLIC_ADDRESS}"),
    ]);
    let inner = "db.internal loopback.example.com metadata.example.com 10.1.2.3 169.254.169.254 127.0.0.1 localhost \
                 0.0.0.0 2130706433 0xa.1.2.3 [::1] [::ffff:10.1.2.3] [::ffff:a9fe:a9fe]";
    let urls = inner
        .split(' ')
        .flat_map(|host| [format!("http://{host}/"), format!("http://api.example.com/redirect/{host}/")]);
    let code = format!("{CLIENTS}\ndel CLIENTS['boto3']\n[fetch(url) for url in {:?}]", urls.collect::<Vec<_>>());
    assert!(!online.succeed(&code, &["--input", "cert.pem"])["value"].to_string().contains("hello"));
    // Past the variables, which keep the sandbox's own loopback from the proxy.
    let ask = format!(
        "import os, socket\ndef ask(host):\n    s = socket.create_connection(os.environ['http_proxy'][7:].split(':'))\n    \
         s.sendall(f'CONNECT {{host}}:80 HTTP/1.1\\r\\n\\r\\n'.encode())\n    return s.recv(12).decode()\n\
         sorted({{ask(host) for host in {inner:?}.split()}})"
    );
    assert_eq!(online.succeed(&ask, &[])["value"], json!(["HTTP/1.1 403"]));
    online.assert_only_public_was_reached();

    let own_server = "import http.server as h, requests, threading\nserver = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n\
                      threading.Thread(target=server.handle_request).start()\nrequests.get(f'http://localhost:{server.server_port}').status_code";
    assert_eq!(online.succeed(own_server, &[])["value"], 200);
}

#[test]
fn a_private_host_is_reached_only_once_the_operator_has_listed_it() {
    let online = Online::new("[metadata.example.com]");
    let token = online.json(&["token", "create", "--admin"]);
    let apply_as_admin = |hosts: &str| {
        online.write("admin.yaml", format!("{{kind: Environment, name: default, network: [{hosts}]}}"));
        assert!(
            online
                .command(&["apply", "admin.yaml"])
                .env("HOTBED_TOKEN", text(&token["token"]))
                .output()
                .unwrap()
                .status
                .success()
        );
    };
    let status = |host: &str| {
        online.succeed(&format!("import requests; requests.get('http://{host}').status_code"), &[])["value"].clone()
    };
    assert_eq!(status("metadata.example.com"), 403);
    apply_as_admin("db.internal, api.example.com");
    assert_eq!([status("db.internal"), status("api.example.com")], [403, 200]);
    online.assert_only_public_was_reached();

    online.apply("{kind: Workspace, name: default, custom_environments: false}\n---\n{kind: Environment, name: default, network: [db.internal]}");
    apply_as_admin("db.internal, inner.example.org");
    assert_eq!([status("db.internal"), status("inner.example.org")], [200, 403]);
}

#[test]
fn plain_tcp_carries_any_amount_both_ways_at_once_and_lasts_in_a_session() {
    let online = Online::new("['db.internal:5432', '10.1.2.3:5432', 'db.internal:9000']");
    let echo = r#"
import concurrent.futures, os, socket, threading
def echo(host, size):
    connection, data = socket.socket(), os.urandom(size)
    connection.connect((host, 5432))
    threading.Thread(target=lambda: (connection.sendall(data), connection.shutdown(socket.SHUT_WR))).start()
    with connection:
        return connection.makefile("rb").read() == b"ready\n" + data
jobs = [("db.internal", 20 << 20), ("10.1.2.3", 0)] + [("db.internal", 300_000)] * 300
all(concurrent.futures.ThreadPoolExecutor(150).map(echo, *zip(*jobs)))
"#;
    assert_eq!(online.run(echo, &["--memory", "500MB"])["value"], true);

    online.succeed("import os, socket; s = socket.create_connection(('db.internal', 9000)); s.sendall(bytes(1 << 20)); os._exit(0)", &[]);
    eventually("what was sent last arrives", || {
        std::fs::read(online.path("received")).is_ok_and(|size| size == b"1048576")
    });

    let flood =
        "import socket; s = socket.create_connection(('db.internal', 5432))\nwhile True: s.sendall(bytes(1 << 20))";
    assert_status(&online.run(flood, &[LIGHT[0], LIGHT[1], "--timeout", "2s"]), "timed_out");

    let keep = ["--keep-state", "--chat", "c"];
    online.succeed("import socket; s = socket.create_connection(('db.internal', 5432)); s.sendall(b'one\\n')", &keep);
    let again = online.succeed("s.sendall(b'two\\n'); s.shutdown(socket.SHUT_WR); s.makefile().read()", &keep);
    assert_eq!(again["value"], "ready\none\ntwo\n");
    online.apply("{kind: Environment, name: default}");
    assert_eq!(online.succeed("", &keep)["state_restored"]["missing"], json!(["s"]));
}

#[test]
fn a_run_trusts_the_hosts_authorities_and_goes_through_its_proxy() {
    let proxy = "http://ann:pw@db.internal:3128";
    let variables = [
        ("SSL_CERT_FILE", "cert.pem"),
        ("http_proxy", proxy),
        ("https_proxy", proxy),
        ("no_proxy", "other.example.com,10.99.0.0/24"),
    ];
    let network = "[api.example.com, other.example.com, '*.example.org', 'only.proxy.test:5432', db.internal]";
    let hotbed = Online::with_variables(network, &variables);
    let code = r#"
import httpx, os, requests, socket, subprocess, urllib.request
url = "https://api.example.com"
answers = [requests.get(url).text, httpx.get(url).text, urllib.request.urlopen(url).read().decode(), subprocess.getoutput(f"curl -s {url}")]
others = [requests.get(f"http://{host}/a").status_code for host in ("files.example.org", "other.example.com", "db.internal", "inner.example.org")]
list(set(answers)), others, socket.create_connection(("only.proxy.test", 5432)).recv(5).decode(), "ann" in str(os.environ)"#;
    assert_eq!(
        hotbed.succeed(code, &[])["value"],
        json!([["hello from api.example.com"], [200, 200, 200, 403], "ready", false])
    );
    let mut proxied: Vec<_> =
        hotbed.read("proxied").lines().map(|line| line.replace(" Basic YW5uOnB3", " as ann")).collect();
    proxied.dedup();
    let by_address = format!("GET http://{PUBLIC_ADDRESS}:80/a as ann");
    assert_eq!(proxied, ["CONNECT api.example.com:443 as ann", &by_address, "CONNECT only.proxy.test:5432 as ann"]);
}
