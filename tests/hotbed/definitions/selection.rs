use serde_json::{Value, json};

use crate::support::harness::*;

/// A workspace with the 25 environments of the test catalog.
fn with_catalog(model: &str) -> Hotbed {
    let mut hotbed = Hotbed::without_images();
    hotbed.set("HOTBED_MODEL", model);
    let catalog: Vec<Value> = serde_json::from_str(include_str!("../../selection/catalog.json")).unwrap();
    let custom = catalog.into_iter().filter(|environment| environment["name"] != "default");
    let documents = custom.map(|mut environment| {
        environment["kind"] = json!("Environment");
        format!("---\n{environment}\n")
    });
    hotbed.apply(&documents.collect::<String>());
    hotbed
}

fn select(hotbed: &Hotbed, case: &Value) -> Value {
    let mut arguments = vec!["select"];
    if let Some(code) = case["code"].as_str() {
        hotbed.write("code.py", code);
        arguments.extend(["--code", "code.py"]);
    }
    arguments.extend(case["files"].as_array().into_iter().flatten().flat_map(|name| ["--file", text(name)]));
    hotbed.json(&[&arguments[..], &["--", text(&case["task"])]].concat())
}

/// The shares of all tasks that go right, and of `default`'s tasks that go elsewhere.
fn measure(hotbed: &Hotbed) -> (f64, f64) {
    let cases =
        include_str!("../../selection/unseen.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let outcomes: Vec<_> = cases
        .map(|case| (case["expect"] == "default", select(hotbed, &case)["environment"] == case["expect"]))
        .collect();
    let count = |counts: fn(&&(bool, bool)) -> bool| outcomes.iter().filter(counts).count() as f64;
    (
        count(|(_, right)| *right) / count(|_| true),
        count(|(default, right)| *default && !right) / count(|(default, _)| *default),
    )
}

#[test]
fn unseen_tasks_go_to_the_right_environment() {
    let hotbed = with_catalog("");
    assert_eq!(select(&hotbed, &json!({"task": "hello"}))["used_model"], true);
    let (right, misdirected) = measure(&hotbed);
    assert!(right >= 0.8 && misdirected <= 0.15, "{right} right, {misdirected} of default's sent elsewhere");

    // A new service reads the phrases' vectors back, and must come to the same scores.
    let task = json!({"task": "how loud is this podcast"});
    let before = select(&hotbed, &task);
    hotbed.output(&["stop"]);
    assert!(hotbed.path("home/phrases.safetensors").exists() && select(&hotbed, &task) == before);
}

#[test]
fn without_the_model_the_other_evidence_serves_in_order_of_strength() {
    let hotbed = with_catalog("/no/such/folder");
    let chosen = |case: Value| select(&hotbed, &case)["environment"].take();
    let task = "transcribe the speech in this audio recording";
    assert_eq!(chosen(json!({"task": task})), "audio-speech");
    assert_eq!(chosen(json!({"task": task, "files": ["in/A.FASTQ.gz"]})), "bioinformatics");
    assert_eq!(
        chosen(json!({"task": task, "files": ["a.fastq"], "code": "def f():\n  import cv2"})),
        "computer-vision"
    );
    assert_eq!(chosen(json!({"task": task, "code": "import pandas # import cv2"})), "default");
    assert_eq!(chosen(json!({"task": "what is in parcels.shp?"})), "geo-vector");
    assert_eq!(chosen(json!({"task": "", "code": "import chess"})), "default");
    assert_mentions(
        &select(&hotbed, &json!({"task": "", "code": "import cv2, chess"}))["reason"],
        "not known to have chess",
    );

    let selection = select(&hotbed, &json!({"task": task}));
    assert_mentions(&selection["reason"], "without the embedding model");
    let scores: Vec<_> =
        selection["candidates"].as_array().unwrap().iter().map(|found| found["score"].as_f64()).collect();
    assert!(
        scores.len() > 2 && scores.is_sorted_by(|a, b| a >= b) && selection["candidates"][0]["name"] == "audio-speech"
    );
    assert_eq!(names(&hotbed.json(&["select", task, "--workspace", "other"])["candidates"]), ["default"]);
}

#[test]
fn a_run_goes_where_its_task_belongs_and_the_answer_brings_the_guides() {
    let mut hotbed = Hotbed::new();
    hotbed.set("HOTBED_MODEL", "none");
    hotbed.apply(
        "kind: Environment\nname: looms\ndescription: Weaving drafts.\ninstructions: Count the threads.\n\
         file_types: [.WIF]\nexamples: [design a tartan]\n---\n\
         kind: Snippet\nname: twill\nenvironment: looms\nmode: guide\ncode: over(2)\n---\n\
         kind: Snippet\nname: other\nenvironment: looms\nmode: script\ncode: pass",
    );
    let selection = hotbed.json(&["select", "a tartan for my scarf"]);
    assert_eq!([&selection["environment"], &selection["instructions"]], ["looms", "Count the threads."]);
    assert_eq!(selection["snippets"], json!([{"name": "twill", "description": "", "code": "over(2)"}]));

    hotbed.write("scarf.wif", "");
    assert_eq!(hotbed.succeed("1", &["--task", "open it", "--input", "scarf.wif"])["environment"], "looms");
    assert_eq!(hotbed.succeed("1", &["--task", "add two numbers"])["environment"], "default");
}
