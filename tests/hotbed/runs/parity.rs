//! A warm run must mean the same as `python main.py`.

use std::process::{Command, Stdio};

use serde_json::{Map, Value, json};

use crate::support::harness::*;

#[test]
fn a_warm_run_gives_what_plain_python_gives() {
    let hotbed = Hotbed::new();
    let programs = include_str!("../../programs/parity.txt").split("\n=== ").skip(1);
    let programs: Map<_, _> = programs
        .map(|part| part.split_once('\n').unwrap())
        .map(|(name, code)| (name.to_owned(), json!(code)))
        .collect();
    hotbed.write("programs.json", json!(programs).to_string());
    // The engine has the image under its own name, whatever a cluster calls it.
    let mut local = Hotbed::without_images();
    local.configure(json!({"kubernetes": null}));
    let image = local.json(&["env", "build", "default"]);
    let mut plain = Command::new("docker");
    plain.args([
        "run",
        "--rm",
        "--interactive",
        "--network=none",
        "--user=61000",
        text(&image["image"]),
        "python3",
        "-c",
    ]);
    plain
        .arg(include_str!("../../programs/plain_python.py"))
        .stdin(std::fs::File::open(hotbed.path("programs.json")).unwrap());
    let expected = parse(&plain.stderr(Stdio::inherit()).output().unwrap());

    let mut differences = Vec::new();
    for (name, code) in &programs {
        let run = hotbed.run(text(code), &["--chat", "parity", "--message", name, "--timeout", "60s"]);
        let files = run["outputs"].as_array().unwrap().iter();
        let files: Map<_, _> = files.map(|file| (text(&file["path"]).to_owned(), file["sha256"].clone())).collect();
        let warm: Value =
            json!({"stdout": run["stdout"], "stderr": run["stderr"], "exit_code": run["exit_code"], "files": files});
        if warm != expected[name] {
            differences.push(format!("{name}\n  plain: {}\n  warm:  {warm}", expected[name]));
        }
    }
    assert!(programs.len() > 50 && differences.is_empty(), "{}", differences.join("\n"));
    assert!(hotbed.sandboxes().len() <= 2, "one and its spare should have served all");
}

#[test]
fn preloading_changes_no_result() {
    let hotbed = Hotbed::new();
    let is_preloaded = "import sys; had = 'plotly.express' in sys.modules\nimport plotly.express\nhad";
    let last_line = |code: &str, options: &[&str]| {
        let run = hotbed.run(code, options);
        text(&run["stderr"]).lines().last().unwrap_or(text(&run["status"])).to_owned()
    };
    let cold = last_line("import plotly; plotly.express", &[]);
    eventually("a sandbox has it", || hotbed.run(is_preloaded, &[])["value"] == true);
    assert!(cold.starts_with("AttributeError") && last_line("import plotly; plotly.express", &[]) == cold);

    // A small sandbox leaves the environment's preloads out.
    for (code, expected) in [
        ("import matplotlib; matplotlib.pyplot.plot", "succeeded"),
        ("import PIL as p; assert hasattr(p, 'Image')", "succeeded"),
        ("import urllib; urllib.parse.quote", "succeeded"),
        ("import xml; xml.sax", "AttributeError: module 'xml' has no attribute 'sax'"),
    ] {
        assert_eq!([last_line(code, &[]), last_line(code, &LIGHT)], [expected; 2], "{code}");
    }
}
