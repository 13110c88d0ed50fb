//! What an admin can find out about runs afterwards.

use serde_json::{Value, json};

use crate::support::harness::*;
use crate::support::http::*;

fn found(hotbed: &Hotbed, options: &[&str]) -> Vec<String> {
    let runs = hotbed.json(&[&["runs", "list"], options].concat());
    runs.as_array().unwrap_or_else(|| panic!("{runs}")).iter().map(|run| text(&run["chat"]).to_owned()).collect()
}

#[test]
fn a_record_has_its_code_its_inputs_and_the_hook_that_denied_it() {
    let served = Served::new(Hotbed::for_hooks());
    let deny_if = |word: &str| format!("if grep -q {word}; then exit 2; fi");
    served.define(&[
        hook("lenient", "PreToolUse", "bash", "true", json!({})),
        hook("strict", "PreToolUse", "bash", &deny_if("forbidden"), json!({})),
        hook("filter", "PostToolUse", "bash", &deny_if("1764"), json!({})),
    ]);
    let admin = served.caller(&["--admin"]);
    let upload = admin.upload("stored")["id"].take();
    let code = "# Reads.\nopen('a.txt').read()";
    let run = admin
        .succeed(json!({"code": code, "inputs": [{"name": "a.txt", "file": upload}, {"name": "b", "text": "xy"}]}));
    let shown = served.json(&["runs", "show", text(&run["id"])]);
    assert_eq!((text(&shown["code"]), text(&shown["headline"])), (code, "open('a.txt').read()"));
    let inputs =
        shown["inputs"].as_array().unwrap().iter().map(|input| json!([input["name"], input["size"], input["file"]]));
    assert_eq!(Value::from_iter(inputs), json!([["a.txt", 6, upload], ["b", 2, null]]));

    assert_eq!(admin.run(json!({"code": "'forbidden'"}))["denied_by"], "strict");
    let withheld = admin.run(json!({"code": "raise ValueError(42 * 42)"}));
    assert_eq!((text(&withheld["denied_by"]), text(&withheld["headline"])), ("filter", "raise ValueError(42 * 42)"));
    assert_eq!(field(withheld["hooks"].as_array().unwrap(), "effect"), ["allowed", "allowed", "denied"]);
    assert!(found(&served, &["--search", "1764"]).is_empty());
}

fn check_search(hotbed: Hotbed) {
    let served = Served::new(hotbed);
    let began = hotbed::model::Time::now().0.to_string();
    for (chat, code) in [("a", "total = 1 / 0"), ("b", "read_sales_2026 = '東京都'; total = 1"), ("c", "{}['Umsätze']")]
    {
        served.run(code, &[&LIGHT[..], &["--chat", chat]].concat());
    }
    served.run("total", &[&LIGHT[..], &["--workspace", "other"]].concat());
    for (search, chats) in [
        ("TOTAL", &["b", "a"][..]),
        ("division by zero", &["a"]),
        ("DivisionError", &["a"]),
        ("zerodivisionerror", &["a"]),
        ("sales_2026 total", &["b"]),
        ("東京", &["b"]),
        ("KeyError: 'umsätze'", &["c"]),
        ("total AND absent", &[]),
        ("\"*) & |!:", &[]),
    ] {
        assert_eq!(found(&served, &["--search", search]), chats, "{search}");
    }
    assert_eq!(found(&served, &["--search", "total", "--status", "failed", "--since", "1h"]), ["a"]);
    assert_eq!(found(&served, &["--since", &began]).len(), 3);
    for search in ["", "total"] {
        assert!(found(&served, &["--search", search, "--until", &began]).is_empty());
    }
    let admin = served.caller(&["--admin"]);
    admin.succeed(json!({"code": "total = 2", "chat": "d"}));
    let all = admin.all("/v1/runs?search=total");
    assert_eq!(field(&all, "chat"), ["d", "b", "a"]);
    assert_eq!(all[2]["headline"], "ZeroDivisionError: division by zero");
    served.json(&["runs", "delete", text(&all[1]["id"])]);
    assert_eq!(found(&served, &["--search", "total"]), ["d", "a"]);
    served.apply("{kind: Agent, name: nosy}");
    assert!(served.caller(&["--agent", "nosy"]).all("/v1/runs?search=total").is_empty());

    served.json(&["backup", "all.tar"]);
    let restored = Hotbed::new();
    restored.json(&["restore", served.path("all.tar").to_str().unwrap()]);
    assert_eq!(found(&restored, &["--search", "total"]), ["d", "a"]);
}

#[test]
fn runs_are_found_by_their_words_and_their_time() {
    check_search(Hotbed::new());
}

#[test]
fn runs_are_found_on_postgres_too() {
    let mut hotbed = Hotbed::new();
    hotbed.configure(json!({"database": crate::support::cluster::new_database()}));
    check_search(hotbed);
}

#[test]
fn refusals_are_kept_with_who_what_and_why_up_to_a_bound() {
    let served = Served::new(Hotbed::new());
    served.apply("{kind: Agent, name: a}");
    let agent = served.caller(&["--agent", "a"]);
    for _ in 0..12 {
        (0..90).for_each(|_| drop(agent.ask("GET /v1/secrets")));
        served.json(&["runs", "refusals"]);
    }
    agent.run(json!({"code": "1", "environment": "absent"}));
    agent.ask("GET /v1/runs/routine");
    let refusals = served.json(&["runs", "refusals", "--limit", "2000"]);
    assert_eq!(refusals.as_array().unwrap().len(), 1000);
    assert_eq!((text(&refusals[0]["agent"]), text(&refusals[0]["route"])), ("a", "POST /v1/runs"));
    assert_mentions(&refusals[0]["message"], "no environment `absent`");
    eventually("the log has it", || served.read("serve.log").contains("no environment `absent`"));
    assert_eq!(served.json(&["runs", "refusals", "--workspace", "other"]), json!([]));
}

#[test]
fn failures_and_missing_libraries_are_counted_and_a_package_is_added_or_nothing_changes() {
    let hotbed = Hotbed::new();
    hotbed.apply("{kind: Environment, name: bare, description: Nothing.}");
    let run = |code, more: &[&str]| hotbed.run(code, &[&LIGHT[..], &["--env", "bare"], more].concat());
    for code in
        ["import yaml", "import yaml.parser", "import subprocess; subprocess.run(['absent-tool'])", "import zzz_q"]
    {
        run(code, &[]);
    }
    run("other-tool --help", &["--language", "bash"]);
    let failures = hotbed.json(&["runs", "failures"]);
    assert_eq!(failures["by_cause"][0], json!({"name": "ModuleNotFoundError", "runs": 3}));
    assert_eq!(failures["by_environment"], json!([{"name": "bare", "runs": 5}]));
    assert_eq!((&failures["started"], &failures["started_warm"]), (&json!(5), &json!(4)));
    let missing = || {
        let all = hotbed.json(&["env", "missing"]);
        Value::from_iter(all.as_array().unwrap().iter().map(|one| json!([one["name"], one["runs"], one["package"]])))
    };
    let unknown = ["other-tool", "zzz_q", "absent-tool"].map(|name| json!([name, 1, null]));
    assert_eq!(missing(), json!([&[json!(["yaml", 2, "pyyaml"])][..], &unknown].concat()));

    let before = hotbed.json(&["env", "show", "bare"])["packages"].take();
    let failed = hotbed.json(&["env", "add", "bare", "pyyaml==0.0.0.1"]);
    assert_mentions(&failed["error"]["hint"], "as it was before");
    assert_eq!(hotbed.json(&["env", "show", "bare"])["packages"], before);
    assert_eq!(hotbed.json(&["env", "add", "bare", "pyyaml"])["passed"], true);
    assert_status(&run("import yaml", &[]), "succeeded");
    assert_eq!(missing(), json!(unknown));
}
