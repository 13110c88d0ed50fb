//! Two services on one Postgres database and one bucket, with whichever backend the tests run on.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::cluster::{self, kubectl};
use crate::support::harness::*;
use crate::support::http::*;

fn replica(settings: &Value) -> Hotbed {
    let mut hotbed = Hotbed::for_hooks();
    hotbed.configure(settings.clone());
    hotbed.write("home/secrets.key", "7".repeat(64));
    hotbed
}

fn pair() -> [Served; 2] {
    let settings = with(cluster::shared_store(), json!({"lease": "6s"}));
    [(); 2].map(|()| Served::new(replica(&settings)))
}

fn admins(pair: &[Served; 2]) -> [Caller; 2] {
    let first = pair[0].caller(&["--admin"]);
    [first.clone(), pair[1].holder_of(&first.token)]
}

fn kept(code: &str) -> Value {
    json!({"code": code, "chat": "c", "keep_state": true})
}

#[test]
fn what_one_replica_confirms_holds_at_once_on_the_other() {
    let [one, other] = pair();
    let snippet = |code| json!({"kind": "Snippet", "name": "s", "mode": "function", "secrets": ["KEY"], "code": code});
    one.set_secret("KEY", "shared-secret", &[]);
    one.define(&[snippet("return 1"), json!({"kind": "Agent", "name": "a", "snippets": ["s"], "rate_limit": "4/1h"})]);
    let token = one.json(&["token", "create", "--agent", "a"]);
    let [near, far] = [&one, &other].map(|served| served.holder_of(text(&token["token"])));
    assert_eq!(far.succeed(json!({"snippet": "s"}))["value"], 1);
    one.define(&[snippet("import os; return len(os.environ['KEY'])")]);
    assert_eq!(far.succeed(json!({"snippet": "s"}))["value"], 13);

    let copy = "import os, shutil; shutil.copy(os.environ['INPUT_DIR'] + '/a', 'b')";
    let run = far.succeed(json!({"code": copy, "inputs": [{"name": "a", "file": near.upload("bytes")["id"]}]}));
    assert_eq!(
        near.request(&format!("GET /v1/runs/{}/outputs/b", text(&run["id"]))).send().unwrap().text().unwrap(),
        "bytes"
    );
    let live = near.start(json!({"code": SLEEP}));
    assert_refused(&far.run(json!({"snippet": "s"})), "rate_limited", "4 runs");

    let link = text(&one.caller(&["--admin"]).post("/v1/console", json!({}))["path"]).to_owned();
    let signed_in = other.holder_of("").request(&format!("GET {link}")).send().unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let page = one.holder_of("").request("GET /w/default/runs").header("cookie", cookie).send().unwrap();
    assert!(page.text().unwrap().contains(&live));

    other.json(&["token", "revoke", text(&token["id"])]);
    assert_refused(&near.ask("GET /v1/runs"), "unauthorized", "not known");
    eventually("its run is cancelled", || other.json(&["runs", "show", &live])["status"] == "cancelled");
}

#[test]
fn a_call_reaches_the_replica_that_has_the_run_or_the_session() {
    let pair = pair();
    let [near, far] = admins(&pair);
    let id = near.start(json!({"code": SLEEP}));
    assert_refused(&far.ask(&format!("DELETE /v1/runs/{id}")), "conflict", "has not ended");
    assert_refused(&pair[1].json(&["workspace", "delete", "default"]), "conflict", "live runs");
    let mut followed = events(far.request(&format!("GET /v1/runs/{id}/follow")));
    assert_eq!(
        followed.find(|(name, _)| name == "stdout").map(|(_, printed)| text(&printed).starts_with("began")),
        Some(true)
    );
    assert_status(&far.post(&format!("/v1/runs/{id}/cancel"), json!({})), "cancelled");
    assert_status(&followed.last().unwrap().1, "cancelled");

    let count = kept("n = globals().get('n', 0) + 1; n");
    let counts = std::thread::scope(|scope| {
        let runs =
            [&near, &far, &near, &far].map(|caller| scope.spawn(|| caller.succeed(count.clone())["value"].as_u64()));
        BTreeSet::from(runs.map(|run| run.join().unwrap()))
    });
    assert_eq!(counts, [1, 2, 3, 4].map(Some).into());
    let once = json!({"code": "import time, uuid; time.sleep(1); uuid.uuid4().hex", "memory": LIGHT[1]});
    let [first, second] = std::thread::scope(|scope| {
        let ask = |caller: &Caller| answer(caller.request("POST /v1/runs").header("idempotency-key", "k").json(&once));
        [&near, &far].map(|caller| scope.spawn(move || ask(caller))).map(|asked| asked.join().unwrap())
    });
    assert_status(&first, "succeeded");
    assert_eq!(first, second);

    for (served, caller) in pair.iter().zip([&near, &far]) {
        served.write("a.bin", vec![7; 5 << 20]);
        let size = "import os; n, os.path.getsize(os.environ['INPUT_DIR'] + '/a.bin')";
        served.write("b.bin", &served.url);
        let run = served.run(size, &["--chat", "c", "--keep-state", "--input", "a.bin", "--input", "b.bin"]);
        assert_eq!(run["value"], json!([4, 5 << 20]));
        assert_eq!(field(&caller.all("/v1/sessions"), "chat"), ["c"]);
    }
    let stranger = pair.iter().find(|served| served.json(&["status"])["sessions"] == 0).unwrap();
    assert_eq!(stranger.json(&["session", "files", "c", "--output", "out"]).as_array().unwrap().len(), 2);
    assert_eq!(stranger.read("out/b.bin"), pair[1].url);
    stranger.json(&["session", "fork", "c", "copy"]);
    assert_eq!(stranger.run("n", &["--chat", "copy", "--keep-state"])["value"], 4);
    assert_eq!(stranger.json(&["session", "close", "c"])["chat"], "c");
    assert_mentions(&far.succeed(count.clone())["state_lost"], "closed");
    pair[0].json(&["workspace", "delete", "default"]);
    assert_eq!(pair[1].json(&["status"])["sessions"], 0);
}

#[test]
fn a_home_loses_no_update_and_a_schedule_fires_once() {
    let pair = pair();
    let tick = json!({"kind": "Action", "name": "tick", "event": "scheduled_run", "schedule": "* * * * * *", "code": "async def handle(event, ctx): pass"});
    let began = std::time::Instant::now();
    pair[0].define(&[hook("count", "Stop", "bash", "echo >>calls", json!({})), tick]);
    let callers = admins(&pair);
    std::thread::scope(|scope| {
        for caller in callers.iter().cycle().take(6) {
            scope
                .spawn(|| (0..5).for_each(|_| assert_eq!(caller.post("/v1/events/Stop", json!({}))["continue"], true)));
        }
    });
    assert_eq!(pair[1].home_file("count", "calls").len(), 30);
    let ticks = || pair[1].json(&["action", "calls", "tick", "--limit", "1000"]).as_array().unwrap().len() as u64;
    eventually("it has fired several times", || ticks() >= 6);
    // If both replicas served each second, there would be twice as many.
    assert!(ticks() <= began.elapsed().as_secs() + 1);
}

#[test]
fn a_replica_that_is_killed_under_load_loses_only_what_it_was_running() {
    let mut pair = pair();
    let slow = "import asyncio\nasync def handle(event, ctx): await asyncio.sleep(event.payload['wait'])";
    pair[0].define(&[json!({"kind": "Action", "name": "slow", "event": "email", "code": slow})]);
    let ([doomed, survivor], owned) = (admins(&pair), pair[0].owned());
    doomed.succeed(kept("n = 1"));
    let live = doomed.start(json!({"code": SLEEP}));
    for wait in [200, 0, 0] {
        doomed.post("/v1/events/email", json!({"payload": {"wait": wait}}));
    }
    eventually("the first call runs", || pair[1].json(&["action", "calls", "slow"])[2]["status"] == "running");

    let (answers, is_over) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let answered = |at_least| eventually("more runs end", || answers.lock().unwrap().len() >= at_least);
    std::thread::scope(|scope| {
        for (worker, first) in [&doomed, &survivor].into_iter().cycle().take(4).enumerate() {
            let (answers, is_over, survivor) = (&answers, &is_over, &survivor);
            scope.spawn(move || {
                for key in
                    (0..).map(|number| format!("{worker}-{number}")).take_while(|_| !is_over.load(Ordering::Relaxed))
                {
                    let request = light(json!({"code": format!("open('a', 'w').write('{key}')")}));
                    let ask = |caller: &Caller| {
                        caller.request("POST /v1/runs").header("idempotency-key", &key).json(&request).send()?.json()
                    };
                    let run: Value = ask(first).or_else(|_| ask(survivor)).unwrap();
                    answers.lock().unwrap().push((key, run));
                }
            });
        }
        let mut followed = events(survivor.request(&format!("GET /v1/runs/{live}/follow")));
        assert!(followed.any(|(name, _)| name == "stdout"));
        answered(40);
        pair[0].process.kill().unwrap();
        let (last, after_kill) = (followed.last().unwrap().1, survivor.run(kept("'n' in globals()")));
        let so_far = answers.lock().unwrap().len();
        answered(so_far + 40);
        is_over.store(true, Ordering::Relaxed);
        assert_status(&last, "lost");
        let is_restored = after_kill["state_restored"].is_object();
        assert_eq!((&after_kill["value"], after_kill["state_lost"].is_string()), (&json!(is_restored), !is_restored));
    });

    let answers = answers.into_inner().unwrap();
    assert!(answers.iter().filter(|(_, run)| run["status"] == "lost").count() <= 2);
    for (key, run) in answers.iter().filter(|(_, run)| run["status"] != "lost") {
        assert_status(run, "succeeded");
        assert_eq!(
            survivor.request(&format!("GET /v1/runs/{}/outputs/a", text(&run["id"]))).send().unwrap().text().unwrap(),
            *key
        );
    }
    assert_eq!(survivor.all("/v1/runs").len(), answers.len() + 3, "one record for each key, and no more");
    assert_eq!(field(&pair[1].calls("action", "slow", 3), "status"), ["lost", "succeeded", "succeeded"]);
    if is_on_cluster() {
        eventually("its pods are removed", || {
            kubectl(&["get", "pods", "-oname", "-l", owned.trim_start_matches("label=")]).is_empty()
        });
    }
}

#[test]
fn a_replica_that_was_taken_for_dead_stores_nothing_and_stops() {
    let mut pair = pair();
    let [frozen, other] = admins(&pair);
    let id = frozen.start(json!({"code": "import time; print('began'); time.sleep(3); open('a', 'w').write('late')"}));
    signal("STOP", pair[0].process.id());
    let run = other.ask(&format!("GET /v1/runs/{id}/follow"));
    signal("CONT", pair[0].process.id());
    assert_status(&run, "lost");
    assert_eq!(pair[0].process.wait().unwrap().code(), Some(1));
    assert!(pair[0].read("serve.log").contains("could not renew its lease"));
    assert_eq!(other.recorded(&id), run);
}

#[test]
fn a_result_outlasts_cut_connections_and_a_draining_replica_hands_its_sessions_over() {
    let pair = pair();
    let [near, far] = admins(&pair);
    near.succeed(kept("n = 1"));
    let id = near.start(json!({"code": "import time; print('began'); time.sleep(1); 42"}));
    let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    for _ in 0..6 {
        cluster::sql(text(&pair[0].settings["database"]), cut);
        std::thread::sleep(std::time::Duration::from_millis(150));
    }
    eventually("it has its result", || far.ask(&format!("GET /v1/runs/{id}"))["value"] == 42);
    // A connection is used unchecked for 2 s after its last use, and a new request may fail on one that was cut.
    std::thread::sleep(std::time::Duration::from_secs(2));

    let long = near.start(json!({"code": SLEEP}));
    signal("TERM", pair[0].process.id());
    eventually("the session wakes on the other", || {
        let run = far.succeed(kept("n"));
        assert_eq!(run["value"], 1);
        run["state_restored"].is_object()
    });
    assert_status(&far.ask(&format!("GET /v1/runs/{long}")), "running");
}

#[test]
fn a_dead_replicas_run_is_settled_though_the_bucket_is_away() {
    let mut served = Served::new(replica(&with(cluster::shared_store(), json!({"lease": "3s"}))));
    let (id, mut other) = (served.caller(&["--admin"]).start(json!({"code": SLEEP})), replica(&served.settings));
    served.process.kill().unwrap();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    other.set("AWS_ENDPOINT_URL", format!("http://{closed}"));
    assert_status(&other.json(&["runs", "cancel", &id]), "lost");
}

#[test]
fn a_replica_with_other_files_or_another_key_cannot_join() {
    let first = Served::new(replica(&cluster::shared_store()));
    assert_eq!(first.json(&["status", "--ready"])["ok"], true);
    let mut other = replica(&first.settings);
    assert_refused(&other.json(&["status", "--ready"]), "service_unavailable", "");
    assert_refused(&other.json(&["serve", "--listen", "0.0.0.0:0"]), "invalid_input", "where to reach");
    other.write("home/secrets.key", "8".repeat(64));
    assert_refused(&other.json(&["status"]), "store_failed", "another key");
    other.write("home/secrets.key", "7".repeat(64));
    other.configure(json!({"files": null}));
    assert_refused(&other.json(&["status"]), "store_failed", "keeps its files in s3://");
    other.configure(json!({"database": text(&first.settings["database"]).replace('@', "wrong@")}));
    let refusal = other.json(&["status"]);
    assert_refused(&refusal, "store_failed", "password authentication failed");
    assert!(!refusal.to_string().contains("wrong"));
}

#[test]
fn a_backup_of_one_machine_restores_into_live_replicas() {
    let mut single = Hotbed::for_hooks();
    single.configure(json!({"database": null, "files": null, "kubernetes": null}));
    single.set_secret("KEY", "kept-apart", &[]);
    let snippet = json!({"kind": "Snippet", "name": "s", "mode": "function", "secrets": ["KEY"], "code": "import os; return len(os.environ['KEY'])"});
    single.define(&[hook("count", "PostToolUse", "bash", "echo >>calls", json!({})), snippet]);
    let run = single.succeed("open('a', 'wb').write(bytes(range(256)) * 80_000)", &[]);
    let token = single.json(&["token", "create", "--admin"]);
    single.json(&["backup", "all.tar"]);

    let pair = pair();
    assert_refused(&pair[1].json(&["snippet", "show", "s"]), "not_found", "s");
    let [archive, key] = ["all.tar", "home/secrets.key"].map(|name| single.path(name).display().to_string());
    assert_eq!(pair[0].json(&["restore", &archive, "--key", &key])["restored"], true);
    let (admin, id) = (pair[1].holder_of(text(&token["token"])), text(&run["id"]));
    assert_eq!(admin.recorded(id), run);
    assert_eq!(
        admin.request(&format!("GET /v1/runs/{id}/outputs/a")).send().unwrap().bytes().unwrap(),
        Vec::from_iter(0..=255).repeat(80_000)
    );
    assert_eq!(admin.succeed(json!({"snippet": "s"}))["value"], 10);
    assert_eq!(pair[0].home_file("count", "calls").len(), 2);
}

#[test]
fn an_e2b_sandbox_is_reached_paused_and_resumed_through_either_replica() {
    let pair = pair();
    let key = pair[0].caller(&["--admin"]).token;
    let [near, far] = pair.each_ref().map(|served| served.holder_of(""));
    let control =
        |caller: &Caller, route: &str, body: Value| caller.request(route).header("x-api-key", &key).json(&body);
    let created = answer(control(&near, "POST /sandboxes", json!({"templateID": "base", "memoryMB": 256})));
    let (id, token) = (text(&created["sandboxID"]), text(&created["envdAccessToken"]));
    let inside = |caller: &Caller, route: &str, body: &str| {
        let request = caller.request(route).header("e2b-sandbox-id", id).header("x-access-token", token);
        request.body(body.to_owned()).send().unwrap().text().unwrap()
    };
    let status = |request: reqwest::blocking::RequestBuilder| request.send().unwrap().status().as_u16();

    inside(&far, "POST /files?path=note", "written");
    assert!(inside(&far, "POST /execute", r#"{"code": "x = open('note').read(); x"}"#).contains(r#""text":"written""#));
    assert_eq!(answer(control(&far, "GET /v2/sandboxes", json!({})))[0]["state"], "running");
    assert_eq!(status(control(&far, &format!("POST /sandboxes/{id}/pause"), json!({}))), 204);
    assert!(inside(&near, "GET /files?path=note", "").contains("was not found"));
    assert_eq!(status(control(&far, &format!("POST /sandboxes/{id}/connect"), json!({}))), 201);
    assert!(inside(&near, "POST /execute", r#"{"code": "x"}"#).contains(r#""text":"written""#));
    assert_eq!(status(control(&near, &format!("DELETE /sandboxes/{id}"), json!({}))), 204);
    assert_eq!(status(control(&far, &format!("GET /sandboxes/{id}"), json!({}))), 404);
}
