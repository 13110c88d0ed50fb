//! What the repository ships besides the program.

use serde_json::json;

use crate::support::harness::*;

#[test]
fn the_shipped_environments_build_and_their_snippets_run() {
    let hotbed = Hotbed::new();
    let applied = hotbed.json(&["apply", "--locked", &repository("environments"), &repository("snippets")]);
    assert_eq!(applied["notes"], json!([]), "{applied:#}");
    assert_eq!(hotbed.json(&["env", "show", "default"])["image"], default_image());
    for name in names(&hotbed.json(&["env", "list"])).into_iter().filter(|&name| name != "default") {
        let report = hotbed.json(&["env", "verify", name]);
        assert!(report["passed"] == true && names(&report["checks"]).contains(&"check"), "{name}: {report:#}");
    }

    let prime =
        || hotbed.run("import sympy; str(sympy.randprime(2**127, 2**128))", &["--env", "maths"])["value"].take();
    assert_ne!(text(&prime()), text(&prime()));

    let sales = repository("docs/example/sales.csv");
    let top = hotbed.json(&[
        "run",
        "--snippet",
        "top-products",
        "--param",
        "region=north",
        "--param",
        "count=1",
        "--input",
        &sales,
    ]);
    assert_eq!(top["value"], json!([{"product": "seedlings", "amount": 420.5}]));
    assert_eq!(output_paths(&hotbed.json(&["run", "--snippet", "sales-workbook", "--input", &sales])), ["sales.xlsx"]);
    let guide = hotbed.json(&["snippet", "show", "spatial-join"]);
    assert_eq!(hotbed.run(text(&guide["code"]), &["--env", "geo"])["value"], json!({"a": 2, "b": 1}));
}

#[test]
fn the_published_schema_is_current() {
    let schema = Hotbed::without_images().output(&["schema"]).stdout;
    let published = std::fs::read(repository("docs/definitions.schema.json")).unwrap();
    assert!(schema == published, "run: hotbed schema > docs/definitions.schema.json");
}

#[test]
fn every_test_that_the_guarantees_cite_exists() {
    let page = std::fs::read_to_string(repository("docs/reference/guarantees.md")).unwrap();
    let links = regex::Regex::new(r"\[`(\w+)`\]\(\.\./\.\./([\w/.]+)\)").unwrap();
    let cited: Vec<_> = links.captures_iter(&page).map(|link| link.extract::<2>().1).collect();
    assert!(cited.len() > 30);
    for [test, file] in cited {
        assert!(
            std::fs::read_to_string(repository(file)).unwrap().contains(&format!(" {test}(")),
            "{file} has no {test}"
        );
    }
}
