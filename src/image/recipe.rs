//! All that decides an image's content, and the key made from it.

use std::sync::{Arc, LazyLock};

use handlebars::Handlebars;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::debian;
use crate::model::SystemPackage;

macro_rules! embedded {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../images/", $name)))),*] };
}

const BASE_FILES: [(&str, &str); 4] = embedded!("online.sh", "apt-install.sh", "base.sh", "uv.lock");
const ENVIRONMENT_FILES: [(&str, &str); 4] =
    embedded!("online.sh", "apt-install.sh", "adapt.py", "libreoffice_docx2pdf.py");

static TEMPLATES: LazyLock<Handlebars> = LazyLock::new(|| {
    let mut templates = Handlebars::new();
    templates.set_strict_mode(true);
    // Only checked names are written into a Dockerfile. All other text travels in files.
    templates.register_escape_fn(handlebars::no_escape);
    for (name, text) in embedded!("base.Dockerfile", "environment.Dockerfile") {
        templates.register_template_string(name, text).expect("the embedded templates are valid");
    }
    templates
});

pub enum Parent {
    Debian,
    Built(Arc<Recipe>),
}

pub struct Recipe {
    parent: Parent,
    template: &'static str,
    files: &'static [(&'static str, &'static str)],
    system_packages: Vec<SystemPackage>,
    lock: String,
    reference: String,
}

impl Recipe {
    /// Debian with Python and uv.
    pub fn base() -> Arc<Self> {
        Self::new("base", Parent::Debian, "base.Dockerfile", &BASE_FILES, Vec::new(), String::new())
    }

    pub fn environment(parent: Arc<Self>, system_packages: &[SystemPackage], lock: &str) -> Arc<Self> {
        let mut system_packages = system_packages.to_vec();
        system_packages.sort();
        system_packages.dedup();
        let parent = Parent::Built(parent);
        Self::new("environment", parent, "environment.Dockerfile", &ENVIRONMENT_FILES, system_packages, lock.to_owned())
    }

    fn new(
        repository: &str,
        parent: Parent,
        template: &'static str,
        files: &'static [(&'static str, &'static str)],
        system_packages: Vec<SystemPackage>,
        lock: String,
    ) -> Arc<Self> {
        let mut recipe = Self { parent, template, files, system_packages, lock, reference: String::new() };
        let dockerfile = recipe.dockerfile(match &recipe.parent {
            Parent::Debian => debian::OFFICIAL,
            Parent::Built(parent) => parent.reference(),
        });
        let mut key = Sha256::new();
        for part in recipe.context(&dockerfile).flat_map(<[&str; 2]>::from) {
            key.update((part.len() as u64).to_be_bytes());
            key.update(part);
        }
        recipe.reference = format!("hotbed/{repository}:{}", hex::encode(key.finalize()));
        Arc::new(recipe)
    }

    /// The image's name on the engine. Its tag is the SHA-256 of the build context.
    pub fn reference(&self) -> &str {
        &self.reference
    }

    pub fn parent(&self) -> &Parent {
        &self.parent
    }

    pub(super) fn dockerfile(&self, from: &str) -> String {
        let fields = json!({"from": from, "system_packages": self.system_packages, "has_lock": !self.lock.is_empty()});
        TEMPLATES.render(self.template, &fields).expect("every field of the templates is given")
    }

    /// Names and contents.
    pub(super) fn context<'a>(&'a self, dockerfile: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.files.iter().copied().chain([("Dockerfile", dockerfile), ("requirements.lock", &self.lock)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reference(system_packages: &[&str], lock: &str) -> String {
        let system_packages: Vec<_> = system_packages.iter().map(|name| name.parse().unwrap()).collect();
        Recipe::environment(Recipe::base(), &system_packages, lock).reference().to_owned()
    }

    #[test]
    fn the_key_follows_content_and_nothing_else() {
        assert_eq!(reference(&["jq", "make"], "six==1"), reference(&["make", "jq", "jq"], "six==1"));
        assert_ne!(reference(&["jq"], "six==1"), reference(&["jq"], "six==2"));
        assert_ne!(reference(&["jq"], "six==1"), reference(&[], "six==1"));
    }
}
