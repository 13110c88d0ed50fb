//! Reads definitions from YAML files, along with the files they refer to. Only the CLI does this, never the service.

mod reading;
mod requirements;
mod seeds;
mod yaml;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use reading::{Located, read};

use crate::model::{Definition, Document, Language, Lock, Mistakes, Name, Origin, Problem};
use crate::text;

/// Loads the given files, and every `.yaml` and `.yml` file under the given folders that is not hidden.
pub fn load(paths: &[PathBuf]) -> Result<Vec<Document>, Problem> {
    let mut documents = Vec::new();
    let mut mistakes = Mistakes::default();
    let mut seen = BTreeSet::new();
    for root in paths {
        let is_shown =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
            let entry = entry.map_err(|error| text::unreadable(&root.display().to_string(), &error.into()))?;
            let path = entry.path();
            let is_yaml =
                path.extension().is_some_and(|end| end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml"));
            let full_path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
            if entry.file_type().is_dir() || !(is_yaml || entry.depth() == 0) || !seen.insert(full_path) {
                continue;
            }
            for (definition, origin) in yaml::parse(path, &read(path)?, &mut mistakes) {
                let mut document = Document { definition, lock: None, origin, granted: Vec::new() };
                if let Err((place, problem)) = read_named_files(&mut document) {
                    mistakes.add(place, problem);
                }
                documents.push(document);
            }
        }
    }
    mistakes.into_result().map(|()| documents)
}

/// The path of an environment's lock file, which is next to the file that defines the environment.
pub fn lock_path(origin: &Origin, environment: &Name) -> PathBuf {
    beside(origin, &format!("{environment}.lock"))
}

/// The JSON Schema of a definition, for use in editors.
pub fn schema() -> schemars::Schema {
    schemars::generate::SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<Definition>()
}

fn beside(origin: &Origin, name: &str) -> PathBuf {
    Path::new(&origin.file).with_file_name("").join(name)
}

fn read_named_files(Document { definition, lock, origin, .. }: &mut Document) -> Result<(), Located> {
    match definition {
        Definition::Environment(environment) => {
            if let Some(name) = environment.requirements.take() {
                requirements::read_into(
                    environment,
                    &beside(origin, &name),
                    &origin.of_key("requirements").to_string(),
                    0,
                )?;
            }
            let path = lock_path(origin, &environment.name);
            if path.exists() {
                let text = read(&path).map_err(|problem| (origin.of_key("name").to_string(), problem))?;
                *lock = Some(
                    Lock::parse(&text).map_err(|(line, problem)| (format!("{}:{line}", path.display()), problem))?,
                );
            }
            Ok(())
        }
        Definition::Module(module) => read_code(module.file.take(), &mut module.code, origin),
        Definition::Snippet(snippet) => read_code(snippet.file.take(), &mut snippet.code, origin),
        Definition::Hook(handler) | Definition::Action(handler) => {
            if let Some(folder) = handler.home.from.take() {
                let read = seeds::read_into(&mut handler.home, &beside(origin, &folder));
                read.map_err(|problem| (origin.of_key("home").to_string(), problem))?;
            }
            handler.language = handler.language.or_else(|| match handler.file.as_ref()?.rsplit_once('.')?.1 {
                "sh" | "bash" => Some(Language::Bash),
                "py" => Some(Language::Python),
                "js" | "cjs" | "mjs" => Some(Language::Javascript),
                _ => None,
            });
            read_code(handler.file.take(), &mut handler.code, origin)
        }
        Definition::Agent(_) | Definition::Workspace(_) => Ok(()),
    }
}

fn read_code(file: Option<String>, code: &mut Option<String>, origin: &mut Origin) -> Result<(), Located> {
    let Some(file) = file else { return Ok(()) };
    if code.is_some() {
        return Err((
            origin.of_key("file").to_string(),
            Problem::invalid("both `file` and `code` are given", "Keep one."),
        ));
    }
    let path = beside(origin, &file);
    *code = Some(read(&path).map_err(|problem| (origin.of_key("file").to_string(), problem))?);
    origin.code_start = Some((path.display().to_string(), 1));
    Ok(())
}
