use std::io::{Read, Write};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::harness::*;
use crate::support::http::*;

const READ_INPUTS: &str = "import os, pathlib; d = pathlib.Path(os.environ['INPUT_DIR'])\n{p.name: p.read_text() for p in sorted(d.iterdir())}";

fn served() -> (Served, Caller) {
    let served = Served::new(Hotbed::new());
    served.apply("{kind: Agent, name: a}");
    let agent = served.caller(&["--agent", "a"]);
    (served, agent)
}

#[test]
fn a_run_can_be_awaited_streamed_polled_and_cancelled() {
    let (served, agent) = served();
    let run = agent.succeed(json!({"code": "print('hi'); 1 + 1", "chat": "c", "timeout": "30s"}));
    assert_eq!((&run["value"], &run["agent"], &run["limits"]["timeout_seconds"]), (&json!(2), &json!("a"), &json!(30)));
    assert_eq!(agent.recorded(text(&run["id"])), run);
    assert_eq!(served.shown_run(text(&run["id"])), run);
    assert_mentions(
        &agent.ask(&format!("GET /v1/runs/{}?report=true", text(&run["id"])))["report"],
        "stdout: hi\nvalue: 2",
    );

    let mut stream = events(agent.request("POST /v1/runs").json(&light(json!({"code": SLEEP}))));
    let (_, id) = stream.next().filter(|(name, _)| name == "accepted").unwrap();
    assert!(text(&stream.find(|(name, _)| name == "stdout").unwrap().1).starts_with("began"));
    assert_status(&agent.ask(&format!("POST /v1/runs/{}/cancel", text(&id))), "cancelled");
    let (name, result) = stream.last().unwrap();
    assert_eq!((&*name, &result["stdout"]), ("result", &json!("began\n")));

    let started = agent.request("POST /v1/runs").json(&light(json!({"code": SLEEP, "wait": false}))).send().unwrap();
    assert_eq!(started.status(), 202);
    let path = format!("/v1/runs/{}", text(&started.json::<Value>().unwrap()["id"]));
    // One who comes to watch gets what has been printed, and leaving harms nothing.
    for _ in 0..2 {
        assert!(events(agent.request(&format!("GET {path}/follow"))).any(|(name, _)| name == "stdout"));
    }
    assert_status(&agent.ask(&format!("GET {path}")), "running");
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| agent.ask(&format!("GET {path}/follow")));
        assert_eq!(agent.ask(&format!("POST {path}/cancel")), waiter.join().unwrap());
    });
    let replayed: Vec<_> = events(agent.request(&format!("GET {path}/follow"))).map(|(name, _)| name).collect();
    assert_eq!(replayed, ["accepted", "stdout", "result"]);
}

#[test]
fn a_dropped_client_ends_its_run_unless_that_has_a_key() {
    let (served, agent) = served();
    for (header, status) in [("X-Other", "cancelled"), ("Idempotency-Key", "succeeded")] {
        let body = light(json!({"code": "import time; print('began'); time.sleep(4)", "chat": status})).to_string();
        let mut connection = std::net::TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
        let head = format!(
            "Host: h\r\n{header}: k\r\nAuthorization: Bearer {}\r\nContent-Length: {}",
            agent.token,
            body.len()
        );
        write!(connection, "POST /v1/runs HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
        let newest = || agent.ask(&format!("GET /v1/runs?chat={status}"))["items"][0].clone();
        eventually("it runs", || newest()["status"] == "running");
        drop(connection);
        assert_status(&agent.ask(&format!("GET /v1/runs/{}/follow", text(&newest()["id"]))), status);
    }
}

#[test]
fn a_key_makes_one_run_of_any_number_of_tries_even_across_a_crash() {
    let (mut served, agent) = served();
    let keyed = |caller: &Caller, key: &str, request: Value| {
        answer(caller.request("POST /v1/runs").header("idempotency-key", key).json(&light(request)))
    };
    let request = json!({"code": "import random, time; time.sleep(1); random.random()"});
    let runs = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| keyed(&agent, "k", request.clone()))).map(|try_| try_.join().unwrap())
    });
    assert_status(&runs[0], "succeeded");
    assert!(runs.iter().all(|run| *run == runs[0]) && agent.all("/v1/runs").len() == 1);
    assert_refused(&keyed(&agent, "k", json!({"code": "1"})), "conflict", text(&runs[0]["id"]));
    assert_ne!(keyed(&served.caller(&["--admin"]), "k", request.clone())["id"], runs[0]["id"]);

    let cut = keyed(&agent, "cut", json!({"code": SLEEP, "wait": false}));
    served.crash_and_restart();
    assert_eq!(keyed(&agent, "k", request), runs[0]);
    let again = keyed(&agent, "cut", json!({"code": SLEEP}));
    assert_eq!((&again["id"], &again["status"]), (&cut["id"], &json!("lost")));
}

#[test]
fn uploads_and_earlier_outputs_serve_as_inputs_and_outputs_are_listed_and_downloaded() {
    let (served, agent) = served();
    let file = agent.upload("uploaded");
    let write = "for name in ['été (v2) #1.csv', 'empty', 'd/東京.html']:\n  import os; os.makedirs('d', exist_ok=True); open(name, 'w').write(name * (name != 'empty'))";
    let [first, second] =
        ["m1", "m2"].map(|message| agent.succeed(json!({"code": write, "chat": "c", "message": message})));
    let inputs = json!([
        {"name": "a", "file": file["id"]},
        {"name": "b", "run": first["id"], "path": "d/東京.html"},
        {"name": "c", "run": first["id"], "path": "empty"},
        {"name": "d", "text": "é"},
        {"name": "e", "base64": "aG\nk="},
    ]);
    for _ in 0..2 {
        let run = agent.succeed(json!({"code": READ_INPUTS, "inputs": inputs}));
        assert_eq!(run["value"], json!({"a": "uploaded", "b": "d/東京.html", "c": "", "d": "é", "e": "hi"}));
    }

    let listed = agent.all("/v1/outputs?chat=c");
    assert_eq!(field(&listed, "path"), [output_paths(&second), output_paths(&first)].concat());
    assert_eq!(field(&agent.all("/v1/outputs?chat=c&message=m1"), "run"), [text(&first["id"]); 3]);
    assert!(agent.all("/v1/outputs?chat=other").is_empty());
    let download =
        |path: &str| agent.request(&format!("GET /v1/runs/{}/outputs/{path}", text(&first["id"]))).send().unwrap();
    let page = download("d/東京.html");
    assert_eq!(page.headers()["content-disposition"], "attachment; filename*=UTF-8''%E6%9D%B1%E4%BA%AC%2Ehtml");
    assert!(page.headers()["content-security-policy"].to_str().unwrap().starts_with("sandbox"));
    assert_eq!(page.text().unwrap(), "d/東京.html");
    assert_eq!(download("été (v2) %231.csv?offset=6").text().unwrap(), "(v2) #1.csv");
    assert_refused(&download("absent").json().unwrap(), "not_found", "absent");

    agent.ask(&format!("DELETE /v1/files/{}", text(&file["id"])));
    assert_refused(&agent.run(json!({"code": "", "inputs": inputs})), "not_found", text(&file["id"]));
    assert!(!served.path("home/outputs").join(text(&file["id"])).exists());
}

#[test]
fn a_large_upload_comes_back_whole_and_a_broken_one_leaves_nothing() {
    let (mut served, agent) = served();
    let bytes: Vec<u8> = (0..251).collect::<Vec<_>>().repeat(600_000);
    let (file, sha256) = (
        agent.upload(reqwest::blocking::Body::new(std::io::Cursor::new(bytes.clone()))),
        hex::encode(Sha256::digest(&bytes)),
    );
    assert_eq!(file["sha256"], sha256);
    let copy = "import os, shutil; shutil.copy(os.environ['INPUT_DIR'] + '/a', 'b')";
    let run = agent.succeed(json!({"code": copy, "memory": "64MB", "inputs": [{"name": "a", "file": file["id"]}]}));
    assert!(
        agent.request(&format!("GET /v1/runs/{}/outputs/b", text(&run["id"]))).send().unwrap().bytes().unwrap()
            == bytes
    );

    let packs = served.path("home/outputs");
    let stored = || packs.read_dir().unwrap().count();
    for crashes in [false, true] {
        let mut connection = std::net::TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
        write!(
            connection,
            "POST /v1/files HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {}\r\nContent-Length: 9000000\r\n\r\n",
            agent.token
        )
        .unwrap();
        connection.write_all(&bytes[..3_000_000]).unwrap();
        eventually("a part is on disk", || stored() == 3);
        if crashes {
            served.crash_and_restart()
        } else {
            drop(connection)
        }
        eventually("the part is gone", || stored() == 2);
    }
    assert_eq!(agent.all("/v1/files"), [file]);
}

#[test]
fn a_bad_request_is_refused_with_its_cause_and_before_its_body_is_read() {
    let (served, agent) = served();
    let many: Vec<_> = (0..50_001).map(|number| json!({"name": number.to_string(), "text": ""})).collect();
    for (request, code, part) in [
        (json!({}), "invalid_input", "code or a snippet"),
        (json!({"cod": "1"}), "invalid_input", "`cod`"),
        (json!({"code": "1", "memory": "lots"}), "invalid_input", "memory: \"lots\" is not a size"),
        (json!({"code": "1", "timeout": "16m"}), "limit_exceeded", "15m"),
        (json!({"code": "1", "inputs": [{"name": "../a", "text": ""}]}), "invalid_input", "inputs[0].name"),
        (json!({"code": "1", "inputs": [{"name": "a"}]}), "invalid_input", "no source"),
        (json!({"code": "1", "inputs": [{"name": "a", "size": 1}]}), "invalid_input", "no bytes follow"),
        (json!({"code": "1", "inputs": [{"name": "a", "base64": "?"}]}), "invalid_input", "not base64"),
        (json!({"code": "1", "inputs": [{"name": "a", "text": "x".repeat(9 << 20)}]}), "limit_exceeded", "8 MB"),
        (json!({"code": "1", "inputs": many}), "limit_exceeded", "50000"),
        (json!({"code": "#".repeat(5 << 20)}), "limit_exceeded", "4 MB"),
        (json!({"code": "#".repeat(17 << 20)}), "too_large", "16 MB"),
    ] {
        assert_refused(&agent.run(request), code, part);
    }
    assert_refused(
        &answer(agent.request("POST /v1/runs").body(r#"{"parameters": {"id": 123456789012345678901}}"#)),
        "invalid_input",
        "64 bits",
    );
    assert_refused(
        &answer(agent.request("POST /v1/files").header("content-type", "multipart/form-data")),
        "invalid_input",
        "multipart",
    );
    assert_refused(&agent.ask("GET /v1/runs?limit=0"), "invalid_input", "0 items");
    assert_refused(&agent.ask("PUT /v1/runs"), "method_not_allowed", "method");
    assert!(agent.all("/v1/runs").is_empty());

    for path in ["files", "runs"] {
        let mut connection = std::net::TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
        write!(
            connection,
            "POST /v1/{path} HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {}\r\nContent-Length: 20000000000\r\n\r\n",
            agent.token
        )
        .unwrap();
        let mut status = [0; 12];
        connection.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 413");
    }
}

#[test]
fn the_cli_works_from_afar_and_the_service_can_be_watched() {
    let (served, agent) = served();
    let operator = served.caller(&["--operator"]);
    served.write("in.txt", "far");
    let copy = "import os, shutil; shutil.copy(os.environ['INPUT_DIR'] + '/in.txt', 'out.txt')";
    let run = served.remotely(&agent, &["run", "-c", copy, LIGHT[0], LIGHT[1], "--input", "in.txt", "--output", "out"]);
    assert_eq!((&run["agent"], served.read("out/out.txt")), (&json!("a"), "far".to_owned()));
    assert_refused(&served.remotely(&agent, &["secret", "list"]), "forbidden", "admin");
    assert_refused(&served.remotely(&served.holder_of(""), &["status"]), "unauthorized", "token");
    assert_eq!(served.remotely(&operator, &["status"])["pid"].to_string(), served.pid());

    assert_eq!([agent.ask("GET /healthz"), agent.ask("GET /readyz")], [json!({"ok": true}), json!({"ok": true})]);
    let metrics = operator.request("GET /metrics").send().unwrap().text().unwrap();
    for line in [
        r#"hotbed_runs_total{workspace="default",status="succeeded"} 1"#,
        "hotbed_idle_sandboxes 1",
        r#"{route="/v1/secrets",status="403"} 1"#,
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    let log = served.read("serve.log");
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["run"] == run["id"] && line["status"] == "succeeded" && line["agent"] == "a"));
    assert!(
        lines.iter().any(|line| line["route"] == "/v1/secrets" && line["status"] == 403) && !log.contains(&agent.token)
    );

    let mut alone = Hotbed::without_images();
    alone.configure(json!({"kubernetes": null}));
    alone.set("DOCKER_HOST", format!("unix://{}", alone.path("absent.sock").display()));
    let alone = Served::new(alone);
    let admin = alone.caller(&["--admin"]);
    assert_eq!(
        ["healthz", "readyz"].map(|path| admin.request(&format!("GET /{path}")).send().unwrap().status().as_u16()),
        [200, 503]
    );
    assert_mentions(&admin.ask("GET /readyz")["error"]["message"], "absent.sock");
    let [stranger, lone_stranger] = [&served, &alone].map(|served| served.holder_of(""));
    assert_eq!(
        [stranger.ask("GET /readyz"), lone_stranger.ask("GET /healthz")],
        [json!({"ok": true}), json!({"ok": true})]
    );
    assert_eq!(lone_stranger.request("GET /readyz").send().unwrap().status(), 503);
    assert_eq!(lone_stranger.ask("GET /readyz")["error"]["message"], "not ready");
}
