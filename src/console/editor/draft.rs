//! Converts a definition to form values and back, and attaches each validation error to its field.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::console::fields::{self, Field};
use crate::console::form::Form;
use crate::hooks;
use crate::model::{Definition, HINT_SEPARATOR, Kind, Mistakes, Problem};

#[derive(Default)]
pub struct Errors {
    pub by_path: BTreeMap<&'static str, Vec<Problem>>,
    pub general: Vec<Problem>,
}

fn all_fields(kind: Kind) -> impl Iterator<Item = Field> {
    fields::groups(kind).into_iter().flat_map(|group| group.fields)
}

fn pointer(path: &str) -> String {
    format!("/{}", path.replace('.', "/"))
}

impl Errors {
    /// Attaches the problem to the field that best matches the key path `place`, and returns that field's path. `place`
    /// may lie inside a field, or contain several, as `limits` does. With no match, the problem is a general one.
    pub fn add(&mut self, kind: Kind, place: &str, problem: Problem) -> Option<&'static str> {
        let paths: Vec<_> = all_fields(kind).map(|field| field.path).collect();
        let holds = |outer: &str, inner: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let inside = || paths.iter().filter(|path| holds(place, path));
        let mentioned =
            || inside().find(|path| path.split_once('.').is_some_and(|(_, key)| problem.message.contains(key)));
        let path = paths.iter().find(|path| holds(path, place)).or_else(mentioned).or_else(|| inside().next()).copied();
        path.map_or(&mut self.general, |path| self.by_path.entry(path).or_default()).push(problem);
        path
    }

    pub fn take(&mut self, kind: Kind, mistakes: Mistakes) {
        for (place, mut problem) in mistakes.0 {
            if let Some(line) = place.code_line {
                problem.message = format!("line {line}: {}", problem.message);
            }
            self.add(kind, &place.key, problem);
        }
    }
}

pub fn filled(kind: Kind, definition: &Value) -> Form {
    let mut form = Form::default();
    for Field { path, widget, .. } in all_fields(kind) {
        widget.show(path, definition.pointer(&pointer(path)).unwrap_or(&Value::Null), &mut form);
    }
    // In a hook's form, an empty language means a URL hook, so the language that the code implies is filled in.
    if let Ok(Definition::Hook(hook)) = serde::Deserialize::deserialize(definition)
        && let Some(language) = hooks::language(&hook)
    {
        form.set("language", language.to_string().to_lowercase());
    }
    form
}

/// Builds a definition from the form. A field that the user has not changed keeps its exact stored value, even if the
/// form displays it differently.
pub fn read(kind: Kind, stored: &Value, form: &mut Form, errors: &mut Errors) -> Option<Definition> {
    take_upload(kind, form, errors);
    let shown = filled(kind, stored);
    let mut draft = if stored.is_null() { json!({}) } else { stored.clone() };
    for Field { path, widget, .. } in all_fields(kind) {
        match widget.read(path, form) {
            Ok(value) if !stored.is_null() && widget.read(path, &shown).is_ok_and(|before| before == value) => {}
            Ok(value) => set(&mut draft, path, value),
            Err(problem) => drop(errors.add(kind, path, problem)),
        }
    }
    if draft["name"].is_null() {
        draft["name"] = "".into();
    }
    let definition = match kind {
        Kind::Environment => parse(kind, draft, errors).map(Definition::Environment),
        Kind::Snippet => parse(kind, draft, errors).map(Definition::Snippet),
        Kind::Module => parse(kind, draft, errors).map(Definition::Module),
        Kind::Agent => parse(kind, draft, errors).map(Definition::Agent),
        Kind::Hook => parse(kind, draft, errors).map(Definition::Hook),
        Kind::Action => parse(kind, draft, errors).map(Definition::Action),
        Kind::Workspace => None,
    };
    definition.filter(|_| errors.by_path.is_empty() && errors.general.is_empty())
}

/// An uploaded file replaces the code. It also supplies the name, if the form has none.
fn take_upload(kind: Kind, form: &mut Form, errors: &mut Errors) {
    match form.uploads.pop() {
        Some((file, Ok(code))) => {
            form.set("code", code);
            if form.get("name").trim().is_empty() {
                form.set("name", if kind == Kind::Module { &file } else { file.split('.').next().unwrap_or_default() });
            }
        }
        Some((_, Err(problem))) => drop(errors.add(kind, "code", problem)),
        None => {}
    }
}

fn set(draft: &mut Value, path: &str, value: Value) {
    let (holder, key) = match path.split_once('.') {
        Some((outer, key)) if !value.is_null() || draft.get(outer).is_some() => (&mut draft[outer], key),
        _ => (draft, path),
    };
    match (holder.as_object_mut(), value) {
        (Some(fields), Value::Null) => drop(fields.shift_remove(key)),
        (_, value) => holder[key] = value,
    }
}

/// After an error, removes the invalid field and parses again, so that one submission reports all invalid fields.
fn parse<T: DeserializeOwned>(kind: Kind, mut draft: Value, errors: &mut Errors) -> Option<T> {
    loop {
        let error = match serde_path_to_error::deserialize(&draft) {
            Ok(parsed) => return Some(parsed),
            Err(error) => error,
        };
        let place = error.path().to_string();
        let fault = error.inner().to_string();
        if place == "." && !errors.by_path.is_empty() {
            return None;
        }
        let (cause, hint) = fault.rsplit_once(HINT_SEPARATOR).unwrap_or((&fault, ""));
        let path = errors.add(kind, &place, Problem::invalid(cause, hint))?;
        draft.pointer(&pointer(path))?;
        set(&mut draft, path, Value::Null);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_gives_back_the_definition_that_it_was_filled_from() {
        for yaml in [
            "{kind: Environment, name: e, description: d, packages: ['a>=1,<2'], limits: {memory: 1.5GB, timeout: 90s, cpus: 2}, network: public, \
              secrets: [A, {name: B, file: true}], indexes: [{url: 'https://example.com'}], reuse: false, file_types: [a, b]}",
            "{kind: Snippet, name: s, environment: e, mode: function, code: \" x\\n\", parameters: {b: {type: string, default: '7', enum: ['7', 'a, b']}, \
              a: {default: '7'}, c: {type: string, default: ''}, d: {type: string, default: null}, e: {type: array, default: [1]}, f: {}}}",
            "{kind: Hook, name: h, event: Stop, order: -1, async: true, variables: {A: '1.10', B: \"x\\ny\"}, home: {files: {a/b: 'no'}}}",
            "{kind: Agent, name: a, code: false, snippets: [s, t], rate_limit: 5/1m}",
        ] {
            let definition: Definition = serde_yaml::from_str(yaml).unwrap();
            let kind = definition.key().0;
            let mut errors = Errors::default();
            assert_eq!(read(kind, &Value::Null, &mut filled(kind, &json!(definition)), &mut errors), Some(definition));
        }
    }
}
