//! Runs with `language: bash`.

use serde_json::json;

use super::sessions::KEEP;
use crate::support::harness::*;

const BASH: [&str; 2] = ["--language", "bash"];

#[test]
fn a_script_has_inputs_outputs_stdin_and_an_exit_code_however_it_was_saved() {
    let hotbed = Hotbed::new();
    hotbed.write("a.txt", "input\n");
    let script = "cat a.txt \"$INPUT_DIR/a.txt\" - >all.txt\necho \"$WORD\"; echo oops >&2\nexit 3\n";
    for saved in [script.to_owned(), format!("\u{feff}{}", script.replace('\n', "\r\n")), format!("```sh\n{script}```")]
    {
        hotbed.write("job.sh", saved);
        let options = ["--input", "a.txt", "--stdin", "a.txt", "--var", "WORD=$(a b)", "--output", "out"];
        let run = hotbed.json(&[&["run", "job.sh"], &LIGHT[..], &options].concat());
        let seen = ["status", "language", "exit_code", "stdout", "stderr"].map(|name| &run[name]);
        assert_eq!(json!(seen), json!(["failed", "bash", 3, "$(a b)\n", "oops\n"]));
        assert_eq!((output_paths(&run), hotbed.read("out/all.txt")), (vec!["all.txt"], "input\n".repeat(3)));
    }
}

#[test]
fn a_scripts_helpers_finish_their_output_and_a_server_does_not_hold_it() {
    let hotbed = Hotbed::new();
    for options in [BASH.to_vec(), [&KEEP[..], &BASH].concat()] {
        assert_eq!(hotbed.succeed("exec > >(tee log); echo hi", &options)["stdout"], "hi\n");
        assert_eq!(hotbed.succeed("sleep 900 & echo started", &options)["stdout"], "started\n");
    }
}

#[test]
fn a_script_has_the_caps_of_any_run() {
    let hotbed = Hotbed::new();
    let run = |code, options: &[&str]| hotbed.run(code, &[&BASH, &LIGHT, options].concat());
    assert_status(&run("sleep 900 & sleep 900", &["--timeout", "1s"]), "timed_out");
    assert_status(&run("head -c 1G /dev/zero | tail", &[]), "memory_exceeded");
    assert_status(&run("head -c 64M /dev/zero >big", &["--storage", "32MB"]), "storage_exceeded");
    assert_eq!(run("id -u", &[])["stdout"], "61000\n");
}

#[test]
fn in_a_session_a_script_shares_the_files_and_leaves_the_variables_alone() {
    let hotbed = Hotbed::new();
    let in_bash = [&KEEP[..], &BASH].concat();
    hotbed.succeed("x = 41; open('from_python', 'w').write('one')", &KEEP);
    let script = hotbed.succeed("cat from_python; printf two >from_bash", &in_bash);
    assert_eq!((text(&script["stdout"]), output_paths(&script)), ("one", vec!["from_bash"]));
    assert_status(&hotbed.run("sleep 900", &[&in_bash[..], &["--timeout", "1s"]].concat()), "timed_out");
    let last = hotbed.succeed("x + 1, open('from_bash').read()", &KEEP);
    assert_eq!((&last["value"], &last["state_restored"]), (&json!([42, "two"]), &json!(null)));
}

#[test]
fn a_script_raises_the_events_for_runs_and_those_for_shells() {
    let hotbed = Hotbed::for_hooks();
    let events = ["PreToolUse", "BeforeShellExecution", "AfterShellExecution", "PostToolUse"];
    let tell =
        r#"jq '{additionalContext: ([.event, .tool_name, (.parameters | .code, .command, .language)] | join(","))}'"#;
    hotbed.define(&events.map(|event| hook(&event.to_lowercase(), event, "bash", tell, json!({}))));
    let told =
        |run: serde_json::Value| text(&run["additional_context"]).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(
        told(hotbed.succeed("ls", &BASH)),
        "pre_tool_use,run_code,ls,,bash before_shell_execution,Bash,,ls, \
         after_shell_execution,Bash,,ls, post_tool_use,run_code,ls,,bash"
    );
    assert_eq!(told(hotbed.succeed("1", &[])), "pre_tool_use,run_code,1,, post_tool_use,run_code,1,,");
}
