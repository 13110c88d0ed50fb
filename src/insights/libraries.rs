//! Says which package would give an environment what its runs have lacked.

use crate::definitions::Catalog;
use crate::model::{LibraryKind, Requirement, WantedLibrary};
use crate::selection::{has_module, known_provider_of};

pub fn still_wanted(wanted: Vec<WantedLibrary>, catalog: &Catalog) -> Vec<WantedLibrary> {
    let with_package = |library: WantedLibrary| {
        let environment = catalog.environment(&library.environment).ok()?;
        let mut packages = environment.packages.iter().map(Requirement::distribution);
        let mut system_packages = environment.lineage().flat_map(|found| &found.definition.system_packages);
        let name = &*library.name;
        let (is_there, package) = match library.kind {
            LibraryKind::MissingModule => (packages.any(|package| has_module(&package, name)), known_provider_of(name)),
            LibraryKind::MissingProgram => (system_packages.any(|package| &**package == name), None),
            LibraryKind::Installed => (packages.any(|package| package == name), Some(name)),
        };
        let package = package.map(str::to_owned);
        (!is_there).then_some(WantedLibrary { package, ..library })
    };
    wanted.into_iter().filter_map(with_package).collect()
}
