//! Scores how well a task's text matches each environment.
//!
//! An environment is represented by phrases: its description, its examples, and what its packages are used for. The
//! score combines the task's similarity to the nearest phrase, its similarity to the mean of the phrases, and the
//! keywords that it shares with them. `default` also gets points for how everyday the task sounds.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use super::embedder::{Embedder, Vector, normalised};
use super::packages;
use super::profile::Profile;
use crate::model::Task;

// Fitted on the cases in tests/selection; docs/concepts/selection.md has the method.
const KEYWORD_WEIGHT: f64 = 0.1;
/// `default` has so many phrases that a word in common with them says little.
const DEFAULT_KEYWORD_SHARE: f64 = 0.3;
/// Added to the fitted weights, because `default` is the better mistake.
pub const EVERYDAY_MARGIN: f64 = 0.04;
/// For a model that has no fitted weights.
const DEFAULT_MARGIN: f64 = 0.15;
/// The lowest score that `default` can have with such a model, so that it wins when no environment is similar to the task.
const DEFAULT_FLOOR: f64 = 0.37;
const DEFAULT_MARGIN_WITHOUT_MODEL: f64 = 0.085;
/// Keeps the words of a long task from outweighing stronger evidence.
const MAX_KEYWORD_SCORE: f64 = 6.0;
/// Two words match if they have the same first characters, up to this many.
const STEM_CHARACTERS: usize = 6;

static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| stop_words::get("en").iter().copied().collect());

pub struct Meanings {
    all: Vec<Meaning>,
    /// One for each part of a task's embedding, and then a constant. `fit.rs` makes them, for the default model.
    pub everyday_weights: Option<Vec<f32>>,
}

struct Meaning {
    stems: BTreeSet<String>,
    phrases: Vec<Vector>,
    mean: Vector,
}

impl Meanings {
    pub fn new(profiles: &[Profile], embedder: Option<&Embedder>) -> Result<Self, candle_core::Error> {
        let meaning = |profile: &Profile| {
            let texts = phrases(profile);
            let stems = texts.iter().chain(&profile.packages).flat_map(|text| stems(text)).collect();
            let phrases = embedder.map(|embedder| embedder.embed_cached(&texts)).transpose()?.unwrap_or_default();
            let width = phrases.first().map_or(0, |first| first.len());
            let mean = normalised((0..width).map(|axis| phrases.iter().map(|phrase| phrase[axis]).sum()).collect());
            Ok(Meaning { stems, phrases, mean })
        };
        let all = profiles.iter().map(meaning).collect::<candle_core::Result<_>>()?;
        if let Some(Err(error)) = embedder.map(Embedder::save_cache) {
            tracing::warn!(%error, "the next service will embed the environments' phrases again");
        }
        let weights = include_str!("everyday_weights.txt").lines().map(|line| line.parse().expect("a number"));
        let everyday_weights = embedder.filter(|embedder| embedder.is_default_model).map(|_| weights.collect());
        Ok(Self { all, everyday_weights })
    }

    /// Returns one score for each profile, between -1 and 2.
    pub fn scores(&self, task: &Task, embedder: Option<&Embedder>) -> Result<Vec<f64>, candle_core::Error> {
        let vector = embedder.map(|embedder| embedder.embed(&task.task)).transpose()?;
        let mut keywords = vec![0.0; self.all.len()];
        let mut words = stems(&task.task);
        if vector.is_some() {
            words.extend(task.files.iter().chain(&task.code).flat_map(|text| stems(text)));
        }
        for stem in words {
            let holders: Vec<_> = (0..self.all.len()).filter(|&place| self.all[place].stems.contains(&stem)).collect();
            // The rarity is 1 for a word that only one environment has, and 0 for a word that all of them have.
            let rarity = 1.0 - (holders.len() as f64).log(self.all.len().max(2) as f64);
            for place in holders {
                keywords[place] += rarity;
            }
        }
        if vector.is_some() {
            keywords[0] *= DEFAULT_KEYWORD_SHARE;
        }
        let score = |(meaning, keywords): (&Meaning, f64)| {
            let similarity = vector.as_ref().map_or(0.0, |task| {
                let nearest = meaning.phrases.iter().map(|phrase| dot(task, phrase)).fold(-1.0, f64::max);
                (nearest + dot(task, &meaning.mean)) / 2.0
            });
            similarity + KEYWORD_WEIGHT * keywords.min(MAX_KEYWORD_SCORE)
        };
        let mut scores: Vec<_> = self.all.iter().zip(keywords).map(score).collect();
        scores[0] = match (vector, self.everyday_weights.as_deref()) {
            (Some(task), Some([weights @ .., constant])) => {
                scores[0] + dot(&task, weights) + f64::from(*constant) + EVERYDAY_MARGIN
            }
            (Some(_), _) => (scores[0] + DEFAULT_MARGIN).max(DEFAULT_FLOOR),
            (None, _) => scores[0] + DEFAULT_MARGIN_WITHOUT_MODEL,
        };
        Ok(scores)
    }
}

fn phrases(profile: &Profile) -> Vec<String> {
    let mut phrases = BTreeSet::from([format!("{}: {}", profile.name.replace(['-', '_'], " "), profile.description)]);
    phrases.extend(profile.examples.iter().cloned());
    if profile.name.is_default() {
        phrases.extend(include_str!("everyday.txt").lines().filter(|line| !line.starts_with('#')).map(str::to_owned));
    } else {
        let sentences = profile.description.split(". ").flat_map(|sentence| sentence.split(": "));
        phrases.extend(sentences.filter(|part| part.split(' ').count() > 2).map(str::to_owned));
        phrases.extend(profile.packages.iter().flat_map(|package| packages::uses(package)).map(str::to_owned));
    }
    phrases.into_iter().collect()
}

fn stems(text: &str) -> BTreeSet<String> {
    let text = text.to_lowercase();
    // CJK characters also end a word, because Chinese and Japanese put no spaces around a name in Latin letters.
    let words = text.split(|character: char| !character.is_alphanumeric() || character > '\u{2e7f}');
    let stem = |word: &str| word.trim_end_matches('s').chars().take(STEM_CHARACTERS).collect();
    words.filter(|word| word.len() > 2 && !STOP_WORDS.contains(word)).map(stem).collect()
}

/// Of two unit vectors, this is the cosine similarity.
fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>().into()
}
