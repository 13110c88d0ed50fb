//! A recipe holds everything that determines an image's content. Its hash is the image's tag and cache key.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use handlebars::Handlebars;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::host::Access;
use crate::model::{Lock, Requirement, SystemPackage};

pub const OFFICIAL_DEBIAN: &str = "debian:bookworm-slim";

macro_rules! embedded {
    ($name:literal) => {
        ($name, include_str!(concat!("../../../images/", $name)))
    };
}

/// A file's name and content.
type File = (&'static str, &'static str);

pub(super) const ONLINE: File = embedded!("online.sh");
const APT_INSTALL: File = embedded!("apt-install.sh");
const INSTALL: File = embedded!("install.hbs");

struct Layout {
    repository: &'static str,
    template: File,
    files: &'static [File],
}

const BASE: Layout = Layout {
    repository: "hotbed/base",
    template: embedded!("base.Dockerfile"),
    files: &[ONLINE, APT_INSTALL, embedded!("base.sh"), embedded!("enter-links.sh"), embedded!("tools.lock")],
};
const ENVIRONMENT: Layout = Layout {
    repository: "hotbed/environment",
    template: embedded!("environment.Dockerfile"),
    files: &[
        ONLINE,
        APT_INSTALL,
        embedded!("adapt.py"),
        embedded!("fpdf_compatibility.py"),
        embedded!("libreoffice_docx2pdf.py"),
        embedded!("imports.py"),
    ],
};

static TEMPLATES: LazyLock<Handlebars> = LazyLock::new(|| {
    let mut templates = Handlebars::new();
    templates.set_strict_mode(true);
    // Escaping is not needed, because only validated names go into a Dockerfile. All other text is passed in files.
    templates.register_escape_fn(handlebars::no_escape);
    for (name, text) in [BASE.template, ENVIRONMENT.template, INSTALL] {
        templates.register_template_string(name, text).expect("the embedded templates are valid");
    }
    templates
});

pub enum Parent {
    Debian,
    /// An image that hotbed does not build, pinned to the id or digest that its name had when it was looked up.
    Foreign {
        id: String,
    },
    Built(Arc<Recipe>),
}

pub struct Recipe {
    pub parent: Parent,
    pub(super) access: Access,
    layout: &'static Layout,
    system_packages: Vec<SystemPackage>,
    lock: String,
    /// The distributions that the environment lists. The build fails unless they import.
    named_packages: BTreeSet<String>,
    reference: String,
}

impl Recipe {
    /// Debian with Python and uv.
    pub fn base() -> Arc<Self> {
        Self::base_on(Parent::Debian)
    }

    pub fn base_on(parent: Parent) -> Arc<Self> {
        Self::bare(parent, &BASE).keyed()
    }

    /// System packages get a separate image, so that changing the Python packages does not reinstall them.
    pub fn with_system_packages(self: Arc<Self>, packages: &[SystemPackage]) -> Arc<Self> {
        if packages.is_empty() {
            return self;
        }
        let mut system_packages = packages.to_vec();
        system_packages.sort();
        system_packages.dedup();
        Self { system_packages, ..Self::bare(Parent::Built(self), &ENVIRONMENT) }.keyed()
    }

    pub fn with_lock(self: Arc<Self>, lock: &Lock, named: &[Requirement], access: Access) -> Arc<Self> {
        // A package with an environment marker may rightly be absent.
        let named_packages =
            named.iter().filter(|package| !package.has_marker()).map(Requirement::distribution).collect();
        Self { lock: lock.pins_text(), named_packages, access, ..Self::bare(Parent::Built(self), &ENVIRONMENT) }.keyed()
    }

    fn bare(parent: Parent, layout: &'static Layout) -> Self {
        Self {
            parent,
            access: Access::default(),
            layout,
            system_packages: Vec::new(),
            lock: String::new(),
            named_packages: BTreeSet::new(),
            reference: String::new(),
        }
    }

    fn keyed(mut self) -> Arc<Self> {
        let dockerfile = self.dockerfile(match &self.parent {
            Parent::Debian => OFFICIAL_DEBIAN,
            Parent::Foreign { id } => id,
            Parent::Built(parent) => parent.reference(),
        });
        let mut key = Sha256::new();
        for part in self.context(&dockerfile).flat_map(<[&str; 2]>::from) {
            key.update((part.len() as u64).to_be_bytes());
            key.update(part);
        }
        self.reference = format!("{}:{}", self.layout.repository, hex::encode(key.finalize()));
        Arc::new(self)
    }

    /// The image's name on the engine. Its tag is the SHA-256 of the build context.
    pub fn reference(&self) -> &str {
        &self.reference
    }

    /// For progress messages.
    pub(super) fn describe(&self) -> String {
        match (&self.parent, &self.system_packages[..]) {
            (Parent::Built(_), []) => "Installing Python packages".to_owned(),
            (Parent::Built(_), _) => "Installing system packages".to_owned(),
            _ => "Building the base image".to_owned(),
        }
    }

    pub(super) fn is_on_top_of_packages(&self) -> bool {
        matches!(&self.parent, Parent::Built(parent) if !parent.lock.is_empty() || parent.is_on_top_of_packages())
    }

    pub(super) fn dockerfile(&self, from: &str) -> String {
        self.render(self.layout.template.0, from)
    }

    /// The shell command that an environment's Dockerfile runs.
    pub(super) fn install_command(&self) -> String {
        self.render(INSTALL.0, "")
    }

    fn render(&self, template: &str, from: &str) -> String {
        let fields = json!({
            "from": from, "system_packages": self.system_packages, "has_lock": !self.lock.is_empty(),
            "named_packages": self.named_packages,
        });
        TEMPLATES.render(template, &fields).expect("every field of the templates is given")
    }

    /// The names and contents of the files in the build context. The `scope` file changes the cache key, so that an
    /// image built with one workspace's credentials is never used for another workspace.
    pub(super) fn context<'a>(&'a self, dockerfile: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let made = [("Dockerfile", dockerfile), ("requirements.lock", &self.lock), ("scope", &self.access.scope)];
        self.layout.files.iter().copied().chain(made)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reference(system_packages: &[&str], lock: &str, scope: &str) -> String {
        let system_packages: Vec<_> = system_packages.iter().map(|name| name.parse().unwrap()).collect();
        let access = Access { scope: scope.to_owned(), ..Access::default() };
        let system = Recipe::base().with_system_packages(&system_packages);
        system.with_lock(&Lock::parse(lock).unwrap(), &[], access).reference().to_owned()
    }

    #[test]
    fn the_key_follows_content_and_nothing_else() {
        let plain = reference(&["jq", "make"], "six==1", "");
        assert_eq!(plain, reference(&["make", "jq", "jq"], "# note\r\nsix==1\r\n", ""));
        assert_ne!(plain, reference(&["jq", "make"], "six==2", ""));
        assert_ne!(plain, reference(&["jq"], "six==1", ""));
        assert_ne!(plain, reference(&["jq", "make"], "six==1", "acme"));
    }
}
