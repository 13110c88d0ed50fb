use serde_json::json;

use crate::support::harness::*;
use crate::support::http::*;

const KEY: &str = "sk-l1ve/\"é\\x+7Qz9Lm2Vw";
const TELLTALE: &str = "7Qz9Lm2Vw";
const DEFINITIONS: &str = "
kind: Environment
name: default
secrets: [KEY]
---
kind: Environment
name: plain
description: Lists no secret.
---
kind: Snippet
name: licensed
environment: plain
mode: function
secrets: [{name: LICENCE, file: true}]
code: |
  import hashlib, os
  content = open(os.environ['LICENCE'], 'rb').read()
  print(content.splitlines()[1].decode())
  return [len(content), 'KEY' in os.environ]
";

#[test]
fn a_secret_reaches_only_the_runs_that_list_it() {
    let hotbed = Hotbed::new();
    assert_mentions(&hotbed.try_apply(DEFINITIONS)["notes"][0], "`KEY` is not set yet");
    assert_refused(&hotbed.run("1", &[]), "not_found", "`KEY` is not set");
    assert_refused(&hotbed.json(&["secret", "set", "KEY=value"]), "invalid_input", "command line");
    assert_refused(&hotbed.set_secret("KEY", "\n", &[]), "invalid_input", "fewer than 4");
    assert_refused(&hotbed.set_secret("KEY", vec![b'x'; 65_537], &[]), "limit_exceeded", "64 KB");

    hotbed.set_secret("KEY", "first\r\n", &[]);
    hotbed.set_secret("LICENCE", b"\xff\0\nthe second line of it\n", &[]);
    let backwards = "import os; os.environ.get('KEY', '')[::-1]";
    assert_eq!(hotbed.succeed(backwards, &[])["value"], "tsrif");
    hotbed.set_secret("KEY", "second", &[]);
    assert_eq!(hotbed.succeed(backwards, &[])["value"], "dnoces");
    assert_eq!(hotbed.succeed(backwards, &["--workspace", "other"])["value"], "");

    let run = hotbed.json(&["run", "--snippet", "licensed", LIGHT[0], LIGHT[1]]);
    assert_eq!([&run["value"], &run["stdout"]], [&json!([25, false]), &json!("[secret LICENCE]\n")]);
    // In the same sandbox, straight after.
    let leftovers = "import os; [os.listdir('/dev/shm'), 'LICENCE' in os.environ, 'KEY' in os.environ]";
    assert_eq!(hotbed.succeed(leftovers, &["--env", "plain"])["value"], json!([[], false, false]));

    hotbed.json(&["secret", "delete", "LICENCE"]);
    assert_eq!(names(&hotbed.json(&["secret", "list"])), ["KEY"]);
    hotbed.write("home/secrets.key", "0".repeat(64));
    assert_refused(&hotbed.run("1", &[]), "store_failed", "cannot be decrypted");
}

#[test]
fn a_secret_is_masked_however_it_comes_out_and_is_stored_nowhere() {
    let hotbed = Hotbed::new();
    hotbed.apply(DEFINITIONS);
    let answers = format!("{} {}", hotbed.set_secret("KEY", KEY, &[]), hotbed.json(&["secret", "list"]));
    let preamble = "import base64, json, os, sys, time, urllib.parse\nkey = os.environ['KEY']\n";
    let run = |code: &str| hotbed.run(&format!("{preamble}{code}"), &LIGHT);

    let in_two_writes = format!("{preamble}print(key[:9], end=''); time.sleep(0.2); print(key[9:])");
    assert_eq!(hotbed.output(&["run", "-c", &in_two_writes, LIGHT[0], LIGHT[1]]).stdout, b"[secret KEY]\n");
    for spelling in [
        "json.dumps(key)[1:-1]",
        "json.dumps(key, ensure_ascii=False)[1:-1]",
        "repr(key)[1:-1]",
        "repr(key.encode())[2:-1]",
        "urllib.parse.quote(key)",
        "urllib.parse.quote_plus(key)",
        "base64.b64encode(key.encode()).decode()",
        "key.encode().hex()",
    ] {
        assert_eq!(run(&format!("print({spelling})"))["stdout"], "[secret KEY]\n", "{spelling}");
    }
    for user in ["a:", "ab:", "abc:"] {
        assert_mentions(
            &run(&format!("print(base64.b64encode(('{user}' + key + '!').encode()))"))["stdout"],
            "[secret KEY]",
        );
    }
    assert_eq!(run("{key: [key + '!']}")["value"], json!({"[secret KEY]": ["[secret KEY]!"]}));

    // Where text is cut, the cut falls inside the secret unless that is masked first.
    for code in [
        "raise ValueError(key)",
        "sys.exit(key)",
        "__import__(key.replace('.', ''))",
        "print('x' * (512 * 1024 - 10) + key + 'x' * 2_000_000)",
        "type('A', (), {'__repr__': lambda _: 'x' * 9985 + key})()",
        "{object(), 'x' * 4985 + key + 'x' * 9000}",
    ] {
        let record = run(code).to_string();
        assert!(record.contains("[secret") && !record.contains("sk-l1ve") && !record.contains(TELLTALE), "{code}");
    }
    hotbed.set_secret("KEY", format!("sk-l1ve-{}{TELLTALE}", "abcdefghijklmnopqrstuvwxyz0123456789"), &[]);
    for shortens in [
        "import pandas; print(pandas.DataFrame([key]))",
        "import pydantic; pydantic.TypeAdapter(int).validate_python(key)",
    ] {
        let record = run(shortens).to_string();
        assert!(
            record.contains("[secret KEY]...") && !record.contains("abcdefg") && !record.contains(TELLTALE),
            "{record}"
        );
    }
    hotbed.set_secret("KEY", TELLTALE, &[]);
    let named = run("open(key + '.txt', 'w').close(); os.symlink('a', key)");
    assert_eq!((output_paths(&named), text(&named["skipped"][0]["path"])), (vec!["[secret KEY].txt"], "[secret KEY]"));
    run(&format!("'{TELLTALE}'"));

    let inspected = inspect(&hotbed.sandboxes()[0]);
    assert!(!inspected.contains(TELLTALE) && !answers.contains(TELLTALE) && !hotbed.has_stored(TELLTALE));
    assert!(!hotbed.has_stored(&hex::encode(TELLTALE)) && hotbed.has_stored("[secret KEY]"));
}

#[test]
fn a_secret_is_masked_in_a_text_output_and_any_other_output_with_it_is_withheld() {
    let served = Served::new(Hotbed::new());
    served.set_secret("KEY", format!("sk-l1ve-{TELLTALE}"), &[]);
    served.set_secret("PIN", "1234", &[]);
    let code = "
import gzip, logging, os, pickle, shutil, openpyxl
key = os.environ['KEY']
logging.basicConfig(filename='job.log')
try: int(key)
except ValueError: logging.exception('no number')
open('a.bin', 'wb').write(os.urandom(3 << 20) + key.encode())
open('b.csv', 'w').write('1234,5\\n')
open('c.pickle', 'wb').write(pickle.dumps(key))
book = openpyxl.Workbook(); book.save('clean.xlsx'); book.active['A1'] = key; book.save('d.xlsx')
with gzip.open('e.gz', 'wt') as packed: packed.write(key)
shutil.make_archive('f', 'zip', base_dir='d.xlsx')";
    served.define(&[
        json!({"kind": "Snippet", "name": "job", "mode": "script", "secrets": ["KEY", "PIN"], "code": code}),
        json!({"kind": "Agent", "name": "clerk", "code": false, "snippets": ["job"]}),
    ]);
    let clerk = served.caller(&["--agent", "clerk"]);
    let run = clerk.succeed(json!({"snippet": "job"}));
    assert_eq!(output_paths(&run), ["b.csv", "clean.xlsx", "job.log"]);
    assert_eq!(field(run["skipped"].as_array().unwrap(), "path"), ["a.bin", "c.pickle", "d.xlsx", "e.gz", "f.zip"]);
    assert_mentions(&run["skipped"][0]["reason"], "holds a secret");

    // The CLI checks each file against its checksum.
    assert_status(&served.remotely(&clerk, &["runs", "fetch", text(&run["id"]), "--output", "out"]), "succeeded");
    assert!(served.read("out/job.log").contains("'[secret KEY]'") && served.read("out/b.csv") == "1234,5\n");
    assert!(!served.has_stored(TELLTALE));
}

#[test]
fn an_environment_is_verified_where_its_secrets_are_not_set() {
    let hotbed = Hotbed::new();
    let environment = |check: &str| json!({"kind": "Environment", "name": "a", "description": "d", "secrets": ["KEY"], "check": check});
    let verify = |check| {
        hotbed.define(&[environment(check)]);
        let output = hotbed.output(&["env", "verify", "a"]);
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    };
    let (has_passed, report) = verify("import os; os.environ['KEY']");
    assert!(has_passed && report.contains("not run, because it uses KEY"), "{report}");
    assert!(!verify("1 / 0").0);
    assert_refused(&hotbed.run("pass", &["--env", "a"]), "not_found", "KEY");
}
