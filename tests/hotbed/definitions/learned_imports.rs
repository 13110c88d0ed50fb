//! Imports that are made once for many runs, on the modules that `tests/programs/index.py` lists as habits.

use serde_json::{Value, json};

use super::builds::{Builder, environment, fresh_package};
use crate::support::harness::*;
use crate::support::servers::Index;

#[track_caller]
fn value_of(hotbed: &Hotbed, code: &str, options: &[&str]) -> Value {
    let mut run = hotbed.run(code, &[&["--env", "habits"], options].concat());
    assert_status(&run, "succeeded");
    run["value"].take()
}

/// Whether the last of the modules was imported before the run's process began.
fn is_learned(hotbed: &Hotbed, before: &str, module: &str, options: &[&str]) -> bool {
    value_of(hotbed, &format!("{before}\nimport {module}, os\n{module}.PID != os.getpid()"), options) == true
}

#[test]
fn an_import_is_made_ahead_only_where_a_run_cannot_tell() {
    let Builder(hotbed) = &mut Builder(Hotbed::new());
    let _index = Index::start_as_default(hotbed);
    let habits = format!("packages: [{}_habits]", fresh_package());
    hotbed.apply(&environment("habits", &habits));

    assert!(is_learned(hotbed, "import json", "plain", &[]));
    assert_eq!(value_of(hotbed, "import plain; [0 in plain.UID, int(plain.CAPS, 16)]", &[]), json!([false, 0]));
    assert!(!is_learned(hotbed, "print()", "plain", &[]));
    assert_eq!(value_of(hotbed, "import sys; 'plain' in sys.modules", &[]), false);
    for order in [["first", "second"], ["second", "first"], ["first", "second"]] {
        assert_eq!(value_of(hotbed, &format!("import {}, sys; sys.order", order.join(", ")), &[]), json!(order));
    }
    let unshareable = "printing deprecated threaded writing holding sharing spawning located listing seeding unique \
                       secretive yielding";
    for module in unshareable.split(' ') {
        assert!((0..2).all(|_| !is_learned(hotbed, "", module, &[])), "{module}");
    }
    assert_eq!(hotbed.run("import printing", &["--env", "habits"])["stdout"], "hello\n");
    assert_status(&hotbed.run("import hanging", &["--env", "habits", "--timeout", "1s"]), "timed_out");

    let seen = |options: &[&str]| value_of(hotbed, "import configured as c; [*c.SEEN, bool(c.plugin)]", options);
    for name in ["mode.txt", "plugin.py", "other.csv"] {
        hotbed.write(name, "");
    }
    assert!(is_learned(hotbed, "", "configured", &["--input", "other.csv"]));
    assert_eq!(seen(&["--var", "MODE=fast"]), json!(["fast", false, false]));
    assert_eq!(seen(&["--input", "mode.txt"]), json!([null, true, false]));
    assert_eq!(seen(&["--input", "plugin.py"]), json!([null, false, true]));
    assert_eq!(seen(&[]), json!([null, false, false]));
    assert_eq!(hotbed.sandboxes().len(), 1);

    hotbed.set_secret("MODE", "secret mode", &[]);
    hotbed.apply(&environment("habits", &format!("{habits}\nsecrets: [MODE]\npreload: [plain, configured]")));
    assert!(is_learned(hotbed, "", "plain", &[]));
    assert_eq!(seen(&[]), json!(["[secret MODE]", false, false]));
}
