//! Scores how well a task's text matches each environment.
//!
//! An environment is represented by phrases: its description, its examples, and what its packages are used for. The
//! score combines the task's similarity to the nearest phrase, its similarity to the mean of the phrases, and the
//! keywords that it shares with them.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use super::embedder::{Embedder, Vector, normalised};
use super::packages;
use super::profile::Profile;

// Fitted on the cases in tests/selection; docs/concepts/selection.md has the method.
const KEYWORD_WEIGHT: f64 = 0.07;
const DEFAULT_MARGIN: f64 = 0.07;
/// The lowest score that `default` can have, so that it wins when no environment is similar to the task.
const DEFAULT_FLOOR: f64 = 0.33;
const DEFAULT_MARGIN_WITHOUT_MODEL: f64 = 0.06;
/// Keeps the words of a long task from outweighing stronger evidence.
const MAX_KEYWORD_SCORE: f64 = 8.0;
/// Two words match if they have the same first characters, up to this many.
const STEM_CHARACTERS: usize = 6;

static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| stop_words::get("en").iter().copied().collect());

pub struct Meanings(Vec<Meaning>);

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
        let meanings = profiles.iter().map(meaning).collect::<candle_core::Result<_>>()?;
        if let Some(Err(error)) = embedder.map(Embedder::save_cache) {
            tracing::warn!(%error, "the next service will embed the environments' phrases again");
        }
        Ok(Self(meanings))
    }

    /// Returns one score for each profile, between -1 and 2.
    pub fn scores(&self, task: &str, embedder: Option<&Embedder>) -> Result<Vec<f64>, candle_core::Error> {
        let vector = embedder.map(|embedder| embedder.embed(task)).transpose()?;
        let mut keywords = vec![0.0; self.0.len()];
        for stem in stems(task) {
            let holders: Vec<_> = (0..self.0.len()).filter(|&place| self.0[place].stems.contains(&stem)).collect();
            // The rarity is 1 for a word that only one environment has, and 0 for a word that all of them have.
            let rarity = 1.0 - (holders.len() as f64).log(self.0.len().max(2) as f64);
            for place in holders {
                keywords[place] += rarity;
            }
        }
        let score = |(meaning, keywords): (&Meaning, f64)| {
            let similarity = vector.as_ref().map_or(0.0, |task| {
                let nearest = meaning.phrases.iter().map(|phrase| cosine(task, phrase)).fold(-1.0, f64::max);
                (nearest + cosine(task, &meaning.mean)) / 2.0
            });
            similarity + KEYWORD_WEIGHT * keywords.min(MAX_KEYWORD_SCORE)
        };
        let mut scores: Vec<_> = self.0.iter().zip(keywords).map(score).collect();
        scores[0] = match vector {
            Some(_) => (scores[0] + DEFAULT_MARGIN).max(DEFAULT_FLOOR),
            None => scores[0] + DEFAULT_MARGIN_WITHOUT_MODEL,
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

/// The cosine similarity of two unit vectors.
fn cosine(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>().into()
}
