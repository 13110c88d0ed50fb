use serde_json::{Value, json};

use crate::support::harness::*;

const GEO: &str = "kind: Environment\nname: geo\ndescription: Maps.\n";
const HELPERS: &str = "kind: Module\nname: helpers.py\ncode: x = 1\n";

fn summary(applied: &Value) -> Vec<String> {
    let changes = applied["changes"].as_array().unwrap_or_else(|| panic!("{applied:#}")).iter();
    changes.map(|change| format!("{} {}", text(&change["action"]), text(&change["name"]))).collect()
}

#[test]
fn apply_stores_all_or_none_and_shows_and_prunes() {
    let hotbed = Hotbed::without_images();
    hotbed.write("site/geo.yaml", GEO);
    hotbed.write("site/more/helpers.yml", HELPERS);
    hotbed.write("site/.github/ci.yaml", "on: push");
    hotbed.write("site/wrong.yaml", "kind: Snippet\nname: s\nmode: script\nenvironment: goe\ncode: pass");
    let answer = hotbed.json(&["apply", "site"]);
    assert_refused(&answer, "not_found", "site/wrong.yaml:4: there is no environment `goe`");
    assert_mentions(&answer["error"]["hint"], "`geo`");
    std::fs::remove_file(hotbed.path("site/wrong.yaml")).unwrap();
    assert_eq!(summary(&hotbed.json(&["apply", "site", "--dry-run"])), ["create helpers.py", "create geo"]);
    assert_eq!(names(&hotbed.json(&["env", "list"])), ["default"]);

    hotbed.json(&["apply", "site"]);
    hotbed.json(&["apply", "site", "--workspace", "other"]);
    hotbed.output(&["stop"]);
    assert_eq!(summary(&hotbed.json(&["apply", "site", "site/geo.yaml"])), ["unchanged helpers.py", "unchanged geo"]);
    hotbed.write("site/geo.yaml", GEO.replace("Maps", "Charts"));
    assert_eq!(summary(&hotbed.json(&["apply", "site/geo.yaml", "--prune"])), ["update geo", "delete helpers.py"]);
    assert_eq!(hotbed.json(&["module", "list"]), json!([]));
    assert_eq!(hotbed.json(&["module", "show", "helpers.py", "--workspace", "other"])["code"], "x = 1");

    std::fs::create_dir(hotbed.path("empty")).unwrap();
    assert_refused(&hotbed.json(&["apply", "empty", "--prune"]), "invalid_input", "no definitions");
    assert_eq!(names(&hotbed.json(&["workspace", "list"])), ["default", "other"]);
    hotbed.json(&["workspace", "delete", "other"]);
    hotbed.json(&["env", "delete", "geo"]);
    assert_eq!([names(&hotbed.json(&["workspace", "list"])), names(&hotbed.json(&["env", "list"]))], [["default"]; 2]);
}

#[test]
fn files_load_the_same_however_they_were_saved() {
    let hotbed = Hotbed::without_images();
    let yaml = "# Ours\n---\nkind: Environment\nname: geo\ndescription: Café maps.\nrequirements: requirements.txt\n\
                limits: {memory: 10gb, timeout: 15 min}\nsystem_packages:\n---\nkind: Module\nname: a.py\nfile: a.py\n---\n";
    let requirements =
        "# Pinned\n\nrequests[socks] >=2 , <3  # why\ncolorama; os_name == \"nt\"\nsix \\\n  ==1.16.0\n-r empty.txt\n";
    let savers: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for (number, save) in savers.into_iter().enumerate() {
        for (name, text) in
            [("geo.yaml", yaml), ("requirements.txt", requirements), ("empty.txt", ""), ("a.py", "x = 'é'\n")]
        {
            hotbed.write(&format!("site/{name}"), save(text));
        }
        let action = if number == 0 { "create" } else { "unchanged" };
        assert_eq!(summary(&hotbed.json(&["apply", "site"])), [format!("{action} a.py"), format!("{action} geo")]);
    }
    let shown = hotbed.json(&["env", "show", "geo"]);
    assert_eq!(shown["packages"], json!(["requests[socks] >=2 , <3", "colorama; os_name == \"nt\"", "six ==1.16.0"]));
    assert_eq!([&shown["description"], &shown["limits"]["timeout_seconds"]], [&json!("Café maps."), &json!(900)]);

    hotbed.write("site/empty.txt", "\n-e .\n");
    assert_refused(&hotbed.json(&["apply", "site"]), "invalid_input", "site/empty.txt:2: pip's option -e");
    hotbed.write("site/empty.txt", "-r requirements.txt");
    assert_refused(&hotbed.json(&["apply", "site"]), "invalid_input", "include each other");
}

#[test]
fn the_operator_can_withhold_custom_environments() {
    let hotbed = Hotbed::new();
    let in_acme = |arguments: &[&str]| hotbed.json(&[arguments, &["--workspace", "acme"]].concat());
    hotbed.apply(&format!("{GEO}workspace: acme"));
    hotbed.apply("kind: Workspace\nname: acme\ncustom_environments: false");
    assert_refused(&in_acme(&["run", "-c1", "--env", "geo"]), "forbidden", "may not have custom environments");
    assert_eq!(names(&in_acme(&["env", "list"])), ["default"]);
    assert_eq!(in_acme(&["select", "maps"])["environment"], "default");

    let default = "kind: Environment\nname: default\nworkspace: acme\n";
    for yaml in [format!("{GEO}workspace: acme"), format!("{default}packages: [six]"), format!("{default}image: a")] {
        assert_refused(&hotbed.try_apply(&yaml), "forbidden", "acme");
    }
    hotbed.apply(&format!("{default}modules: [helpers.py]\n---\n{HELPERS}workspace: acme"));
    assert_eq!(hotbed.succeed("import helpers, yaml; helpers.x", &["--workspace", "acme"])["value"], 1);
    hotbed.apply("kind: Workspace\nname: acme");
    assert_eq!(names(&in_acme(&["env", "list"])), ["default", "geo"]);
}

#[test]
fn a_kind_in_any_case_and_a_fence_are_read_and_a_quoted_number_is_named() {
    let hotbed = Hotbed::without_images();
    let clean = "kind: Environment\nname: a\ndescription: 'kind: words'\n";
    hotbed.apply(clean);
    let stored = hotbed.json(&["env", "show", "a"]);
    for written in [
        clean.replace("Environment", "environment"),
        format!("# kind: hook\n{}", clean.replace("kind: Environment", "Kind: \"ENVIRONMENT\"")),
        "{description: 'kind: words', name: a, kind: environment}".to_owned(),
        format!("\n```yaml\n{clean}```\n"),
    ] {
        hotbed.apply(&written);
        assert_eq!(hotbed.json(&["env", "show", "a"]), stored, "{written}");
    }
    let said = |yaml: String| hotbed.try_apply(&yaml)["error"].to_string();
    assert!(said(format!("{clean}limits: {{cpus: '2'}}")).contains("without quotes"));
    assert!(said(format!("Here it is:\n```yaml\n{clean}```\n")).contains("Markdown fence"));
}
