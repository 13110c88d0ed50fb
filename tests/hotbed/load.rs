use serde_json::json;

use crate::harness::*;
use crate::http::*;

#[test]
fn a_full_queue_refuses_its_own_workspace_and_holds_up_no_other() {
    let served = Served::new(Hotbed::with_config("{slots: 1, queue: 3}"));
    let [flood, other] = ["flood", "other"].map(|workspace| served.caller(&["--admin", "--workspace", workspace]));
    // So that its next run has no image to look for, and stands in line as soon as it is accepted.
    other.succeed(json!({"code": ""}));
    let first = flood.start(json!({"code": SLEEP}));
    let queue = |caller: &Caller, code: &str| text(&caller.run(json!({"code": code, "wait": false}))["id"]).to_owned();
    let waiting = [(); 3].map(|()| queue(&flood, SLEEP));
    let refused = flood
        .request("POST /v1/runs")
        .header("accept", "text/event-stream")
        .json(&json!({"code": "1"}))
        .send()
        .unwrap();
    assert_eq!((refused.status().as_u16(), refused.headers()["retry-after"].to_str().unwrap()), (429, "1"));
    assert_eq!(field(&flood.all("/v1/runs"), "status"), ["queued", "queued", "queued", "running"]);

    let last = queue(&other, "1");
    eventually("it stands in line", || served.json(&["status"])["queued_runs"] == 4);
    assert_mentions(&flood.ask(&format!("POST /v1/runs/{}/cancel", waiting[2]))["reason"], "before it began");
    flood.ask(&format!("POST /v1/runs/{first}/cancel"));
    // Were it served in the order of arrival, it would wait for a sleeper.
    assert_status(&other.ask(&format!("GET /v1/runs/{last}/follow")), "succeeded");
}

#[test]
fn the_cli_waits_for_a_place_in_the_queue() {
    let hotbed = Hotbed::with_config("{slots: 1, queue: 0}");
    let mut first = hotbed.start("import time; print('began'); time.sleep(3)", &[]);
    let second = hotbed.output(&["run", "-c", "print(2)", LIGHT[0], LIGHT[1]]);
    assert!(
        second.stdout == b"2\n" && String::from_utf8_lossy(&second.stderr).contains("waiting for a place"),
        "{second:?}"
    );
    assert!(first.wait().unwrap().success());
}

#[test]
fn a_host_that_is_short_of_memory_or_disk_takes_one_run_at_a_time() {
    for resource in ["memory", "disk"] {
        let served = Served::new(Hotbed::with_config(&format!("reserve: {{{resource}: 1000TB}}")));
        let admin = served.caller(&["--admin"]);
        let first = admin.start(json!({"code": SLEEP}));
        let second = text(&admin.run(json!({"code": "1", "wait": false}))["id"]).to_owned();
        // Long enough for a free slot to have been taken.
        std::thread::sleep(std::time::Duration::from_secs(2));
        assert_eq!(served.json(&["status"])["queued_runs"], 1, "{resource}");
        admin.ask(&format!("POST /v1/runs/{first}/cancel"));
        assert_status(&admin.ask(&format!("GET /v1/runs/{second}/follow")), "succeeded");
        assert_eq!(admin.upload("x")["error"].is_object(), resource == "disk");
    }
}

#[test]
fn sigterm_lets_accepted_runs_end_and_takes_no_more() {
    let served = Served::new(Hotbed::with_config("slots: 1"));
    let admin = served.caller(&["--admin"]);
    let first = admin.start(json!({"code": "import time; print('began'); time.sleep(3)"}));
    let second = text(&admin.run(json!({"code": "6 * 7", "wait": false}))["id"]).to_owned();
    signal("TERM", served.pid());
    eventually("it is no longer ready", || admin.ask("GET /readyz")["error"].is_object());
    assert_refused(&admin.run(json!({"code": "1"})), "service_stopping", "stopping");
    assert_status(&admin.ask(&format!("GET /v1/runs/{first}/follow")), "succeeded");
    eventually("it has gone", || !served.path("home/service.sock").exists());
    assert_eq!(served.json(&["runs", "show", &second])["value"], 42);
}

#[test]
fn libraries_that_code_names_are_preloaded_for_such_code_alone() {
    let hotbed = Hotbed::new();
    let has_it = |comment: &str| {
        hotbed.run(&format!("import sys; 'sea' 'born' in sys.modules # {comment}"), &[])["value"] == true
    };
    assert!(!has_it("seaborn"));
    eventually("a sandbox has them", || has_it("seaborn"));
    assert!(!has_it(""));
    let work = "import numpy as np, plotly.express as px, seaborn as sns\nfrom sklearn.cluster import KMeans\n\
                [len(set(KMeans(2).fit_predict(np.random.rand(5000, 2)))), px.bar(x=[1]).layout.title.text, np.random.rand()]";
    let [first, second] = [(); 2].map(|()| hotbed.run(work, &["--timeout", "30s"])["value"].clone());
    assert!(first[0] == 2 && first[1].is_null() && first[2] != second[2], "{first} {second}");
}
