//! What models write that `python main.py` would not take.

use serde_json::json;

use crate::support::harness::*;

#[test]
fn a_fence_an_await_and_a_last_expression_just_work() {
    let hotbed = Hotbed::new();
    for (code, value) in [
        ("```python\nfrom __future__ import annotations\n1 + 1\n```\n", json!(2)),
        ("text = \"\"\"\n```python\nx\n```\"\"\"\ntext", json!("\n```python\nx\n```")),
        ("import asyncio\nawait asyncio.sleep(0, 'slept')", json!("slept")),
        (
            "import asyncio\ntask = asyncio.create_task(asyncio.sleep(0.01, 3))\nawait asyncio.sleep(0)\nawait task",
            json!(3),
        ),
        ("import asyncio\ntask = asyncio.create_task(asyncio.sleep(0.01, 4))\nawait task", json!(4)),
        (
            "import asyncio\nasync def numbers():\n  yield 1\nasync with asyncio.Lock():\n  found = [n async for n in numbers()]\nfound",
            json!([1]),
        ),
        ("import asyncio\nasync def main(): return 5\nasyncio.run(main())", json!(5)),
        ("import asyncio\nleft = asyncio.create_task(asyncio.sleep(900))\nawait asyncio.sleep(0)\n6", json!(6)),
    ] {
        let run = hotbed.succeed(code, &[]);
        assert_eq!((&run["value"], &run["stderr"]), (&value, &json!("")), "{code}");
    }
    let failed = hotbed.run("import asyncio\nawait asyncio.sleep(0)\nx = 1 / 0", &LIGHT);
    let stderr = text(&failed["stderr"]);
    assert!(
        stderr.matches("File ").count() == 1 && stderr.contains("line 3") && stderr.contains("x = 1 / 0"),
        "{stderr}"
    );
    let broken = hotbed.run("await f()\nreturn", &LIGHT);
    assert!(text(&broken["stderr"]).matches("SyntaxError").count() == 1, "{broken:#}");
    assert_eq!(hotbed.run("import asyncio, sys\nawait asyncio.sleep(0)\nsys.exit(3)", &LIGHT)["exit_code"], 3);

    hotbed.apply("{kind: Snippet, name: s, mode: function, code: \"async def f():\\n  yield 7\\nasync for n in f():\\n  return n\\n0\"}");
    assert_eq!(hotbed.json(&["run", "--snippet", "s", LIGHT[0], LIGHT[1]])["value"], 7);
    let charts =
        hotbed.run("```py\nimport matplotlib.pyplot as plt\nfor n in 1, 2:\n  plt.plot([n]); plt.show()\n```", &[]);
    assert_eq!(output_paths(&charts), ["figure-1.png", "figure-2.png"]);
}

#[test]
fn code_that_is_indented_as_a_whole_runs() {
    assert_eq!(Hotbed::new().succeed("\n    if True:\n        x = 2\n    x", &[])["value"], 2);
}

#[test]
fn a_script_runs_in_the_encoding_that_it_declares() {
    let hotbed = Hotbed::new();
    hotbed.write("old.py", b"# coding: cp1252\n'caf\xe9 \x80'");
    assert_eq!(hotbed.json(&["run", "old.py", LIGHT[0], LIGHT[1]])["value"], "café €");
}

#[test]
fn a_wide_table_is_shown_whole_except_by_a_snippet() {
    let hotbed = Hotbed::new();
    let code = "import pandas as pd\ndf = pd.DataFrame({f'column_{n}': [n] for n in range(16)})\nprint(df)\ndf.head()";
    hotbed.define(&[json!({"kind": "Snippet", "name": "s", "mode": "script", "code": code})]);
    // Preloaded, and imported by the run itself.
    for options in [&[][..], &LIGHT] {
        let run = hotbed.run(code, options);
        for shown in [text(&run["stdout"]), text(&run["value"])] {
            assert_eq!((shown.matches("column_").count(), shown.lines().count()), (16, 2), "{shown}");
        }
        assert_mentions(&hotbed.json(&[&["run", "--snippet", "s"], options].concat())["stdout"], "...");
    }
}

#[test]
fn each_run_of_a_session_starts_with_working_streams() {
    let hotbed = Hotbed::new();
    let session = ["--keep-state", "--chat", "c"];
    hotbed.succeed("import gc, io, os, sys", &session);
    for code in [
        "sys.stdout.close(); sys.stderr.close()",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer)",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
        "sys.stdout = os.fdopen(1, 'w')",
        "sys.stdout = sys.stderr = io.StringIO()",
        "os.close(1); os.dup2(0, 2)",
        "exit()",
    ] {
        hotbed.succeed(code, &session);
        let run = hotbed.succeed("gc.collect(); print('é'); print('b', file=sys.stderr); sys.stdin.read()", &session);
        assert_eq!([&run["stdout"], &run["stderr"], &run["value"]], ["é\n", "b\n", ""], "{code}");
    }
}
