//! A hook that has been accepted must get to decide.

use serde_json::{Value, json};

use crate::support::harness::*;
use crate::support::http::*;

fn guard(language: &str, code: &str) -> Value {
    hook("guard", "PreToolUse", language, code, json!({}))
}

fn fire(hotbed: &Hotbed, tool: &str) -> Value {
    hotbed.fire("PreToolUse", json!({"tool_name": tool}))
}

#[test]
fn a_matcher_written_for_javascript_fires_and_a_trial_applies_it() {
    let served = Served::new(Hotbed::for_hooks());
    served.define(&[with(guard("bash", "exit 2"), json!({"matcher": "/^RUN_CODE$/i"}))]);
    assert_status(&served.run("1", &LIGHT), "denied");
    assert_status(&served.caller(&["--admin"]).run(json!({"code": "1"})), "denied");
    assert_status(&served.json(&["hook", "test", "guard"]), "denied");

    let trial = served.piping(&["hook", "test", "guard", "--event", "-"], r#"{"tool_name": "Bash"}"#);
    assert_status(&trial, "skipped");
    assert!(trial["decision"]["continue"] == true && text(&trial["reason"]).contains("`matcher`"), "{trial:#}");
    let quoted = with(guard("bash", "exit 2"), json!({"matcher": "'^run_code$'"}));
    assert_refused(&served.try_apply(&quoted.to_string()), "invalid_input", "can never match");
}

#[test]
fn a_guard_that_is_a_function_is_called_and_its_return_value_is_the_answer() {
    let hotbed = Hotbed::for_hooks();
    for (language, code) in [
        ("python", "def callback(event):\n  if event['tool_name'] == 'bad': return {'continue': False}"),
        ("python", "# handle one event\nasync def handle(event):\n  return event.tool_name != 'bad'"),
        ("python", "import json, sys\ndef main():\n  return 2 * (json.load(sys.stdin)['tool_name'] == 'bad')"),
        ("python", "import json, sys\n{'continue': json.load(sys.stdin)['tool_name'] != 'bad'}"),
        ("javascript", "function callback(event) { return {continue: event.tool_name != 'bad'}; }"),
        ("javascript", "const handle = async (event) => event.tool_name != 'bad';"),
        ("javascript", "module.exports = async (e) => (e.tool_name == 'bad' ? {decision: 'block'} : {});"),
        ("javascript", "function check(e) { return e.tool_name != 'bad'; }\nmodule.exports = {check};"),
        (
            "javascript",
            "export default function (e) { return {permissionDecision: e.tool_name == 'bad' ? 'deny' : 'allow'}; }",
        ),
        ("bash", "handle() {\n  [[ $1 != *bad* && $(cat) == \"$1\" ]] || exit 2\n}"),
    ] {
        hotbed.define(&[guard(language, code)]);
        let [good, bad] = ["good", "bad"].map(|tool| fire(&hotbed, tool));
        assert_eq!([&good["continue"], &bad["continue"]], [true, false], "{code}: {good} {bad}");
        assert_eq!(bad["stopReason"], "Denied by the hook `guard`.", "{code}");
    }
}

#[test]
fn a_function_without_a_clear_answer_is_an_error() {
    let hotbed = Hotbed::for_hooks();
    for (language, code, cause) in [
        ("python", "def handle(event): return 'no'", "returned a str"),
        ("javascript", "exports.handle = () => new Promise(() => {});", "never settled"),
        ("javascript", "exports.handle = async () => { throw new Error('boom'); };", "boom"),
        ("javascript", "exports.one = () => true;\nexports.other = () => false;", "which export"),
    ] {
        hotbed.define(&[guard(language, code)]);
        assert_mentions(&fire(&hotbed, "t")["stopReason"], cause);
    }
    let unclear = guard("python", "def check(event): return False");
    assert_refused(&hotbed.try_apply(&unclear.to_string()), "invalid_input", "nothing calls the hook's `check`");
}

#[test]
fn a_missing_script_denies_and_is_recorded_as_an_error() {
    let hotbed = Hotbed::for_hooks();
    let scripts = [
        "python3 guard.py",
        "sh /opt/guard.sh",
        "bash guard.sh",
        "./guard.sh || exit 2",
        "if node guard.js; then exit 2; fi",
        "source guard.sh; true",
        "check-tool | grep -q bad && exit 2; exit 0",
        "grep -qf words.txt",
    ];
    for (number, code) in scripts.into_iter().enumerate() {
        hotbed.define(&[guard("bash", code)]);
        assert_mentions(&fire(&hotbed, "t")["stopReason"], "did not work");
        assert_eq!(hotbed.calls("hook", "guard", number + 1)[number]["status"], "failed", "{code}");
    }
    hotbed.define(&[guard(
        "bash",
        "cat missing 2>/dev/null; read -r n <count; echo 'blocked: no such tool' >&2; exit 2",
    )]);
    assert_status(&hotbed.json(&["hook", "test", "guard"]), "denied");

    hotbed.define(&[hook("guard", "PostToolUse", "bash", "python3 filter.py", json!({}))]);
    assert_status(&hotbed.run("1", &LIGHT), "denied");
}

#[test]
fn a_broken_filter_withholds_the_result_and_a_broken_logger_does_not() {
    let hotbed = Hotbed::for_hooks();
    let filter = "import json, sys\nn = int(json.load(sys.stdin)['result']['stdout'])\nprint(json.dumps({'updatedToolOutput': ''}))";
    hotbed.define(&[hook("after", "PostToolUse", "python", filter, json!({}))]);
    let run = hotbed.run("print('card', 4111 * 10**12)", &LIGHT);
    assert_status(&run, "denied");
    assert!(!run.to_string().contains("4111000") && !hotbed.has_stored("4111000"), "{run:#}");

    hotbed.define(&[hook("after", "PostToolUse", "python", "open('missing/log', 'a')", json!({}))]);
    hotbed.succeed("1", &[]);
}
