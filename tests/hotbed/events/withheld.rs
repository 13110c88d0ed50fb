//! What a hook keeps from a caller, and what it lets through.

use serde_json::json;

use crate::support::harness::*;
use crate::support::http::*;

const PRINT_CARD: &str = "print('card', 4111 * 10**12 + 1234)";
const CARD: &str = "4111000000001234";

#[test]
fn a_withheld_result_is_in_no_call_no_file_and_no_backup() {
    let served = Served::new(Hotbed::for_hooks());
    let after = |name, code, more| hook(name, "PostToolUse", "bash", code, more);
    served.define(&[
        after("a-echoes", "cat >&2", json!({})),
        after("b-fails", "cat; exit 1", json!({})),
        after("c-guard", "if grep '[0-9]\\{16\\}'; then echo 'a card' >&2; exit 2; fi", json!({})),
        after("d-async", "cat; exit 1", json!({"async": true})),
        json!({"kind": "Action", "name": "e", "event": "after_call", "code": "def handle(e, ctx): print(e); 1 / 0"}),
    ]);
    let admin = served.caller(&["--admin"]);
    for run in [served.run(PRINT_CARD, &LIGHT), admin.run(json!({"code": PRINT_CARD}))] {
        assert!(run["status"] == "denied" && run["reason"] == "a card", "{run:#}");
    }
    let reported = served.fire("PostToolUse", json!({"tool_name": "Bash", "result": CARD}));
    assert_eq!(reported["continue"], false);
    served.calls("hook", "d-async", 3);
    served.calls("action", "e", 2);
    served.json(&["backup", "home/all.tar"]);
    assert!(!served.has_stored(CARD));
    assert!(!String::from_utf8_lossy(&std::fs::read(served.path("home/all.tar")).unwrap()).contains(CARD));

    let rewrite = r#"jq '{updatedToolOutput: "hidden"}'"#;
    served.define(&[after("c-guard", rewrite, json!({}))]);
    assert_eq!(served.succeed(PRINT_CARD, &[])["stdout"], "hidden");
    served.calls("hook", "d-async", 4);
    served.calls("action", "e", 3);
    assert!(!served.has_stored(CARD));
}

#[test]
fn deleting_a_run_deletes_the_copies_that_calls_hold() {
    let hotbed = Hotbed::for_hooks();
    hotbed.define(&[
        hook("echoes", "PostToolUse", "bash", "cat", json!({})),
        json!({"kind": "Action", "name": "fails", "event": "after_call", "code": "def handle(e, ctx): 1 / 0"}),
    ]);
    let run = hotbed.succeed(PRINT_CARD, &[]);
    hotbed.succeed("print('another')", &[]);
    hotbed.calls("action", "fails", 2);
    assert!(hotbed.has_stored(CARD));
    hotbed.json(&["runs", "delete", text(&run["id"])]);
    assert!(!hotbed.has_stored(CARD));
    assert_mentions(&hotbed.calls("hook", "echoes", 1)[0]["stdout"], "another");
}

#[test]
fn long_output_is_whole_unless_a_hook_reads_it_and_then_the_cli_says_so() {
    let served = Served::new(Hotbed::for_hooks());
    let code = "for n in range(200_000): print(f'line {n:15}')";
    let print = || served.output(&["run", "-c", code, LIGHT[0], LIGHT[1]]);
    let lines = |stdout: &[u8]| String::from_utf8_lossy(stdout).lines().count();
    served.json(&["apply", &repository("hooks/cost-tracker.yaml")]);
    let whole = print();
    assert_eq!(lines(&whole.stdout), 200_000);
    assert!(!String::from_utf8_lossy(&whole.stderr).contains("output was cut"));
    let request = served.caller(&["--admin"]).request("POST /v1/runs").json(&light(json!({"code": code})));
    let streamed: String =
        events(request).filter(|(name, _)| name == "stdout").map(|(_, data)| text(&data).to_owned()).collect();
    assert_eq!(lines(streamed.as_bytes()), 200_000);

    served.define(&[hook("reader", "PostToolUse", "bash", "jq -j .result.stdout >seen", json!({}))]);
    let cut = print();
    assert!(cut.stdout == served.home_file("reader", "seen").as_bytes() && lines(&cut.stdout) < 200_000);
    assert!(String::from_utf8_lossy(&cut.stderr).contains("output was cut"), "{:?}", cut.stderr);
}

#[test]
fn a_hook_that_reads_no_output_gets_none_and_can_still_rewrite_the_value() {
    let hotbed = Hotbed::for_hooks();
    let code = r#"jq '{updatedToolOutput: (.result | .value = [has("stdout"), has("stderr"), .value])}'"#;
    hotbed.define(&[hook("blind", "PostToolUse", "bash", code, json!({"reads_output": false}))]);
    let run = hotbed.succeed("print('kept'); 7", &[]);
    assert_eq!([&run["stdout"], &run["value"]], [&json!("kept\n"), &json!([false, false, 7])]);
}
