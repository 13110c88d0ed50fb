//! Which packages one run may install. Under a list, they grow by the dependencies of each wheel that it fetches.

use std::collections::HashMap;
use std::io::{Read, Seek};

use crate::model::{Install, Requirement};

/// pip needs these to build a package that has no wheel.
const BUILD_TOOLS: [&str; 6] = ["flit-core", "hatchling", "poetry-core", "setuptools", "setuptools-scm", "wheel"];
const MAX_METADATA_BYTES: u64 = 1 << 20;

pub struct Allowed {
    /// None if everything is allowed.
    listed: Option<ByName>,
    dependencies: ByName,
}

type ByName = HashMap<String, Vec<Requirement>>;

fn add(requirements: &mut ByName, new: Requirement) {
    let known = requirements.entry(new.distribution()).or_default();
    if !known.contains(&new) {
        known.push(new);
    }
}

impl Allowed {
    pub fn new(install: &Install) -> Self {
        let mut allowed =
            Self { listed: (*install != Install::Anything).then(ByName::new), dependencies: ByName::new() };
        if let (Install::Only(requirements), Some(listed)) = (install, &mut allowed.listed) {
            for requirement in requirements {
                add(listed, requirement.clone());
            }
            for tool in BUILD_TOOLS {
                add(&mut allowed.dependencies, tool.parse().expect("it is a name"));
            }
        }
        allowed
    }

    pub fn is_limited(&self) -> bool {
        self.listed.is_some()
    }

    pub fn has_package(&self, package: &str) -> bool {
        self.listed
            .as_ref()
            .is_none_or(|listed| listed.contains_key(package) || self.dependencies.contains_key(package))
    }

    /// Only the list limits versions. pip itself keeps a dependency to those that its parent asks for.
    pub fn has_version(&self, package: &str, version: &str) -> bool {
        let entries = self.listed.as_ref().and_then(|listed| listed.get(package));
        entries.is_none_or(|entries| entries.iter().any(|entry| entry.allows_version(version)))
    }

    /// An optional dependency is added only if `package` is allowed with the extra that brings it.
    pub fn add_dependencies(&mut self, package: &str, dependencies: Vec<Requirement>) {
        let parents =
            self.listed.iter().chain([&self.dependencies]).filter_map(|requirements| requirements.get(package));
        let parents: Vec<_> = parents.flatten().cloned().collect();
        for dependency in dependencies {
            if parents.iter().any(|parent| dependency.may_be_needed_by(parent)) {
                add(&mut self.dependencies, dependency);
            }
        }
    }
}

/// None if the file is not a wheel.
pub fn dependencies_of_wheel(wheel: impl Read + Seek) -> Option<Vec<Requirement>> {
    let mut archive = zip::ZipArchive::new(wheel).ok()?;
    let is_metadata = |name: &str| {
        name.split_once('/').is_some_and(|(folder, rest)| folder.ends_with(".dist-info") && rest == "METADATA")
    };
    let name = archive.file_names().flatten().find(|name| is_metadata(name))?.into_owned();
    let mut bytes = Vec::new();
    archive.by_name(&name).ok()?.take(MAX_METADATA_BYTES).read_to_end(&mut bytes).ok()?;
    let metadata = String::from_utf8_lossy(&bytes);
    let headers = metadata.lines().take_while(|line| !line.is_empty());
    Some(headers.filter_map(|line| line.strip_prefix("Requires-Dist:")?.trim().parse().ok()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requirements(texts: &[&str]) -> Vec<Requirement> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn a_list_allows_its_versions_and_the_dependencies_of_its_extras() {
        let mut allowed = Allowed::new(&Install::Only(requirements(&["Web_Kit[fast]<2"])));
        assert!(allowed.has_version("web-kit", "1.9") && !allowed.has_version("web-kit", "2.0"));
        assert!(!allowed.has_package("core"));
        let needs = ["core (>=1)", "speed; extra == 'fast'", "docs; extra == 'docs'", "old; python_version < '3.12'"];
        allowed.add_dependencies("web-kit", requirements(&needs));
        allowed.add_dependencies("stranger", requirements(&["other"]));
        assert_eq!(
            ["core", "speed", "old", "docs", "other"].map(|name| allowed.has_package(name)),
            [true, true, true, false, false]
        );
    }
}
