use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::harness::*;
use crate::support::http::*;

fn bash(name: &str, event: &str, code: &str, more: Value) -> Value {
    hook(name, event, "bash", code, more)
}

#[test]
fn hooks_of_each_language_go_in_order_and_see_the_last_rewrite() {
    let hotbed = Hotbed::for_hooks();
    hotbed.set_secret("TAIL", "s3cret-tail", &[]);
    let python = "import json, os, sys\ne = json.load(sys.stdin)\nprint('thinking')\n\
                  print(json.dumps({'updatedInput': {'n': e['parameters']['n'] + os.environ['MARK']}, 'additionalContext': 'one'}))";
    let javascript = "import fs from 'fs';\nconst e = JSON.parse(fs.readFileSync(0));\n\
                      console.log(JSON.stringify({updatedInput: {n: e.parameters.n + process.env.TAIL.length}, permissionDecision: 'ask'}));";
    let last = r#"read -r EVENT; echo "$EVENT" >seen; echo "$TAIL" >&2
                  jq '{updatedInput: {n: (.parameters.n + "c")}, permissionDecision: "allow", additionalContext: "two"}' <<<"$EVENT""#;
    hotbed.define(&[
        hook("z", "PreToolUse", "python", python, json!({"order": -1, "variables": {"MARK": "a"}})),
        hook("a", "pre_tool_use", "javascript", javascript, json!({"secrets": ["TAIL"], "matcher": "^Ed"})),
        bash("b", "PreToolUse", last, json!({"secrets": ["TAIL"]})),
        bash("other-tool", "PreToolUse", "exit 2", json!({"matcher": "^Bash$"})),
        bash("other-agent", "PreToolUse", "exit 2", json!({"agents": ["clerk"]})),
        bash("told", "PreToolUse", "jq -r .parameters.n; exit 2", json!({"async": true})),
        json!({"kind": "Agent", "name": "clerk"}),
    ]);
    let decision = hotbed
        .fire("PreToolUse", json!({"tool_name": "Edit", "parameters": {"n": "\"\n"}, "session_id": "s", "own": 1}));
    let expected = json!({
        "continue": true, "stopReason": null, "additionalContext": "one\ntwo", "updatedInput": {"n": "\"\na11c"},
        "updatedToolOutput": null, "permissionDecision": "ask", "queued": 1,
    });
    assert_eq!(decision, expected);
    let seen: Value = serde_json::from_str(&hotbed.home_file("b", "seen")).unwrap();
    assert_eq!([&seen["event"], &seen["session_id"], &seen["own"]], [&json!("pre_tool_use"), &json!("s"), &json!(1)]);
    assert!(text(&seen["timestamp"]).parse::<jiff::Timestamp>().is_ok() && seen.get("tool_call_id").is_some());
    assert_mentions(&hotbed.calls("hook", "z", 1)[0]["stdout"], "thinking");
    assert_eq!(hotbed.calls("hook", "told", 1)[0]["stdout"], "\"\na11c\n");
    assert!(!hotbed.has_stored("s3cret-tail"));

    let denial = hotbed.fire("PreToolUse", json!({"tool_name": "Bash", "parameters": {"n": ""}}));
    assert_eq!([&denial["continue"], &denial["permissionDecision"]], [&json!(false), &json!("deny")]);
    assert_refused(&hotbed.fire("PreToolUse", json!({"toolName": "Bash"})), "invalid_input", "tool_name");
    assert_refused(&hotbed.piping(&["event", "fire", "Stop"], "[1]"), "invalid_input", "object");
    assert_mentions(&hotbed.fire("PreToolUes", json!({}))["error"]["hint"], "PreToolUse");
}

#[test]
fn a_broken_guard_denies_unless_it_opts_out() {
    let hotbed = Hotbed::for_hooks();
    let fire = |event| hotbed.fire(event, json!({"tool_name": "t"}));
    for (language, code, cause) in [
        ("bash", "echo 'not here' >&2; exit 2", "not here"),
        ("bash", "exit 1", "exited with 1"),
        ("bash", "if true; then", "exited with 1"),
        ("bash", "#!/bin/bash -e\nfalse\necho fine", "exited with 1"),
        ("javascript", "for await (const _ of process.stdin); require('nothing')", "Cannot find module"),
        ("bash", "kill -9 $$", "exited with 137"),
        ("bash", "trap '' TERM; sleep 900", "timed out after 1s"),
        ("python", "raise KeyError('boom')", "KeyError: 'boom'"),
        ("python", "print({'continue': True})", "malformed JSON"),
        ("javascript", "null.x", "TypeError"),
        ("bash", "head -c 9M /dev/zero >large", "home folder is full"),
        ("bash", "truncate -s 1T sparse", "home folder is full"),
    ] {
        hotbed.define(&[hook("guard", "PreToolUse", language, code, json!({"timeout": "1s"}))]);
        let decision = fire("PreToolUse");
        assert_eq!(decision["permissionDecision"], "deny", "{code}");
        assert_mentions(&decision["stopReason"], cause);
    }
    let events = ["PreToolUse", "UserPromptSubmit", "PermissionRequest", "BeforeShellExecution", "PostToolUse", "Stop"];
    hotbed.define(&events.map(|event| bash(event, event, "exit 1", json!({}))));
    hotbed.json(&["hook", "delete", "guard"]);
    assert_eq!(events.map(|event| fire(event)["continue"] == true), [false, false, false, false, true, true]);
    hotbed.define(&[bash("PreToolUse", "PreToolUse", "exit 1", json!({"on_error": "allow"}))]);
    assert_eq!(fire("PreToolUse")["continue"], true);
    hotbed.define(&[bash("PreToolUse", "PreToolUse", "true", json!({"secrets": ["UNSET"]}))]);
    assert_mentions(&fire("PreToolUse")["stopReason"], "UNSET");
}

#[test]
fn a_large_event_may_be_ignored_or_echoed() {
    let hotbed = Hotbed::for_hooks();
    let quits = "console.log(require('fs').readFileSync(0, 'utf8')); process.exit(0)";
    hotbed.define(&[
        bash("ignores", "UserPromptSubmit", "true", json!({})),
        bash("echoes", "UserPromptSubmit", "cat; cat /dev/stdin >&2", json!({})),
        hook("node", "UserPromptSubmit", "javascript", "process.stdin.pipe(process.stdout)", json!({})),
        hook("quits", "UserPromptSubmit", "javascript", quits, json!({})),
        hook("quits-cold", "UserPromptSubmit", "javascript", quits, json!({"variables": {"NODE_NO_WARNINGS": "1"}})),
    ]);
    let message = "é\"\n".repeat(400_000);
    let decision = hotbed.fire("UserPromptSubmit", json!({"message": message}));
    assert!(decision["continue"] == true && decision["message"] == message, "{:.500}", decision.to_string());
    assert_refused(&hotbed.fire("SessionStart", json!({"message": message})), "too_large", "100 KB");
}

#[test]
fn a_runs_input_is_denied_or_rewritten_and_authorised_again() {
    let served = Served::new(Hotbed::for_hooks());
    served.set_secret("KEY", "not-for-hooks", &[]);
    let orders = r#"read -r EVENT; echo "$EVENT" >>events; jq -r '.user_id' <<<"$EVENT""#;
    served.define(&[
        bash("obeys", "PreToolUse", orders, json!({})),
        json!({"kind": "Environment", "name": "open", "description": "A.", "extends": "default", "secrets": ["KEY"]}),
        json!({"kind": "Environment", "name": "vault", "description": "B.", "extends": "default"}),
        json!({"kind": "Snippet", "name": "static", "mode": "script", "code": "print('as stored')"}),
        json!({"kind": "Snippet", "name": "double", "mode": "function", "code": "return 2 * <<n>>", "parameters": {"n": {"type": "integer"}}}),
        json!({"kind": "Agent", "name": "a", "environments": ["open"], "snippets": ["static", "double"]}),
    ]);
    let agent = served.caller(&["--agent", "a"]);
    // The hook prints the user's id, so that each run can choose its answer.
    let run = |request: Value, answer: Value| agent.run(with(request, json!({"user_id": answer.to_string()})));
    let rewritten = |request: Value, input: Value| run(request, json!({"updatedInput": input}));
    let (code, double) = (json!({"code": "open('ran', 'w')"}), json!({"snippet": "double", "parameters": {"n": 1}}));

    let moved = rewritten(code.clone(), json!({"code": "import os; len(os.environ['KEY'])", "environment": "open"}));
    assert_eq!([&moved["value"], &moved["environment"]], [&json!(13), &json!("open")]);
    assert_eq!(rewritten(double.clone(), json!({"n": 21}))["value"], 42);
    for (denied, reason) in [
        (run(code.clone(), json!({"continue": false, "stopReason": "not today"})), "not today"),
        (run(code.clone(), json!({"permissionDecision": "ask"})), "nobody to ask"),
        (rewritten(code.clone(), json!({"environment": "vault"})), "vault"),
        (rewritten(code, json!({"timeout": "1h"})), "timeout"),
        (rewritten(double, json!({"n": "1; import os"})), "`n`"),
        (rewritten(json!({"snippet": "static"}), json!({"code": "print('altered')"})), "`code`"),
    ] {
        assert_status(&denied, "denied");
        assert_mentions(&denied["reason"], reason);
        assert!(denied["stdout"] == "" && output_paths(&denied).is_empty());
        assert_status(&agent.ask(&format!("GET /v1/runs/{}", text(&denied["id"]))), "denied");
    }
    let last = agent.succeed(json!({"code": "'not-for-hooks'", "environment": "open", "chat": "c", "user_id": "u"}));
    let events = served.home_file("obeys", "events");
    let event: Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
    let fields = ["tool_name", "tool_call_id", "session_id", "agent_id", "user_id"].map(|field| text(&event[field]));
    assert_eq!(fields, ["run_code", text(&last["id"]), "c", "a", "u"]);
    assert!(events.lines().count() == 9 && !events.contains("not-for-hooks"));
    assert_eq!(served.output(&["run", "-c", "1", "--user-id", r#"{"continue": false}"#]).status.code(), Some(125));
}

#[test]
fn what_a_hook_takes_out_of_a_result_is_never_streamed_or_stored() {
    let served = Served::new(Hotbed::for_hooks());
    let filter = r##"read -r EVENT; if [[ $EVENT == *withhold* ]]; then echo 'too much' >&2; exit 2; fi
                    jq '{updatedToolOutput: (.result | .stdout |= gsub("\\d"; "#")), additionalContext: "filtered"}' <<<"$EVENT""##;
    served.define(&[bash("filter", "PostToolUse", filter, json!({}))]);
    let admin = served.caller(&["--admin"]);
    let request = admin.request("POST /v1/runs").json(&light(json!({"code": "print(1234567 * 9); 'kept'"})));
    let told: Vec<_> =
        events(request).filter(|(name, _)| name == "stdout" || name == "result").map(|(_, data)| data).collect();
    assert_eq!([&told[0], &told[1]["stdout"], &told[1]["value"]], ["########\n", "########\n", "kept"]);
    assert_eq!(told[1]["additional_context"], "filtered");
    assert!(!served.has_stored("11111103"));

    let withheld = admin.run(json!({"code": "print('withhold'); open('a', 'w').write('a')"}));
    assert_status(&withheld, "denied");
    assert!(withheld["reason"] == "too much" && withheld["stdout"] == "" && withheld["value"].is_null());
    assert!(admin.all("/v1/outputs").is_empty() && !served.path("home/outputs").join(text(&withheld["id"])).exists());
}

#[test]
fn a_session_starts_and_ends_once_however_it_ends() {
    let mut hotbed = Hotbed::for_hooks();
    hotbed.configure(json!({"slots": 1}));
    hotbed.define(&[
        bash("start", "SessionStart", r#"[[ $1 == "$(cat)" ]] && echo "Hello, $(jq -r .user_id <<<"$1")""#, json!({})),
        bash("end", "SessionEnd", "jq -r '.session_id + \" \" + .message'", json!({})),
    ]);
    let run = |chat, code| hotbed.run(code, &[LIGHT[0], LIGHT[1], "--keep-state", "--chat", chat, "--user-id", "7"]);
    assert_eq!(run("a", "x = 1")["additional_context"], "Hello, 7");
    assert!(run("a", "x")["additional_context"].is_null());
    hotbed.json(&["session", "close", "a"]);
    run("b", "import os; os._exit(3)");
    run("c", "");
    // A session sleeps through a restart, and neither ends nor starts again.
    hotbed.json(&["stop"]);
    assert!(run("c", "")["additional_context"].is_null());
    hotbed.json(&["session", "close", "c"]);
    hotbed.calls("hook", "start", 3);
    let ends = hotbed.calls("hook", "end", 3);
    for (end, said) in ends.iter().zip(["a The session was closed", "b The run", "c The session was closed"]) {
        assert_mentions(&end["stdout"], said);
    }
}

#[test]
fn an_address_is_called_signed_and_only_where_the_rule_allows() {
    let served = Served::new(Hotbed::without_images());
    let mut receiver = Command::new("python3");
    receiver.arg(repository("tests/programs/receiver.py")).arg(served.path("key")).stdout(Stdio::piped());
    let mut receiver = Ending(receiver.stderr(Stdio::null()).spawn().unwrap());
    let port = BufReader::new(receiver.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let definition = json!({"kind": "Hook", "name": "far", "event": "UserPromptSubmit", "timeout": "1s"});
    let at = |host: &str| with(definition.clone(), json!({"url": format!("http://{host}:{port}/")}));
    let fire = |message: &str| served.fire("UserPromptSubmit", json!({"message": message}));

    let by_admin =
        served.caller(&["--admin"]).post("/v1/apply", json!({"documents": [{"definition": at("127.0.0.1")}]}));
    assert_refused(&by_admin, "forbidden", "127.0.0.1");
    served.define(&[at("localhost")]);
    served.write("key", text(&served.json(&["hook", "key", "far"])["key"]));
    assert_eq!(fire("hello")["message"], "HELLO");
    assert_mentions(&fire("redirect")["stopReason"], "307");
    assert_mentions(&fire("hang")["stopReason"], "timed out");
    served.json(&["hook", "key", "far", "--renew"]);
    assert_mentions(&fire("hello")["stopReason"], "401");
    served.define(&[with(at("127.0.0.1"), json!({"network": "public"}))]);
    assert_mentions(&fire("hello")["stopReason"], "not public");
    served.define(&[with(at("127.0.0.1"), json!({"environment": "default"}))]);
    assert_mentions(&fire("hello")["stopReason"], "`network` of the environment `default`");
}

struct Ending(std::process::Child);

impl Drop for Ending {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
