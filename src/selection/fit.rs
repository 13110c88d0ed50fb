//! Fits `everyday_weights.txt` by logistic regression: should `default` beat the best other environment for this task?

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, from_value};

use super::embedder::{Embedders, Vector};
use super::index::Index;
use super::profile::Profile;
use crate::model::{Requirement, Task};
use crate::updates::Updates;

const TUNING_SETS: [&str; 3] = ["tuning", "hard", "misleading"];
/// Turns a difference of scores into log odds.
const SHARPNESS: f64 = 16.0;
const REGULARISATION: f64 = 0.1;
const LEARNING_RATE: f64 = 0.01;
const STEPS: usize = 1500;

struct Case {
    embedding: Vector,
    /// The score of `default` without the weights, minus the best other score.
    lead: f64,
    is_everyday: bool,
}

fn read(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

fn profiles() -> Vec<Profile> {
    let built_in: Value = serde_yaml::from_str(&read("environments/default.yaml")).unwrap();
    let catalog: Vec<Value> = serde_json::from_str(&read("tests/selection/catalog.json")).unwrap();
    let profile = |environment: &Value| {
        let listed: Vec<Requirement> = from_value(environment["packages"].clone()).unwrap();
        let installed: Vec<_> = listed.iter().map(Requirement::distribution).collect();
        Profile {
            name: from_value(environment["name"].clone()).unwrap(),
            description: from_value(environment["description"].clone()).unwrap(),
            packages: if *environment == built_in { Vec::new() } else { installed.clone() },
            installed,
            examples: Vec::new(),
            file_types: Vec::new(),
            modules: Vec::new(),
        }
    };
    [&built_in].into_iter().chain(catalog.iter().filter(|other| other["name"] != "default")).map(profile).collect()
}

/// The last weight is the constant term.
fn descend(cases: &[Case]) -> Vec<f64> {
    let mut weights = vec![0.0; cases[0].embedding.len() + 1];
    for _ in 0..STEPS {
        let mut gradient: Vec<_> = weights.iter().map(|weight| REGULARISATION * weight).collect();
        for case in cases {
            let features = || case.embedding.iter().map(|&part| f64::from(part)).chain([1.0]);
            let log_odds = SHARPNESS * case.lead + features().zip(&weights).map(|(a, b)| a * b).sum::<f64>();
            let error = 1.0 / (1.0 + (-log_odds).exp()) - f64::from(case.is_everyday);
            for (slope, feature) in gradient.iter_mut().zip(features()) {
                *slope += error * feature;
            }
        }
        for (weight, slope) in weights.iter_mut().zip(gradient) {
            *weight -= LEARNING_RATE * slope;
        }
    }
    weights.iter().map(|weight| weight / SHARPNESS).collect()
}

#[tokio::test]
#[ignore = "rewrites everyday_weights.txt"]
async fn fit_everyday_weights() {
    let folder = tempfile::tempdir().unwrap();
    let embedder = Embedders::new(folder.path().into()).get(&Updates::default()).await.unwrap();
    let profiles = profiles();
    let everyone: BTreeSet<_> = profiles.iter().map(|profile| profile.name.clone()).collect();
    let mut index = Index::new(profiles, Some(&embedder)).unwrap();
    index.meanings.everyday_weights = Some(vec![0.0]);

    let mut cases = Vec::new();
    for line in TUNING_SETS.map(|set| read(&format!("tests/selection/{set}.jsonl"))).concat().lines() {
        let mut fields: Value = serde_json::from_str(line).unwrap();
        let is_everyday = fields["expect"] == "default";
        fields.as_object_mut().unwrap().retain(|name, _| ["task", "code", "files"].contains(&name.as_str()));
        let task: Task = from_value(fields).unwrap();
        let ranked = index.choose(&task, &everyone, Some(&embedder)).unwrap().candidates;
        let best = |is_default| ranked.iter().find(|found| found.name.is_default() == is_default).unwrap().score;
        let lead = best(true) - super::meaning::EVERYDAY_MARGIN - best(false);
        cases.push(Case { embedding: embedder.embed(&task.task).unwrap(), lead, is_everyday });
    }
    let lines: String = descend(&cases).iter().map(|weight| format!("{weight:.4}\n")).collect();
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/src/selection/everyday_weights.txt"), lines).unwrap();
}
