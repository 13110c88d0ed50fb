//! Scores environments for a task: by the code's imports, then by the files' types, then by the task's meaning.

use std::collections::BTreeSet;

use super::embedder::Embedder;
use super::meaning::Meanings;
use super::packages;
use super::profile::Profile;
use crate::model::{Candidate, Name, Task};
use crate::python;

/// The weights of imports and of file types. Each is larger than the most that all weaker evidence can add.
const PER_IMPORT: f64 = 100.0;
const PER_FILE_TYPE: f64 = 4.0;
/// An import that `default` also provides says nothing about the task, so it earns no points. An environment that lacks
/// any such import gets this penalty.
const PER_MISSING_COMMON_IMPORT: f64 = -20.0;
/// For an import that `default` provides too, if the environment is made for that library. It outweighs only the bonus
/// for code that fits `default`.
const FOR_SPECIALITY: f64 = 3.0;
/// These types give `default` only a small bonus, because specialised tasks use them too.
const EVERYDAY_FILE_TYPES: [&str; 7] = ["csv", "json", "pptx", "xlsx", "xml", "yaml", "yml"];
/// These are everyday types too, provided that `default` reads them.
const TABLE_FILE_TYPES: [&str; 5] = ["feather", "ods", "parquet", "xls", "xlsb"];
const FOR_EVERYDAY_FILES: f64 = 0.08;
/// The bonus for `default` when no environment is known to provide the imports that `default` lacks. It is small,
/// because an environment may provide a module under a name that the index does not know.
const FOR_UNKNOWN_IMPORTS: f64 = 0.15;
const MAX_COUNTED: usize = 4;

/// What is needed to score a workspace's environments. In each list, `default` comes first.
pub struct Index {
    profiles: Vec<Profile>,
    modules: Vec<BTreeSet<String>>,
    /// The modules of the specialised libraries that each environment lists.
    specialities: Vec<BTreeSet<String>>,
    file_types: Vec<BTreeSet<String>>,
    everyday_file_types: BTreeSet<&'static str>,
    pub(super) meanings: Meanings,
}

pub struct Choice {
    pub reason: String,
    /// Best first, and never empty.
    pub candidates: Vec<Candidate>,
}

struct Evidence<'a> {
    place: usize,
    profile: &'a Profile,
    imports: Vec<&'a str>,
    file_types: Vec<&'a str>,
    score: f64,
}

impl Index {
    pub fn new(profiles: Vec<Profile>, embedder: Option<&Embedder>) -> Result<Self, candle_core::Error> {
        let modules = |profile: &Profile| {
            profile.installed.iter().flat_map(|name| packages::modules(name)).chain(profile.modules.clone()).collect()
        };
        let specialities = |profile: &Profile| {
            let specialised = profile.packages.iter().filter(|name| packages::uses(name).next().is_some());
            specialised.flat_map(|name| packages::modules(name)).collect()
        };
        let read_by_default = profiles[0].installed.iter().flat_map(|name| packages::file_types(name));
        let everyday_file_types: BTreeSet<_> =
            read_by_default.filter(|kind| TABLE_FILE_TYPES.contains(kind)).chain(EVERYDAY_FILE_TYPES).collect();
        let file_types = |profile: &Profile| {
            let declared = profile.file_types.iter().map(|name| name.trim_start_matches(['*', '.']).to_lowercase());
            profile
                .packages
                .iter()
                .flat_map(|name| packages::file_types(name))
                .filter(|kind| !everyday_file_types.contains(kind))
                .map(str::to_owned)
                .chain(declared)
                .collect()
        };
        Ok(Self {
            modules: profiles.iter().map(modules).collect(),
            file_types: profiles.iter().map(file_types).collect(),
            specialities: profiles.iter().map(specialities).collect(),
            everyday_file_types,
            meanings: Meanings::new(&profiles, embedder)?,
            profiles,
        })
    }

    /// `embedder` must be the one that the index was built with, and `allowed` must include `default`.
    pub fn choose(
        &self,
        task: &Task,
        allowed: &BTreeSet<Name>,
        embedder: Option<&Embedder>,
    ) -> Result<Choice, candle_core::Error> {
        let is_allowed = |place: usize| allowed.contains(&self.profiles[place].name);
        let imports = task.code.as_deref().map(python::imports).unwrap_or_default();
        let imports: BTreeSet<_> = imports
            .iter()
            .map(String::as_str)
            .filter(|import| !python::is_standard_library(top_level(import)))
            .collect();
        let (common, special): (Vec<&str>, Vec<&str>) =
            imports.into_iter().partition(|import| self.provides(0, import));
        // If `default` provides all of the code's imports, the code needs no other environment, whatever its subject.
        let fits_default = special.is_empty() && !common.is_empty();
        let file_types = file_types(task);

        let mut meanings = self.meanings.scores(task, embedder)?;
        let is_anywhere =
            |import: &&str| (0..self.profiles.len()).any(|place| is_allowed(place) && self.provides(place, import));
        if fits_default {
            meanings[0] += PER_FILE_TYPE / 2.0;
        } else if !special.is_empty() && !special.iter().any(is_anywhere) {
            meanings[0] += FOR_UNKNOWN_IMPORTS;
        } else if embedder.is_some() && self.everyday_file_types.iter().any(|&kind| file_types.contains(kind)) {
            meanings[0] += FOR_EVERYDAY_FILES;
        }
        let mut ranked: Vec<_> = (self.profiles.iter().zip(meanings).enumerate())
            .filter(|&(place, _)| is_allowed(place))
            .map(|(place, (profile, meaning))| {
                let served = special.iter().filter(|import| self.provides(place, import));
                let mut imports = Vec::from_iter(served.map(|import| top_level(import)).collect::<BTreeSet<_>>());
                let reads = |kind: &&str| place > 0 && self.file_types[place].contains(*kind);
                let file_types: Vec<_> = file_types.iter().map(String::as_str).filter(reads).collect();
                let lacks_common = common.iter().any(|import| !self.provides(place, import));
                let speciality = common
                    .iter()
                    .map(|import| top_level(import))
                    .find(|&module| self.specialities[place].contains(module));
                let score = meaning
                    + if speciality.is_some() { FOR_SPECIALITY } else { 0.0 }
                    + PER_IMPORT * imports.len() as f64
                    + PER_FILE_TYPE * file_types.len().min(MAX_COUNTED) as f64
                    + if lacks_common { PER_MISSING_COMMON_IMPORT } else { 0.0 };
                imports.extend(speciality);
                Evidence { place, profile, imports, file_types, score }
            })
            .collect();
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));

        let candidates = ranked.iter().map(|evidence| Candidate {
            name: evidence.profile.name.clone(),
            score: (evidence.score * 1000.0).round() / 1000.0,
        });
        let mut reason = ranked[0].reason(fits_default);
        let missing = special.iter().chain(&common).filter(|import| !self.provides(ranked[0].place, import));
        let missing =
            Vec::from_iter(missing.map(|import| top_level(import)).take(MAX_COUNTED).collect::<BTreeSet<_>>());
        if !missing.is_empty() {
            reason += &format!(" It is not known to have {}.", missing.join(" or "));
        }
        Ok(Choice { reason, candidates: candidates.collect() })
    }

    /// Prefers the environment that has most of the imports that `usual` lacks, and then most of the others.
    pub fn provider_of(
        &self,
        imports: &[String],
        usual: &Name,
        is_allowed: impl Fn(&Name) -> bool,
    ) -> Option<(Name, String)> {
        let usual_place = self.profiles.iter().position(|profile| profile.name == *usual)?;
        let imports: BTreeSet<_> = imports.iter().map(String::as_str).collect();
        let (present, lacking): (Vec<&str>, Vec<&str>) =
            imports.into_iter().partition(|import| self.provides(usual_place, import));
        if lacking.is_empty() {
            return None;
        }
        let provided = |place: usize, imports: &[&str]| -> BTreeSet<String> {
            imports
                .iter()
                .filter(|import| self.provides(place, import))
                .map(|import| top_level(import).to_owned())
                .collect()
        };
        let places = (0..self.profiles.len()).filter(|&place| is_allowed(&self.profiles[place].name));
        let best =
            places.rev().max_by_key(|&place| (provided(place, &lacking).len(), provided(place, &present).len()))?;
        let gained = Vec::from_iter(provided(best, &lacking));
        let name = &self.profiles[best].name;
        let reason = format!("The code imports {}, which `{usual}` lacks and `{name}` has.", gained.join(" and "));
        (!gained.is_empty()).then(|| (name.clone(), reason))
    }

    fn provides(&self, place: usize, import: &str) -> bool {
        let import = import.to_lowercase();
        let ends = import.match_indices('.').map(|(end, _)| end).chain([import.len()]);
        ends.into_iter().any(|end| self.modules[place].contains(&import[..end]))
    }
}

impl Evidence<'_> {
    fn reason(&self, fits_default: bool) -> String {
        let name = &self.profile.name;
        if !self.imports.is_empty() {
            format!("The code imports {}, which `{name}` has.", self.imports.join(" and "))
        } else if !self.file_types.is_empty() {
            format!("`{name}` reads .{} files.", self.file_types.join(" and ."))
        } else if !name.is_default() {
            format!("The task is closest to what `{name}` is for.")
        } else if fits_default {
            "`default` has all that the code imports.".to_owned()
        } else {
            "No other environment fits the task better than `default`.".to_owned()
        }
    }
}

fn top_level(import: &str) -> &str {
    import.split('.').next().unwrap_or(import)
}

/// The extensions of the task's input files, and of any file names in its text.
fn file_types(task: &Task) -> BTreeSet<String> {
    let mentioned =
        task.task.split_whitespace().map(|word| word.trim_end_matches(|last: char| !last.is_alphanumeric()));
    let names = task.files.iter().map(String::as_str).chain(mentioned).map(str::to_lowercase);
    let extension = |name: String| {
        let unpacked = [".gz", ".bz2", ".xz", ".zst", ".zip"].iter().find_map(|end| name.strip_suffix(end));
        unpacked.unwrap_or(&name).rsplit_once('.').map(|(_, extension)| extension.to_owned())
    };
    names.filter_map(extension).collect()
}
