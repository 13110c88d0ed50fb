//! Clients that stall, trickle, or are refused halfway.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::support::harness::*;
use crate::support::http::*;

/// The limit only keeps a broken build from hanging the suite.
fn connect(served: &Served) -> TcpStream {
    let stream = TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    stream
}

fn head(route: &str, token: &str, more: &str) -> String {
    format!("{route} HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {token}\r\n{more}\r\n")
}

/// In lower case, without its body.
fn read_answer(stream: &mut BufReader<TcpStream>) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert!(stream.read_line(&mut head).unwrap() > 0, "the connection was closed unannounced");
    }
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    stream.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
    head
}

#[test]
fn after_a_refusal_the_connection_serves_on_or_the_refusal_says_that_it_closes() {
    let served = Served::new(Hotbed::without_images());
    let token = served.caller(&["--admin"]).token;
    for route in ["POST /v1/runs", "POST /sign-in", "POST /v1/nowhere"] {
        for delay_ms in [0, 1, 5, 30, 200] {
            let mut stream = BufReader::new(connect(&served));
            stream.get_mut().write_all(head(route, "wrong", "Content-Length: 100000\r\n").as_bytes()).unwrap();
            std::thread::sleep(Duration::from_millis(delay_ms));
            stream.get_mut().write_all(&[b' '; 100_000]).unwrap();
            if !read_answer(&mut stream).contains("connection: close") {
                stream.get_mut().write_all(head("GET /healthz", &token, "").as_bytes()).unwrap();
                assert!(read_answer(&mut stream).starts_with("http/1.1 200"));
            }
        }
    }
}

/// In one test, since each part waits for the same half minute.
#[test]
fn clients_that_stall_or_trickle_are_cut_off_and_hold_up_no_other_workspace() {
    let served = Served::new(Hotbed::with_config("slots: 1"));
    let [slow, other] = ["slow", "other"].map(|name| served.caller(&["--admin", "--workspace", name]));
    let upload = slow.upload(vec![0; 64 << 20]);
    let mut stalled = connect(&served);
    let download = format!("GET /v1/files/{}/content", text(&upload["id"]));
    stalled.write_all(head(&download, &slow.token, "").as_bytes()).unwrap();
    let silent = connect(&served);
    let mut unfinished = connect(&served);
    unfinished.write_all(b"GET /healthz HTTP/1.1\r\n").unwrap();

    let mut trickling = connect(&served);
    let request = light(json!({"code": "1", "inputs": [{"name": "a", "size": 100_000}]}));
    let headers = "Content-Type: application/vnd.hotbed.run\r\nContent-Length: 200000\r\n";
    writeln!(trickling, "{}{request}", head("POST /v1/runs", &slow.token, headers)).unwrap();
    let status = || slow.ask("GET /v1/runs")["items"][0]["status"].clone();
    eventually("it has the slot", || status() == "running");
    other.succeed(json!({"code": "1"}));
    assert_eq!(status(), "running");
    eventually("its inputs' time is up", || trickling.write_all(b"x").is_err() || status() != "running");
    let run = slow.ask(&format!("GET /v1/runs/{}/follow", text(&slow.ask("GET /v1/runs")["items"][0]["id"])));
    assert!(run["status"] == "cancelled" && text(&run["reason"]).contains("too slowly"), "{run:#}");

    for mut stream in [silent, unfinished] {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    // It stalled before the others began to wait, so its time is up too.
    let mut received = Vec::new();
    let _ = stalled.read_to_end(&mut received);
    assert!(received.len() < 64 << 20);
}

#[test]
fn a_command_that_starts_beside_serve_waits_for_it_and_neither_fails() {
    for head_start_ms in [0, 0, 3, 10, 30] {
        for serve_is_first in [true, false] {
            let hotbed = Hotbed::without_images();
            let log = std::fs::File::create(hotbed.path("serve.log")).unwrap();
            let serve = || hotbed.command(&["serve", "--listen", "127.0.0.1:0"]).stderr(log).spawn().unwrap();
            let create = || hotbed.command(&["token", "create", "--admin"]).stdout(Stdio::piped()).spawn().unwrap();
            let pause = || std::thread::sleep(Duration::from_millis(head_start_ms));
            let (mut server, command) = if serve_is_first {
                let server = serve();
                pause();
                (server, create())
            } else {
                let command = create();
                pause();
                (serve(), command)
            };
            let created = command.wait_with_output().unwrap();
            assert!(created.stdout.starts_with(b"hb_"), "{created:?}");
            eventually("it listens", || {
                hotbed.read("serve.log").contains("listening") || server.try_wait().unwrap().is_some()
            });
            assert_eq!(hotbed.pid(), server.id().to_string(), "{}", hotbed.read("serve.log"));
            signal("INT", server.id());
            assert!(server.wait().unwrap().success());
        }
    }
}

#[test]
fn the_port_speaks_tls_with_a_given_certificate() {
    let mut hotbed = Hotbed::without_images();
    hotbed.configure(json!({"database": null}));
    let path = |name: &str| hotbed.path(name).display().to_string();
    for name in ["own", "other"] {
        let options = format!(
            "req -x509 -newkey ed25519 -nodes -subj /CN=hotbed -addext subjectAltName=IP:127.0.0.1 \
             -addext basicConstraints=CA:FALSE -out {0}.pem -keyout {0}.key",
            path(name)
        );
        crate::support::cluster::program("openssl", &Vec::from_iter(options.split_whitespace()), "");
    }
    let token = hotbed.json(&["token", "create", "--admin"])["token"].take();
    let mismatched =
        hotbed.json(&["serve", "--tls-cert", "own.pem", "--tls-key", "other.key", "--listen", "127.0.0.1:0"]);
    assert_refused(&mismatched, "invalid_input", "own.pem cannot be used");

    let served = Served::with_options(hotbed, &["--tls-cert", "own.pem", "--tls-key", "own.key"]);
    let _silent = TcpStream::connect(served.url.strip_prefix("https://").unwrap()).unwrap();
    let ask = |url: &str, trusted: &str| {
        let mut command = served.command(&["runs", "list"]);
        command.env("HOTBED_URL", url).env("HOTBED_TOKEN", text(&token)).env("SSL_CERT_FILE", served.path(trusted));
        command.output().unwrap().status.success()
    };
    assert!(ask(&served.url, "own.pem"));
    assert!(!ask(&served.url, "other.pem") && !ask(&served.url.replace("https", "http"), "own.pem"));
}
