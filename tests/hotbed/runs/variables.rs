//! A run's variables, time zone and stdin.

use serde_json::json;

use crate::support::harness::*;

#[test]
fn preloaded_modules_see_an_environments_variables_and_time_zone() {
    let hotbed = Hotbed::new();
    hotbed.apply("{kind: Environment, name: default, timezone: Asia/Kolkata, variables: {MPLBACKEND: svg, N: 1.10}}");
    let code = "import datetime, matplotlib, os\n\
                [str(datetime.datetime.fromtimestamp(0)), matplotlib.get_backend(), os.environ['N']]";
    assert_eq!(hotbed.run(code, &[])["value"], json!(["1970-01-01 05:30:00", "svg", "1.10"]));

    hotbed.apply("{kind: Environment, name: default, variables: {N: 2}}");
    assert_eq!(hotbed.run(code, &[])["value"], json!(["1970-01-01 00:00:00", "Agg", "2"]));
}

#[test]
fn a_runs_variables_override_the_environments_for_that_run_only() {
    let hotbed = Hotbed::new();
    hotbed.apply("{kind: Environment, name: default, variables: {A: shared}}");
    let code = "import os, time\n[os.environ['A'], time.localtime(0).tm_hour]";
    let own = ["--var", "A=x=$(y) 'é'", "--var", "TZ=Asia/Tokyo"];
    assert_eq!(hotbed.succeed(code, &own)["value"], json!(["x=$(y) 'é'", 9]));
    assert_eq!(hotbed.succeed(code, &[])["value"], json!(["shared", 0]));
}

#[test]
fn each_run_of_a_session_reads_its_own_stdin() {
    let hotbed = Hotbed::new();
    let session = ["--keep-state", "--chat", "c"];
    for lines in ["a\nunread\n", "é\nunread\n"] {
        hotbed.write("lines.txt", lines);
        let run = hotbed.succeed("input()", &[&session[..], &["--stdin", "lines.txt"]].concat());
        assert_eq!(run["value"].as_str(), lines.lines().next());
    }
    assert_eq!(hotbed.succeed("import sys; sys.stdin.read()", &session)["value"], "");
}

#[test]
fn the_clis_own_stdin_holds_either_the_code_or_its_input() {
    let hotbed = Hotbed::new();
    let code = "import subprocess; subprocess.check_output('cat', text=True)";
    assert_eq!(hotbed.piping(&["run", "-c", code, "--stdin", "-", LIGHT[0], LIGHT[1]], "piped")["value"], "piped");
    assert_refused(&hotbed.json(&["run", "--stdin", "-"]), "invalid_input", "both the code and its input");
}
