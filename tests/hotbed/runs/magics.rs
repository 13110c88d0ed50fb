//! IPython's shell lines and magics, and whole notebooks.

use serde_json::json;

use crate::support::harness::*;

#[test]
fn shell_lines_and_magics_work_as_in_jupyter() {
    let hotbed = Hotbed::new();
    for (code, stdout, value) in [
        ("print(1)\n!echo two; exit 1\nprint(3)", "1\ntwo\n3\n", json!(null)),
        ("def f(name):\n    !echo {name} $name\nf('a')", "a a\n", json!(null)),
        ("lines = !printf 'a\\nb'\nlines, lines.s", "", json!([["a", "b"], "a b"])),
        (
            "!pip install -q pandas fpdf xgboost\n%matplotlib inline\nimport sys; 'IPython' in sys.modules",
            "",
            json!(false),
        ),
        ("pip install -U numpy", "Requirement already satisfied: numpy (1.26.0)\n", json!(null)),
        (
            "!mkdir a\n%cd -q a\n%env A=b\nimport os; os.getcwd()[-2:], os.environ['A']",
            "env: A=b\n",
            json!(["/a", "b"]),
        ),
        ("%%bash\nfor n in 1 2; do echo $n; done", "1\n2\n", json!(null)),
        ("%%writefile m.py\nX = 5\n%%\nimport m; m.X", "Writing m.py\n", json!(5)),
        ("%%capture\n!echo hidden\nx = 1\n%%\nx", "", json!(1)),
        ("get_ipython().system('echo exported')", "exported\n", json!(null)),
        ("%load_ext autoreload\n%autoreload 2\nexit(0)", "", json!(null)),
    ] {
        let run = hotbed.succeed(code, &[]);
        assert_eq!([&run["stdout"], &run["stderr"], &run["value"]], [&json!(stdout), &json!(""), &value], "{code}");
    }
    for (code, printed) in [
        ("%%time\nx = 6\nx", "Wall time"),
        ("%time x = 6\nx", "Wall time"),
        ("%timeit -n1 -r1 1\n6", "per loop"),
        ("len?\n6", "number of items"),
    ] {
        let run = hotbed.succeed(code, &[]);
        assert_mentions(&run["stdout"], printed);
        assert_eq!(run["value"], 6);
    }
}

#[test]
fn a_failure_under_a_magic_fails_the_run_at_its_own_line() {
    let hotbed = Hotbed::new();
    for code in ["%%time\n!true\n1 / 0", "x = 1\n\n%time 1 / 0", "\n\n%%capture\n1 / 0"] {
        let run = hotbed.run(code, &LIGHT);
        assert_eq!([&run["status"], &run["exception"]["type"]], ["failed", "ZeroDivisionError"], "{run:#}");
        assert_mentions(&run["stderr"], "main.py\", line 3");
    }
    assert_mentions(&hotbed.run("%nonsense", &LIGHT)["exception"]["message"], "%nonsense");
    assert_eq!(hotbed.run("!ls\ndef (", &LIGHT)["exception"]["type"], "SyntaxError");
}

#[test]
fn a_notebook_runs_cell_by_cell() {
    let hotbed = Hotbed::new();
    let cell = |source: &[&str]| json!({"cell_type": "code", "source": source, "outputs": []});
    let cells = [
        json!({"cell_type": "markdown", "source": "# Not code"}),
        cell(&["%matplotlib inline\n", "import matplotlib.pyplot as plt\n", "plt.plot([1, 2]);"]),
        cell(&["%%time\n", "plt.plot([2, 1])\n", "'shown'"]),
        cell(&["6 * 7"]),
    ];
    hotbed.write("analysis.ipynb", json!({"nbformat": 4, "cells": cells}).to_string());
    let run = hotbed.json(&["run", "analysis.ipynb"]);
    assert_eq!((&run["value"], output_paths(&run)), (&json!(42), vec!["figure-1.png", "figure-2.png"]));
    assert!(text(&run["stdout"]).starts_with("'shown'\nCPU times"), "{run:#}");
    hotbed.write("broken.ipynb", "{\"cells\": [");
    assert_refused(&hotbed.json(&["run", "broken.ipynb"]), "invalid_input", "not a notebook");
}

#[test]
fn a_spawned_pool_needs_no_main_guard_for_a_librarys_function() {
    let code = "import math, multiprocessing\nwith multiprocessing.get_context('spawn').Pool(1) as pool: \
                roots = pool.map(math.isqrt, [4, 9])\nroots";
    assert_eq!(Hotbed::new().succeed(code, &["--timeout", "30s"])["value"], json!([2, 3]));
}
