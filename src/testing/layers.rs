//! Checks that imports point one way: between the modules, and between the files of each.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;
use walkdir::WalkDir;

/// Each module may import only from the rows below its own. `docs/concepts/architecture.md` explains them.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["api"],
    &["console", "e2b", "mcp"],
    &["service"],
    &["insights", "management"],
    &["runs"],
    &["events", "selection"],
    &["installs", "sandboxes"],
    &["images"],
    &["definitions", "cluster"],
    &["auth"],
    &["context", "hooks"],
    &["runner"],
    &["guest", "web"],
    &["agent_text", "client", "egress", "engine", "store", "template"],
    &["config", "python"],
    &["log", "text", "updates"],
    &["model"],
];

/// The files of each of these add methods to one type, or define types that refer to each other.
const ONE_TYPE_IN_MANY_FILES: [&str; 5] = ["client", "egress", "engine", "model", "store"];
const MAX_FILES_IN_A_FOLDER: usize = 25;

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// By module path, such as `runs::flow`, without tests and comments.
fn sources() -> BTreeMap<String, String> {
    let mut sources = BTreeMap::new();
    for entry in WalkDir::new(source_folder()).into_iter().map(Result::unwrap) {
        let path = entry.path().strip_prefix(source_folder()).unwrap().to_str().unwrap();
        let Some(module) = path.strip_suffix(".rs").map(|path| path.trim_end_matches("/mod").replace('/', "::")) else {
            continue;
        };
        if !module.split("::").any(|part| ["tests", "testing", "lib", "main"].contains(&part)) {
            let text = std::fs::read_to_string(entry.path()).unwrap();
            let code = text.split("mod tests {").next().unwrap().lines().filter(|line| !line.trim().starts_with("//"));
            // A visibility names a module without importing it.
            sources.insert(module, code.collect::<Vec<_>>().join("\n").replace("pub(in crate", "pub(in "));
        }
    }
    sources
}

/// The other files that this one names, through `crate::`, `super::` or its own `mod` lines.
fn imports(module: &str, sources: &BTreeMap<String, String>) -> BTreeSet<String> {
    let paths = Regex::new(r"\b(crate|super)((?:::\w+)*)(?:::\{([^;]*)\})?|\bmod (\w+);").unwrap();
    let parent = module.rsplit_once("::").map_or("", |(parent, _)| parent);
    let mut named = Vec::new();
    for found in paths.captures_iter(&sources[module]) {
        let path = match (found.get(1).map(|root| root.as_str()), found.get(4)) {
            (_, Some(child)) => format!("{module}::{}", child.as_str()),
            (Some("super"), _) if !found[2].is_empty() || found.get(3).is_some() => format!("{parent}{}", &found[2]),
            (Some("crate"), _) => found[2].to_owned(),
            _ => continue,
        };
        let items = found.get(3).map_or("", |items| items.as_str()).split(',').map(str::trim);
        let items: Vec<_> = items.filter(|item| !item.is_empty()).map(|item| format!("{path}::{item}")).collect();
        named.extend(if items.is_empty() { vec![path] } else { items });
    }
    let file_of = |path: String| {
        let mut prefixes =
            std::iter::successors(Some(path.trim_start_matches(':')), |path| Some(path.rsplit_once("::")?.0));
        prefixes.find(|prefix| sources.contains_key(*prefix)).map(str::to_owned)
    };
    named.into_iter().filter_map(file_of).filter(|file| file != module).collect()
}

fn top_module(module: &str) -> &str {
    module.split("::").next().unwrap()
}

#[test]
fn each_module_imports_only_from_the_layers_below_it() {
    let layer = |module: &str| {
        LAYERS
            .iter()
            .position(|layer| layer.contains(&top_module(module)))
            .unwrap_or_else(|| panic!("{module} has no layer"))
    };
    let sources = sources();
    assert!(imports("runs::flow", &sources).contains("events"), "the imports are not being found");
    let mut upward = Vec::new();
    for module in sources.keys() {
        for imported in imports(module, &sources) {
            if top_module(&imported) != top_module(module) && layer(&imported) <= layer(module) {
                upward.push(format!("{module} imports {imported}"));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let sources = sources();
    let checked = sources.keys().filter(|module| !ONE_TYPE_IN_MANY_FILES.contains(&top_module(module)));
    let mut left: BTreeMap<_, _> = checked.map(|module| (module.clone(), imports(module, &sources))).collect();
    // A file on a circle both imports one of those that are left, and is imported by one.
    loop {
        let before = left.clone();
        left.retain(|module, imported| {
            imported.iter().any(|file| before.contains_key(file)) && before.values().any(|files| files.contains(module))
        });
        if left.len() == before.len() {
            break;
        }
    }
    assert!(left.is_empty(), "these are on a circle, or between two: {:#?}", left.keys());
}

#[test]
fn only_the_wiring_asks_whether_kubernetes_is_configured() {
    let sources = sources();
    let asking: Vec<_> =
        sources.iter().filter(|(_, code)| code.contains(".kubernetes")).map(|(module, _)| module).collect();
    let asking: Vec<_> = asking.into_iter().filter(|module| !module.starts_with("sandboxes::kubernetes")).collect();
    assert_eq!(asking, ["service::platform"]);
}

#[test]
fn no_folder_is_a_heap() {
    for folder in WalkDir::new(source_folder()).into_iter().map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        let files = folder.path().read_dir().unwrap().filter(|entry| entry.as_ref().unwrap().path().is_file()).count();
        assert!(files <= MAX_FILES_IN_A_FOLDER, "{} has {files} files", folder.path().display());
    }
}
