//! A cell finds its inputs where a notebook or a hosted interpreter has them.

use serde_json::json;

use crate::support::harness::*;

const SESSION: [&str; 3] = ["--keep-state", "--chat", "c"];

#[test]
fn an_input_is_there_by_its_bare_name_and_is_an_output_only_once_changed() {
    let hotbed = Hotbed::new();
    hotbed.write("sales.csv", "a\n");
    hotbed.write("docs/helpers.py", "X = 1");
    hotbed.write("helpers.py", "X = 2");
    let inputs = ["--input", "sales.csv", "--input", "docs", "--input", "helpers.py"];
    for (code, value, outputs) in [
        (
            "import glob; glob.glob('*.csv') + glob.glob('/mnt/data/*/*')",
            json!(["sales.csv", "/mnt/data/docs/helpers.py"]),
            &[][..],
        ),
        ("import helpers, docs.helpers; helpers.X + docs.helpers.X", json!(3), &[]),
        ("open('mine.py', 'w').write('X = 4'); import mine; mine.X", json!(4), &["mine.py"]),
        ("open('/mnt/data/docs/new.txt', 'w').write('b')", json!(1), &["docs/new.txt"]),
        ("open('sales.csv', 'w').write('b\\n')", json!(2), &["sales.csv"]),
        ("import os; os.rename('sales.csv', 'renamed.csv')", json!(null), &["renamed.csv"]),
        (
            "import os; open('sales.csv', 'a').write('b'); open(os.environ['INPUT_DIR'] + '/sales.csv').read()",
            json!("a\n"),
            &["sales.csv"],
        ),
        (
            "import os, shutil; _ = shutil.copy2(os.environ['INPUT_DIR'] + '/sales.csv', '.')",
            json!(null),
            &["sales.csv"],
        ),
    ] {
        let run = hotbed.succeed(code, &inputs);
        assert_eq!((&run["value"], &output_paths(&run)[..], &run["hint"]), (&value, outputs, &json!(null)), "{code}");
    }
    // A file never hides a library, because that would depend on whether the library is preloaded.
    hotbed.write("tabulate.py", "raise SystemExit(1)");
    hotbed.succeed("import tabulate", &["--input", "tabulate.py"]);
}

#[test]
fn a_large_input_takes_no_more_storage_and_can_be_replaced() {
    let hotbed = Hotbed::new();
    hotbed.write("large.bin", vec![7; 40 << 20]);
    let options = ["--input", "large.bin", "--storage", "64MB"];
    let read = hotbed.succeed("len(open('large.bin', 'rb').read())", &options);
    assert_eq!((&read["value"], output_paths(&read).len()), (&json!(40 << 20), 0));
    let replace = "import os, pathlib; pathlib.Path('large.bin').write_text('a'); os.path.getsize(os.environ['INPUT_DIR'] + '/large.bin')";
    let replaced = hotbed.succeed(replace, &options);
    assert_eq!((&replaced["value"], &replaced["outputs"][0]["size"]), (&json!(40 << 20), &json!(1)));
    let appended = hotbed.succeed("_ = open('large.bin', 'ab').write(b'a')", &options[..2]);
    assert_eq!(appended["outputs"][0]["size"], (40 << 20) + 1);
}

#[test]
fn a_session_keeps_its_working_copy_until_the_input_changes() {
    let hotbed = Hotbed::new();
    let step = |code: &str| hotbed.succeed(code, &[&SESSION[..], &["--input", "log.txt"]].concat());
    hotbed.write("log.txt", "a");
    assert_eq!(output_paths(&step("with open('log.txt', 'a') as file: file.write('b')")), ["log.txt"]);
    let again = step("open('/mnt/data/log.txt').read()");
    assert_eq!((&again["value"], output_paths(&again).len()), (&json!("ab"), 0));
    hotbed.write("log.txt", "c");
    let changed = step("open('log.txt').read()");
    assert_eq!((&changed["value"], output_paths(&changed).len()), (&json!("c"), 0));

    // Root places the copies, and must not follow a link that the code has made.
    step("import os; os.symlink(os.environ['INPUT_DIR'], 'docs')");
    hotbed.write("docs/planted.txt", "");
    let listing = "sorted(os.listdir(os.environ['INPUT_DIR'])), os.listdir('docs')";
    let run = hotbed.succeed(listing, &[&SESSION[..], &["--input", "docs"]].concat());
    assert_eq!(run["value"], json!([["docs", "log.txt"], ["planted.txt"]]));
}

#[test]
fn a_name_from_a_mac_opens_as_people_type_it() {
    let hotbed = Hotbed::new();
    let name = "cafe\u{301} 9.41\u{202f}AM.txt";
    hotbed.write(name, "x");
    for code in [
        "import os; os.path.exists('café 9.41 AM.txt') and len(os.listdir()) == 1".to_owned(),
        "import os; open(os.environ['INPUT_DIR'] + '/café 9.41 AM.txt').read() == 'x'".to_owned(),
        "import os; open(os.listdir(os.environ['INPUT_DIR'])[0]).read() == 'x'".to_owned(),
        format!("import os; os.path.exists('{name}')"),
    ] {
        let run = hotbed.succeed(&code, &["--input", name]);
        assert_eq!((&run["value"], output_paths(&run).len()), (&json!(true), 0), "{code}");
    }
}

#[test]
fn a_database_in_wal_mode_can_be_read_wherever_it_is() {
    let hotbed = Hotbed::new();
    let make = "
import os, shutil, sqlite3
database = sqlite3.connect('shop.db')
database.executescript('pragma journal_mode = wal; create table t (n); insert into t values (1)')
for end in '', '-wal':
    shutil.copy('shop.db' + end, 'open.db' + end)
database.close()";
    hotbed.succeed(make, &["--output", "."]);
    let read = "
import os, sqlite3
folder = os.environ['INPUT_DIR']
databases = [sqlite3.connect(path) for path in ('shop.db', folder + '/shop.db', folder + '/open.db')]
databases.append(sqlite3.connect(f'file:{folder}/shop.db?mode=ro', uri=True))
[database.execute('select n from t').fetchone()[0] for database in databases]";
    let run = hotbed.succeed(read, &["--input", "shop.db", "--input", "open.db", "--input", "open.db-wal"]);
    assert_eq!((&run["value"], output_paths(&run)), (&json!([1, 1, 1, 1]), vec![]));
    let in_session = hotbed.succeed(
        read,
        &[&SESSION[..], &["--input", "shop.db", "--input", "open.db", "--input", "open.db-wal"]].concat(),
    );
    assert_eq!(output_paths(&in_session), [""; 0]);
}

#[test]
fn a_snippet_has_an_empty_working_folder_and_may_spell_out_the_ids() {
    let hotbed = Hotbed::new();
    hotbed.write("a.txt", "x");
    let code = "import builtins, os
listing = os.listdir()
open(f'/tmp/{workspaceid}/{chatid}/{messageid}/output/b.txt', 'w').close()
listing, open('/tmp/{workspaceid}/{chatid}/{messageid}/input/a.txt').read(), hasattr(builtins, 'display')";
    hotbed.define(&[json!({"kind": "Snippet", "name": "s", "mode": "script", "code": code})]);
    let run = hotbed.json(&["run", "--snippet", "s", "--input", "a.txt", LIGHT[0], LIGHT[1]]);
    assert_eq!((&run["value"], output_paths(&run)), (&json!([[], "x", false]), vec!["b.txt"]));
}
