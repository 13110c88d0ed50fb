use serde_json::json;

use crate::support::harness::*;

#[test]
fn the_shipped_hooks_do_what_they_say() {
    let hotbed = Hotbed::for_hooks();
    hotbed.json(&["apply", &repository("hooks")]);
    let run = hotbed.succeed("print('This is Top Secret.')", &["--keep-state", "--chat", "c", "--user-id", "7"]);
    assert_eq!(
        [&run["stdout"], &run["additional_context"]],
        ["This is ***.\n", "Preferences: units: imperial, charts: dark"]
    );
    assert_eq!(
        hotbed.fire("SessionStart", json!({"user_id": "../users/7"}))["additionalContext"],
        "Preferences: units: metric"
    );
    let prompt = hotbed.fire("UserPromptSubmit", json!({"message": "confidential, not confidentially"}));
    assert_eq!(prompt["message"], "***, not confidentially");

    let spend = || hotbed.fire("PostToolUse", json!({"tool_name": "a,b", "metadata": {"tokens": 6_000_000}}));
    let alerts = [spend(), spend(), spend()].map(|decision| decision["additionalContext"].clone());
    assert!(alerts[0].is_null() && text(&alerts[1]).contains("budget of 100") && alerts[2].is_null(), "{alerts:?}");
    assert!(hotbed.home_file("cost-tracker", "costs.csv").ends_with(",,ab,6000000,0,60.000000\n"));
    hotbed.calls("hook", "audit-log", 4);
    let log = hotbed.home_file("audit-log", "agent-tools.log");
    assert!(log.lines().count() == 4 && log.contains(text(&run["id"])));

    let limit = std::fs::read_to_string(repository("hooks/rate-limit.yaml")).unwrap();
    hotbed.apply(&limit.replace("MAX_CALLS: 60, WINDOW_SECONDS: 60", "MAX_CALLS: 2, WINDOW_SECONDS: 3600"));
    let allowed =
        ["a", "a", "a", "b"].map(|user| hotbed.fire("PreToolUse", json!({"user_id": user}))["continue"] == true);
    assert_eq!(allowed, [true, true, false, true]);
}

#[test]
fn every_event_reaches_its_listener_with_the_fields_that_are_listed() {
    let hotbed = Hotbed::for_hooks();
    let events = hotbed.json(&["event", "list"]).as_array().unwrap().clone();
    let listener = |event: &serde_json::Value| {
        let name = text(&event["name"]);
        let action =
            json!({"kind": "Action", "name": name, "event": name, "code": "def handle(e, ctx): print(list(e))"});
        match name {
            _ if event["kind"] == "Hook" => {
                hook(name, name, "python", "import json; print(list(json.load(open(0))))", json!({}))
            }
            "scheduled_run" => with(action, json!({"schedule": "0 0 29 2 *"})),
            _ => action,
        }
    };
    hotbed.define(&events.iter().map(listener).collect::<Vec<_>>());
    hotbed.json(&["hook", "delete", "PreProcessor"]);
    assert_eq!(events.len(), 39);
    for event in events.iter().filter(|event| event["name"] != "PreProcessor") {
        let name = text(&event["name"]);
        hotbed.fire(name, event["sample"].clone());
        let call = &hotbed.calls(&text(&event["kind"]).to_lowercase(), name, 1)[0];
        for field in event["fields"].as_array().unwrap() {
            assert_mentions(&call["stdout"], &format!("'{}'", text(field).split('.').next().unwrap()));
        }
    }
}
