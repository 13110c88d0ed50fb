use std::io::Read;

use serde_json::json;

use crate::support::harness::*;

#[test]
fn output_arrives_while_the_code_runs() {
    let hotbed = Hotbed::new();
    let mut cli = hotbed.start("import time; print('first'); time.sleep(900)", &[]);
    let run = hotbed.newest_run();
    assert_status(&run, "running");
    assert_refused(&hotbed.json(&["runs", "delete", text(&run["id"])]), "conflict", "has not ended");
    assert_refused(&hotbed.json(&["runs", "fetch", text(&run["id"]), "--output", "out"]), "conflict", "has not ended");
    let run = hotbed.json(&["runs", "cancel", text(&run["id"])]);
    assert_status(&run, "cancelled");
    assert_eq!(run["stdout"], "first\n");
    assert_eq!(cli.wait().unwrap().code(), Some(130));
}

#[test]
fn long_output_streams_whole_and_is_recorded_by_its_ends() {
    let hotbed = Hotbed::new();
    let code = "for number in range(500_000): print('line', number)\nprint('total 500000')";
    let streamed = hotbed.output(&["run", "-c", code, LIGHT[0], LIGHT[1]]).stdout;
    let expected: String = (0..500_000).map(|number| format!("line {number}\n")).collect();
    assert!(streamed == (expected + "total 500000\n").as_bytes());

    let run = hotbed.newest_run();
    assert_status(&run, "succeeded");
    let stdout = text(&run["stdout"]);
    assert!(run["truncated"] == true && stdout.len() < 1_100_000 && stdout.contains("bytes left out"));
    assert!(stdout.starts_with("line 0\nline 1\n") && stdout.ends_with("line 499999\ntotal 500000\n"));
}

#[test]
fn a_stalled_reader_holds_up_neither_the_verdict_nor_the_next_run() {
    let hotbed = Hotbed::new();
    let mut cli = hotbed.start("while True: print('x' * 1000)", &["--timeout", "2s"]);
    eventually("the run times out", || hotbed.newest_run()["status"] == "timed_out");
    hotbed.succeed("print('x' * 10_000_000)", &[]);
    let mut waiting = Vec::new();
    cli.stdout.take().unwrap().read_to_end(&mut waiting).unwrap();
    assert!(waiting.len() < 16 << 20, "{} bytes were held for the reader", waiting.len());
    assert_eq!(cli.wait().unwrap().code(), Some(124));
}

#[test]
fn bytes_are_decoded_only_once_they_are_whole() {
    let hotbed = Hotbed::new();
    let code = "import os, time\nfor piece in (b'\\xe6\\x9d', b'\\xb1', b'\\xff'): os.write(1, piece); time.sleep(0.1)";
    assert_eq!(hotbed.output(&["run", "-c", code, LIGHT[0], LIGHT[1]]).stdout, "東\u{fffd}".as_bytes());
    assert_eq!(hotbed.newest_run()["stdout"], "東\u{fffd}");
}

#[test]
fn the_last_output_is_never_lost() {
    let hotbed = Hotbed::new();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                for _ in 0..15 {
                    let run =
                        hotbed.succeed("import os, sys; print('x' * 59_999); sys.stdout.flush(); os._exit(0)", &[]);
                    assert_eq!(text(&run["stdout"]).len(), 60_000);
                }
            });
        }
    });
}

#[test]
fn the_last_expression_is_the_value() {
    let hotbed = Hotbed::new();
    let value =
        |code: &str| hotbed.run(&format!("import datetime, numpy as np, pandas as pd\n{code}"), &[])["value"].take();
    for (code, expected) in [
        ("x = 20\nx + 22", json!(42)),
        ("x = 1", json!(null)),
        (
            "{'b': [1.5, None, True], 'a': ('é',), 3: 0.1 + 0.2}",
            json!({"b": [1.5, null, true], "a": ["é"], "3": 0.1 + 0.2}),
        ),
        ("np.arange(4).reshape(2, 2)", json!([[0, 1], [2, 3]])),
        ("pd.Series([1, 2]).sum()", json!(3)),
        ("[datetime.date(2025, 1, 2), float('nan'), pd.NaT]", json!(["2025-01-02", null, null])),
        ("[pd.Period('2025-01'), datetime.timedelta(hours=1)]", json!(["2025-01", "1:00:00"])),
        ("float('inf')", json!("inf")),
        ("2 ** 100", json!("1267650600228229401496703205376")),
        ("{1: 'a', '1': 'b'}", json!("{1: 'a', '1': 'b'}")),
        ("pd.DataFrame({'a': [1]})", json!("   a\n0  1")),
        ("'\\ud800'", json!("?")),
    ] {
        assert_eq!(value(code), expected, "{code}");
    }
    for code in ["list(range(10 ** 7))", "'x' * 10 ** 8", "a = []; a.append(a); a"] {
        assert!(text(&value(code)).len() <= 10_000, "{code}");
    }
    assert_eq!(["{1}", "'{1}'"].map(|code| hotbed.run(code, &[])["value_is_repr"].take()), [true, false]);
    assert_mentions(&value("class Odd:\n def __repr__(self): raise ValueError\nOdd()"), "Odd");
}

#[test]
fn a_traceback_shows_the_users_lines_only() {
    let run = Hotbed::new()
        .run("from __future__ import annotations\n\n1 / 0", &["--chat", "c", "--message", "m", LIGHT[0], LIGHT[1]]);
    let expected = "Traceback (most recent call last):\n  File \"/tmp/default/c/m/main.py\", line 3, in <module>\n    \
                    1 / 0\n    ~~^~~\nZeroDivisionError: division by zero\n";
    assert_eq!((text(&run["stderr"]), &run["exit_code"]), (expected, &json!(1)));
}

#[test]
fn a_run_that_forges_its_report_fools_only_itself() {
    let hotbed = Hotbed::new();
    for forgery in ["b'value {{{\\ncauses 7\\nexit x y\\n'", "b'x' * 100_000", "b'exit 0 -99999999999999999999999\\n'"]
    {
        hotbed.succeed(&format!("import os; os.write(1000, {forgery}); os._exit(0)"), &[]);
    }
    assert_eq!(hotbed.sandboxes().len(), 1);
}
