use serde_json::json;

use crate::support::harness::*;
use crate::support::http::*;

#[test]
fn a_full_queue_refuses_its_own_workspace_and_holds_up_no_other() {
    let served = Served::new(Hotbed::with_config("{slots: 1, queue: 3}"));
    let [flood, other] = ["flood", "other"].map(|workspace| served.caller(&["--admin", "--workspace", workspace]));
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

    other.succeed(json!({"code": "1"}));
    assert_status(&flood.ask(&format!("GET /v1/runs/{first}")), "running");
    assert_mentions(&flood.ask(&format!("POST /v1/runs/{}/cancel", waiting[2]))["reason"], "before it began");
}

#[test]
fn runs_that_sleep_make_way_for_more_and_runs_that_work_do_not() {
    let served = Served::new(Hotbed::with_config("slots: 2"));
    let [lone, other] = ["lone", "other"].map(|workspace| served.caller(&["--admin", "--workspace", workspace]));
    let working = [(); 2].map(|()| lone.start(json!({"code": "print('began')\nwhile True: pass"})));
    let third = text(&lone.run(json!({"code": SLEEP, "wait": false}))["id"]).to_owned();
    other.succeed(json!({"code": "import time; time.sleep(1)"}));
    assert_status(&lone.ask(&format!("GET /v1/runs/{third}")), "queued");

    lone.ask(&format!("POST /v1/runs/{}/cancel", working[0]));
    lone.start(json!({"code": SLEEP}));
    let fifth = text(&lone.run(json!({"code": SLEEP, "wait": false}))["id"]).to_owned();
    other.succeed(json!({"code": "import time; time.sleep(1)"}));
    assert_eq!(
        field(&lone.all("/v1/runs"), "status"),
        ["queued", "running", "running", "running", "cancelled"],
        "{fifth}"
    );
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
fn a_host_that_is_short_of_memory_takes_one_run_at_a_time() {
    let served = Served::new(Hotbed::with_config("reserve: {memory: 1000TB}"));
    let admin = served.caller(&["--admin"]);
    let first = admin.start(json!({"code": "import time; print('began'); time.sleep(2); time.time()"}));
    let second = admin.succeed(json!({"code": "import time; time.time()"}));
    assert!(admin.ask(&format!("GET /v1/runs/{first}/follow"))["value"].as_f64() < second["value"].as_f64());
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
fn libraries_that_code_imports_are_preloaded_for_such_code_alone() {
    let hotbed = Hotbed::new();
    let has_it = |more: &str| {
        hotbed.run(&format!("import sys; had = 'seaborn' in sys.modules\n{more}\nhad"), &[])["value"] == true
    };
    assert!(has_it("import seaborn"));
    assert!(!has_it("") && !has_it("# import seaborn") && !has_it("import openpyxl"));
    let work = "import numpy as np, plotly.express as px, seaborn as sns\nfrom sklearn.cluster import KMeans\n\
                [len(set(KMeans(2).fit_predict(np.random.rand(5000, 2)))), px.bar(x=[1]).layout.title.text, np.random.rand()]";
    let [first, second] = [(); 2].map(|()| hotbed.run(work, &["--timeout", "30s"])["value"].clone());
    assert!(first[0] == 2 && first[1].is_null() && first[2] != second[2], "{first} {second}");
}
