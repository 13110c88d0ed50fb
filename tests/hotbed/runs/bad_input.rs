use serde_json::json;

use crate::support::harness::*;

#[test]
fn bad_input_is_refused_with_a_remedy_and_leaves_nothing() {
    let hotbed = Hotbed::new();
    hotbed.write("picture.py", b"\x89PNG\r\n\x1a\n\0\0");
    hotbed.write("latin.py", b"x = 1\nprint('caf\xe9')");
    hotbed.write("long.py", "#".repeat(5 << 20));
    hotbed.write("a/data.csv", "1");
    hotbed.write("b/data.csv", "2");
    std::fs::File::create(hotbed.path("huge.bin")).unwrap().set_len(1 << 40).unwrap();
    let cases: [(&[&str], _, _); 19] = [
        (&["-c1", "--chat", "a/b"], "invalid_input", "contains '/'"),
        (&["-c1", "--message", ".."], "invalid_input", "starts with a dot"),
        (&["-c1", "--workspace", "../x"], "invalid_input", "--workspace"),
        (&["-c1", "--memory", "11GB"], "limit_exceeded", "ceiling of 10 GB"),
        (&["-c1", "--storage", "1TB"], "limit_exceeded", "ceiling of 10 GB"),
        (&["-c1", "--timeout", "16m"], "limit_exceeded", "ceiling of 15m"),
        (&["-c1", "--memory", "512"], "invalid_input", "512 B is too small"),
        (&["-c1", "--timeout", "soon"], "invalid_input", "not a duration"),
        (&["-c1", "--input", "missing.csv"], "invalid_input", "missing.csv"),
        (&["-c1", "--input", "/dev/null"], "invalid_input", "not a regular file"),
        (&["-c1", "--input", "a/data.csv", "--input", "b/data.csv"], "invalid_input", "both named \"data.csv\""),
        (&["-c1", "--input", "huge.bin"], "limit_exceeded", "1 TB"),
        (&["-c1", "--env", "nowhere"], "not_found", "nowhere"),
        (&["-c1", "latin.py"], "invalid_input", "cannot be used with"),
        (&["missing.py"], "invalid_input", "missing.py"),
        (&["a"], "invalid_input", "directory"),
        (&["picture.py"], "invalid_input", "not UTF-8 text"),
        (&["latin.py"], "invalid_input", "line 2"),
        (&["long.py"], "limit_exceeded", "4 MB"),
    ];
    for (arguments, code, cause) in cases {
        let output = hotbed.output(&[&["run", "--json", "--output", "out"], arguments].concat());
        assert_refused(&parse(&output), code, cause);
        assert_eq!(output.status.code(), Some(125), "{arguments:?}");
    }
    assert_refused(&hotbed.run("1", &["--output", "latin.py/out"]), "invalid_input", "not a directory");
    assert_eq!(hotbed.json(&["runs", "list"]), json!([]));
    assert!(hotbed.sandboxes().is_empty() && !hotbed.path("out").exists());

    let output = hotbed.output(&["run", "missing.py"]);
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.stdout.is_empty() && stderr.starts_with("error: cannot read") && stderr.contains("\nhint: "));
}

#[test]
fn a_script_runs_the_same_however_it_was_saved() {
    let hotbed = Hotbed::new();
    let clean = "#!/usr/bin/env python\ntext = '''é\nb'''\nif text: \\\n  print(repr(text))\nraise ValueError\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let results = [clean.into(), windows.into_bytes(), utf16, clean.replace('\n', "\r").into_bytes()].map(|saved| {
        hotbed.write("script.py", saved);
        let mut command = hotbed.command(&["run", "-", "--json", "--chat", "c", "--message", "m", LIGHT[0], LIGHT[1]]);
        let run = parse(&command.stdin(std::fs::File::open(hotbed.path("script.py")).unwrap()).output().unwrap());
        [run["stdout"].clone(), run["stderr"].clone()]
    });
    assert_eq!(results[0][0], "'é\\nb'\n");
    assert!(results.iter().all(|result| *result == results[0]), "{results:#?}");
}

#[test]
fn only_the_operators_file_moves_the_ceiling() {
    let hotbed = Hotbed::with_config("\u{feff}ceiling:\r\n  timeout: 1 hour\r\n  storage: 1gb\r\n");
    assert_eq!(hotbed.succeed("pass", &["--timeout", "30m"])["limits"]["timeout_seconds"], 1800);
    let limits = &hotbed.succeed("pass", &[])["limits"];
    assert_eq!([&limits["timeout_seconds"], &limits["storage_bytes"]], [900, 1 << 30]);

    hotbed.write("home/config.yaml", "slots: 2\ncieling: {}\n");
    assert_refused(&hotbed.run("pass", &[]), "invalid_input", "line 2");
}
