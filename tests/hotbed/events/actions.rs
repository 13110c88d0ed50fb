use hmac::{KeyInit, Mac};
use serde_json::{Value, json};

use crate::support::harness::*;
use crate::support::http::*;

const NOTE_EVENT: &str = "async def handle(event, ctx): ctx.audit('event', event)";

fn action(name: &str, event: &str, code: &str, more: Value) -> Value {
    with(json!({"kind": "Action", "name": name, "event": event, "code": code}), more)
}

fn notes(call: &Value) -> Value {
    call["notes"].as_array().unwrap().iter().map(|note| note["data"].clone()).collect()
}

/// Its runs need little memory, so that they start quickly, and there is one slot of each kind.
fn small() -> Hotbed {
    let mut hotbed = Hotbed::for_hooks();
    hotbed.configure(json!({"slots": 1}));
    hotbed.apply("{kind: Environment, name: default, limits: {memory: 256MB}}");
    hotbed
}

#[test]
fn an_action_calls_tools_with_its_agents_rights_in_either_language() {
    let hotbed = small();
    hotbed.set_secret("KEY", "kept-quiet", &[]);
    let python = "import asyncio, os
async def handle(event, ctx):
    ctx.audit('both', await asyncio.gather(ctx.tools.top_n({'n': event.payload.n}), ctx.tools['top-n'](n=2)))
    await ctx.audit('code', [(await ctx.tools.run_code({'code': 'print(1) # ' + os.environ['KEY']}))['stdout'], os.environ['KEY']])
    for name, input in ('private', {}), ('run_code', {'code': '1 / 0'}), ('top_n', {'n': 1}):
        try:
            await ctx.tools[name](input)
        except ctx.ToolError as error:
            ctx.audit('error', error.code)
    ctx.audit('late', 'late')
    return {'continue': False}";
    let javascript = "async function handle(event, ctx) {
  ctx.audit('both', await Promise.all([ctx.tools.top_n({n: event.payload.n}), ctx.tools['top-n']({n: 2})]));
  await ctx.audit('code', [(await ctx.tools.run_code({code: 'print(1)'})).stdout, process.env.KEY]);
  for (const [name, input] of [['private', {}], ['run_code', {code: '1 / 0'}], ['top_n', {n: 1}]])
    await ctx.tools[name](input).catch((error) => { ctx.audit('error', error.code); });
  setTimeout(() => ctx.audit('late', 'late'), 50);
  return {continue: false};
}";
    let agent = |name| json!({"kind": "Agent", "name": name, "snippets": ["top-n"], "rate_limit": "4/hour"});
    hotbed.define(&[
        action("py", "email", python, json!({"agent": "a", "secrets": ["KEY"]})),
        action("js", "email", javascript, json!({"secrets": ["KEY"]})),
        action("limited", "rate_limit", NOTE_EVENT, json!({})),
        action("broken", "email", "export async function handle() {\n  throw new Error('boom');\n}", json!({})),
        hook("guard", "PreToolUse", "bash", "true", json!({})),
        json!({"kind": "Snippet", "name": "top-n", "mode": "function", "code": "return [<<n>>]", "parameters": {"n": {}}}),
        json!({"kind": "Snippet", "name": "private", "mode": "script", "code": "pass"}),
        agent("a"),
        agent("b"),
    ]);
    let decision = hotbed.fire("email", json!({"agent_id": "b", "n": "é"}));
    assert!(decision["continue"] == true && decision["queued"] == 3, "{decision}");
    for name in ["py", "js"] {
        let call = &hotbed.calls("action", name, 1)[0];
        assert_status(call, "succeeded");
        assert_eq!(
            notes(call),
            json!([[["é"], [2]], ["1\n", "[secret KEY]"], "not_found", "failed", "rate_limited", "late"])
        );
    }
    let broken = &hotbed.calls("action", "broken", 1)[0];
    assert!(text(&broken["reason"]).contains("boom") && text(&broken["stderr"]).contains("action.mjs:2"), "{broken}");
    assert!(!hotbed.has_stored("kept-quiet"));
    hotbed.calls("action", "limited", 2);
    hotbed.calls("hook", "guard", 8);
    assert_eq!(hotbed.json(&["runs", "list", "--agent", "a"]).as_array().unwrap().len(), 4);
}

#[test]
fn accepted_events_survive_a_crash_in_order_and_none_happens_twice() {
    let mut served = Served::new(Hotbed::for_hooks());
    let code =
        "import time\ndef handle(event, ctx):\n  time.sleep(event.seconds)\n  open('log', 'a').write(event.message)";
    served.define(&[action("log", "alert", code, json!({}))]);
    for (message, seconds) in [("a", 900), ("b", 0), ("c", 0), ("d", 0)] {
        served.fire("alert", json!({"message": message, "seconds": seconds}));
    }
    eventually("the first is running", || served.json(&["action", "calls", "log"])[3]["status"] == "running");
    served.crash_and_restart();
    let calls = served.calls("action", "log", 4);
    assert_eq!(field(&calls, "status"), ["lost", "succeeded", "succeeded", "succeeded"]);

    served.define(&[action("log", "alert", &code.replace("event.seconds", "0"), json!({}))]);
    assert_refused(&served.json(&["action", "retry", "log", text(&calls[1]["id"])]), "conflict", "succeeded");
    served.json(&["action", "retry", "log", text(&calls[0]["id"])]);
    served.calls("action", "log", 5);
    served.json(&["action", "fetch", "log", "--output", "out"]);
    assert_eq!(served.read("out/log"), "bcda");
}

#[test]
fn a_webhook_takes_only_its_own_key_and_goes_through_the_pre_processors() {
    let served = Served::new(Hotbed::for_hooks());
    let sort = r#"jq 'if .payload.spam then {verdict: "drop"} elif .payload.odd then error else {payload: (.payload + {via: .inbound})} end'"#;
    served.define(&[
        action("orders", "webhook", NOTE_EVENT, json!({})),
        action("other", "webhook", NOTE_EVENT, json!({})),
        hook("sort", "PreProcessor", "bash", sort, json!({"matcher": "webhook|email"})),
        json!({"kind": "Agent", "name": "a"}),
    ]);
    let [own, other] = ["orders", "other"].map(|name| served.json(&["action", "key", name]));
    let (route, key, nobody) = (format!("POST {}", text(&own["path"])), text(&own["key"]), served.holder_of(""));
    let post = |request: reqwest::blocking::RequestBuilder, body: &str| answer(request.body(body.to_owned()));
    let signature = hmac::Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update("a=1").finalize();
    let signed = || {
        nobody.request(&route).header("x-hub-signature-256", format!("sha256={}", hex::encode(signature.as_bytes())))
    };

    for refused in [nobody.request(&route), nobody.request(&route).bearer_auth(text(&other["key"])), signed()] {
        assert_refused(&post(refused, "{}"), "unauthorized", "webhook");
    }
    assert_eq!(post(nobody.request(&route).bearer_auth(key), r#"{"id": 7}"#)["accepted"], true);
    assert_eq!(post(signed(), "a=1")["accepted"], true);
    assert_eq!(post(nobody.request(&route).query(&[("key", key)]), r#"{"spam": 1}"#)["accepted"], false);
    assert_refused(
        &post(nobody.request(&route).bearer_auth(key), r#"{"odd": 1}"#),
        "service_unavailable",
        "pre-processor",
    );
    let payloads: Value =
        served.calls("action", "orders", 2).iter().map(|call| notes(call)[0]["payload"].clone()).collect();
    assert_eq!(payloads, json!([{"id": 7, "via": "webhook"}, {"body": "a=1", "via": "webhook"}]));
    served.calls("action", "other", 0);
    assert!(!served.has_stored(&key[6..]) && !served.read("serve.log").contains(key));
    assert_refused(&served.caller(&["--agent", "a"]).post("/v1/events/webhook", json!({})), "forbidden", "webhook");
    assert_eq!(served.fire("email", json!({"payload": {"spam": true}}))["continue"], false);
}

#[test]
fn a_goals_verdict_is_stored_with_it_and_completes_it_once() {
    let served = Served::new(Hotbed::for_hooks());
    served.define(&[
        hook(
            "sent",
            "GoalCheck",
            "bash",
            r#"jq '{met: (.message == "sent"), reason: .message}'"#,
            json!({"matcher": "^report$"}),
        ),
        action("cheer", "goal_complete", NOTE_EVENT, json!({})),
        json!({"kind": "Agent", "name": "a"}),
        json!({"kind": "Agent", "name": "b"}),
    ]);
    let (own, other) = (served.caller(&["--agent", "a"]), served.caller(&["--agent", "b"]));
    let check = |goal, message| {
        own.post("/v1/events/GoalCheck", json!({"goal": goal, "session_id": "s", "message": message, "agent_id": "b"}))
    };
    assert_eq!(["drafted", "sent", "sent"].map(|message| check("report", message)["met"].clone()), [false, true, true]);
    assert!(check("unchecked", "sent").get("met").is_none());
    let goals = own.all("/v1/goals?session_id=s");
    assert!(field(&goals, "reason") == ["sent"] && goals[0]["met"] == true && other.all("/v1/goals").is_empty());
    assert_eq!(served.json(&["goal", "list"])[0]["agent_id"], "a");
    assert_eq!(notes(&served.calls("action", "cheer", 1)[0])[0]["goal"], "report");
}

#[test]
fn a_full_backlog_refuses_reported_events_and_counts_hotbeds_own() {
    let hotbed = small();
    hotbed.define(&[hook("audit", "PostToolUse", "bash", "sleep 900", json!({"async": true, "timeout": "15m"}))]);
    for _ in 0..2 {
        hotbed.fire("PostToolUse", json!({"tool_name": "t"}));
    }
    hotbed.json(&["stop"]);
    let multiply = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
                    INSERT INTO calls (id, workspace, kind, name, status, record, event)
                    SELECT id || i, workspace, kind, name, status, replace(record, id, id || i), event
                    FROM n, calls WHERE id = (SELECT max(id) FROM calls)";
    hotbed.execute_sql(multiply);

    let served = Served::new(hotbed);
    let operator = served.caller(&["--operator"]);
    let refusal = operator.request("POST /v1/events/PostToolUse").json(&json!({"tool_name": "t"})).send().unwrap();
    assert_eq!(refusal.status(), 429);
    operator.succeed(json!({"code": ""}));
    let metrics = operator.request("GET /metrics").send().unwrap().text().unwrap();
    assert!(metrics.contains("hotbed_skipped_events_total{workspace=\"default\"} 1"), "{metrics}");
    eventually("it is logged", || served.read("serve.log").contains("events are skipped"));
}
