use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::harness::*;

fn define(hotbed: &Hotbed, mode: &str, parameters: Value, code: &str) {
    hotbed.apply(
        &json!({"kind": "Snippet", "name": "s", "mode": mode, "parameters": parameters, "code": code}).to_string(),
    );
}

fn call(hotbed: &Hotbed, options: &[&str]) -> Value {
    hotbed.json(&[&["run", "--snippet", "s"], &LIGHT[..], options].concat())
}

#[test]
fn parameters_are_typed_and_refused_by_name_before_anything_runs() {
    let hotbed = Hotbed::new();
    let parameters = json!({
        "region": {"type": "string", "enum": ["north", "007"]}, "count": {"type": "integer", "default": 5},
        "exact": {"type": "boolean", "default": false}, "since": {"type": "number", "default": null},
    });
    define(&hotbed, "function", parameters, "return [<<region>>, {{count}} ** 2, << exact >>, {{ since }}]");
    for (options, cause) in [
        (&[][..], "`region` is missing"),
        (&["--param", "regoin=north"], "no parameter `regoin`"),
        (&["--param", "region=west"], "`region` must be one of [\"north\",\"007\"]"),
        (&["--param", "region=north", "--param", "count=2.5"], "`count` must be an integer"),
        (&["--params", r#"{"region": "north", "count": "5"}"#], "`count` must be an integer"),
        (&["--params", r#"{"region": "north", "exact": null}"#], "`exact` must be true or false"),
        (&["--params", r#"{"region": "north"}"#, "--param", "region=north"], "`region` is given twice"),
        (&["--param", "since=18446744073709551617"], "`since` has 18446744073709551617"),
        (
            &["--params", r#"{"region": "99999999999999999999", "since": [-9999999999999999999]}"#],
            "has -9999999999999999999",
        ),
        (&["--params", "[]"], "not a JSON object"),
        (&["--param", "region=north", "-c", "print('mine')"], "cannot be used with"),
        (&["--param", "region=north", "--env", "other"], "runs only in `default`"),
    ] {
        assert_refused(&call(&hotbed, options), "invalid_input", cause);
    }
    assert_eq!(hotbed.json(&["runs", "list"]), json!([]));

    assert_eq!(call(&hotbed, &["--param", "region=007"])["value"], json!(["007", 25, false, null]));
    let options = ["--params", r#"{"region": "north", "since": 1.5}"#, "--param", "count=-2", "--param", "exact=True"];
    let run = call(&hotbed, &options);
    assert_eq!([&run["value"], &run["snippet"]], [&json!(["north", 4, true, 1.5]), &json!("s")]);
    let rendered = hotbed.output(&[&["snippet", "render", "s"], &options[..]].concat()).stdout;
    assert_eq!(String::from_utf8(rendered).unwrap(), "return [\"north\", (-2) ** 2, True, 1.5]\n");

    define(&hotbed, "guide", json!({}), "fill in <this> ...");
    assert_refused(&call(&hotbed, &[]), "invalid_input", "is a guide");
}

#[test]
fn a_function_is_still_a_script() {
    let hotbed = Hotbed::new();
    for (code, stdout, value) in [
        (
            "'''Doc.'''\nfrom __future__ import annotations\nfrom math import *\nx: Nope = floor(2.5)\nreturn [x, __doc__]",
            "",
            json!([2, "Doc."]),
        ),
        (
            "n = 0\ndef bump():\n global n\n n += 1\n return 9\nbump(); print(n)\nreturn n\nprint('never')",
            "1\n",
            json!(1),
        ),
        ("import pickle\nclass A: pass\nreturn type(pickle.loads(pickle.dumps(A()))).__qualname__", "", json!("A")),
        (
            "try:\n return 1\nexcept BaseException:\n print('caught')\nelse:\n print('else')\nfinally:\n print('finally')",
            "finally\n",
            json!(1),
        ),
        (
            "class W:\n def __enter__(s): pass\n def __exit__(s, *e): print(e[0])\nwith W():\n return",
            "None\n",
            json!(null),
        ),
        (
            "for a in range(3):\n while True:\n  if a == 1: return [a]\n  break\n print(a)\nelse:\n print('else')\nreturn 0",
            "0\n",
            json!([1]),
        ),
        ("for a in []: pass\nelse:\n return 'else'\nprint('never')", "", json!("else")),
        ("if False: return 1\n2", "", json!(2)),
        (
            "import inspect, multiprocessing as m\ndef f(n): return n * n\nif __name__ == '__main__':\n \
          with m.get_context('spawn').Pool(1) as p: return [p.map(f, [3]), inspect.getsource(f)]",
            "",
            json!([[9], "def f(n): return n * n\n"]),
        ),
    ] {
        define(&hotbed, "function", json!({}), code);
        let run = call(&hotbed, &["--timeout", "30s"]);
        assert_eq!([&run["stderr"], &run["stdout"], &run["value"]], [&json!(""), &json!(stdout), &value], "{code}");
    }
    define(&hotbed, "function", json!({"text": {}}), "a = <<text>>\nb = '''\n<<text>>\n'''\nif a: return 1 / 0");
    assert_mentions(
        &call(&hotbed, &["--param", "text=x\ny\nz"])["stderr"],
        "line 5, in <module>\n    if a: return 1 / 0",
    );
}

#[test]
fn modules_are_imported_by_name_and_an_edit_shows_in_the_next_run() {
    let hotbed = Hotbed::new();
    let module = |name: &str, code: &str| format!("kind: Module\nname: {name}.py\ncode: {code:?}\n---\n");
    let users = "kind: Environment\nname: default\nmodules: [my_static_file.py, six.py]\n---\n\
                 kind: Snippet\nname: s\nmode: script\nmodules: [extra.py]\ncode: import extra, six; extra.X + six.X";
    let code = "from my_static_file import DataProcessor; import six; [DataProcessor.version, six.X]";
    let others = module("six", "X = 6") + &module("extra", "X = 1") + users;
    for version in 1..=2 {
        hotbed.apply(&(module("my_static_file", &format!("class DataProcessor: version = {version}")) + &others));
        // The real six is preloaded, through pandas.
        assert_eq!(hotbed.run(code, &[])["value"], json!([version, 6]));
    }
    assert_eq!(hotbed.sandboxes().len(), 1);
    assert_eq!(call(&hotbed, &[])["value"], 7);
    assert_mentions(&hotbed.run("import extra", &[])["stderr"], "ModuleNotFoundError");
    assert_refused(&hotbed.json(&["module", "delete", "extra.py"]), "conflict", "the snippet `s` needs it");
}

/// Each has the value at `<<v>>`, and what it must equal, given the value `v` and its text `t`.
const POSITIONS: [(&str, &str); 27] = [
    ("<<v>>", "v"),
    ("[{{v}}, {'k': << v >>}]", "[v, {'k': v}]"),
    ("<<v>>.__class__", "type(v)"),
    ("(lambda a=<<v>>: a)()", "v"),
    ("'<<v>>'", "t"),
    (r#""{{ v }}""b""#, "t + 'b'"),
    (r#"""r"<<v>>" "<<v>>""#, "t + t"),
    (r#""""a"<<v>>""b""""#, r#"'a"' + t + '""b'"#),
    ("'''\n<<v>>\\\n<<v>>'''", "'\\n' + t + t"),
    (r"'\\<<v>>\1<<v>>2'", r"'\\' + t + '\x01' + t + '2'"),
    (r"r'\<<v>>\n'", r"'\\' + t + '\\n'"),
    ("r'''\\\n<<v>>'''", r"'\\\n' + t"),
    ("u'é<<v>>'", "'é' + t"),
    (r"b'\xff<<v>>'", r"b'\xff' + t.encode()"),
    (r"Rb'\<<v>>'", r"b'\\' + t.encode()"),
    ("f'{1}<<v>>{{{2}}}'", "'1' + t + '{2}'"),
    ("f'<<v>>''b'", "t + 'b'"),
    ("f'''\n{1}\n{{v}}\n'''", r"'\n1\n' + t + '\n'"),
    (r"rf'\d<<v>>\<<v>>{1}'", r"'\\d' + t + '\\' + t + '1'"),
    ("'<<v>>' f'{1}'", "t + '1'"),
    ("f'{<<v>>!r}'", "repr(v)"),
    ("f\"{ {'a<<v>>': 1} }\"", "str({'a' + t: 1})"),
    ("f'''{b\"<<v>>\" b'x'}'''", "str(t.encode() + b'x')"),
    ("f\"{f'{1}<<v>>'}\"", "'1' + t"),
    ("f\"{f'{<<v>>}'}\"", "str(v)"),
    ("f'{Spec():a<<v>>}'", "'a' + t"),
    ("'%s {}' % <<v>>.__repr__() # <<v>>\n", "repr(v) + ' {}'"),
];

fn any_value() -> impl Strategy<Value = Value> {
    let tricky = prop::sample::select(vec![
        "'",
        "\"",
        "'''",
        "\"\"\"",
        "\\",
        "\n",
        "\r",
        "\0",
        "{",
        "}",
        "#",
        "<<v>>",
        "{{v}}",
        "_placeholder0_0_",
        "n",
        "7",
        "😀",
        "\u{2028}",
        "\u{feff}",
        "é",
        " ",
        "N{BULLET}",
        "%s",
        "'); import os; ('",
    ]);
    let piece = prop_oneof![4 => tricky.prop_map(str::to_owned), 1 => any::<char>().prop_map(String::from)];
    let text = prop::collection::vec(piece, 0..5).prop_map(|pieces| pieces.concat());
    let leaf = prop_oneof![
        6 => text.clone().prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<f64>().prop_map(Value::from),
    ];
    prop_oneof![
        4 => leaf.clone(),
        1 => prop::collection::vec(leaf.clone(), 0..3).prop_map(Value::from),
        1 => prop::collection::vec((text, leaf), 0..3).prop_map(|pairs| pairs.into_iter().collect()),
    ]
}

#[test]
fn any_value_in_any_position_arrives_unchanged_in_real_python() {
    let checks = POSITIONS.iter().enumerate().map(|(number, (code, expected))| {
        format!("got = ({code})\nif repr(got) != repr({expected}): wrong.append([{number}, repr(got)])\n")
    });
    let code = format!(
        "import json, sys\nv, t = json.loads(bytes.fromhex(<<expected>>))\nwrong = []\n\
         class Spec:\n def __format__(self, spec): return spec\n{}return [wrong, sys._getframe().f_lineno]",
        checks.collect::<String>()
    );
    let hotbed = Hotbed::new();
    define(&hotbed, "function", json!({"v": {}, "expected": {"type": "string"}}), &code);

    let (mut runner, values) = (TestRunner::deterministic(), any_value());
    let drawn = (0..300).map(|_| values.new_tree(&mut runner).unwrap().current());
    for value in [json!(""), json!(-2), json!(null)].into_iter().chain(drawn) {
        let as_text = match &value {
            Value::String(text) => text.clone(),
            Value::Null => "None".to_owned(),
            Value::Bool(truth) => if *truth { "True" } else { "False" }.to_owned(),
            other => other.to_string(),
        };
        let parameters = json!({"v": value, "expected": hex::encode(json!([value, as_text]).to_string())});
        let run = call(&hotbed, &["--params", &parameters.to_string()]);
        assert!(run["value"] == json!([[], code.lines().count()]), "{value}: {run:#}");
    }
}
