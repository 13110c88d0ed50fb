//! The types of form control, and the conversions between a definition's values and the controls' text.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::form::Form;
use crate::model::{Duration, Kind, Problem, Size};
use crate::template;

pub const PARAMETER_COLUMNS: [&str; 5] = ["name", "type", "default", "enum", "description"];
pub const AS_FILE: &str = "file:";

#[derive(Clone, Copy)]
pub enum Widget {
    Line,
    Whole,
    Bytes,
    Seconds,
    Text,
    Code,
    /// A list, with an item on each line.
    Lines,
    Words,
    Hosts,
    Yaml,
    /// A mapping of strings to strings, written in YAML.
    Texts,
    /// A checkbox, with its default value.
    Flag(bool),
    OneOf(&'static [(&'static str, &'static str)]),
    /// A choice of one stored definition. The string labels the option "none", and is empty if there is no such option.
    Stored(Kind, &'static str),
    Several(Kind),
    Event(Kind),
    Secrets,
    Parameters,
}

pub fn plain(value: &Value) -> String {
    if value.is_null() { String::new() } else { crate::text::of_value(value) }
}

impl Widget {
    /// The names of the form controls that make up the widget.
    pub fn names(self, path: &str) -> Vec<String> {
        match self {
            Self::Parameters => PARAMETER_COLUMNS.iter().map(|column| format!("{path}.{column}")).collect(),
            _ => vec![path.to_owned()],
        }
    }

    pub fn show(self, path: &str, value: &Value, form: &mut Form) {
        let items = || value.as_array().map_or_else(|| vec![plain(value)], |items| items.iter().map(plain).collect());
        match self {
            Self::Flag(default) if value.as_bool().unwrap_or(default) => form.add(path, "on"),
            Self::Flag(_) => {}
            _ if value.is_null() => {}
            Self::Bytes => form.add(path, Size(value.as_u64().unwrap_or(0)).to_string()),
            Self::Seconds => {
                form.add(path, plain(value).parse::<Duration>().map(|time| time.to_string()).unwrap_or_default())
            }
            Self::Lines | Self::Hosts => form.add(path, items().join("\n")),
            Self::Words => form.add(path, items().join(" ")),
            Self::Yaml | Self::Texts => form.add(path, serde_yaml::to_string(value).expect("plain data")),
            Self::Several(_) => {
                for name in items() {
                    form.add(path, name);
                }
            }
            Self::Secrets => {
                for used in value.as_array().into_iter().flatten() {
                    let name = plain(used.get("name").unwrap_or(used));
                    form.add(path, if used["file"] == true { format!("{AS_FILE}{name}") } else { name });
                }
            }
            Self::Parameters => {
                for (name, parameter) in value.as_object().into_iter().flatten() {
                    let default = match parameter.get("default") {
                        Some(Value::String(text)) if parameter["type"] == "string" && reads_as_itself(text) => {
                            text.clone()
                        }
                        default => default.map(Value::to_string).unwrap_or_default(),
                    };
                    let cells = [
                        name.clone(),
                        plain(&parameter["type"]),
                        default,
                        plain(&parameter["enum"]),
                        plain(&parameter["description"]),
                    ];
                    for (control, cell) in self.names(path).into_iter().zip(cells) {
                        form.add(control, cell);
                    }
                }
            }
            _ => form.add(path, plain(value).replace("\r\n", "\n")),
        }
    }

    /// Reads the widget's value from the form. Null means that the definition omits the key.
    pub fn read(self, path: &str, form: &Form) -> Result<Value, Problem> {
        let typed = form.get(path);
        let mut chosen = form.all(path);
        chosen.sort_by_key(|choice| choice.trim_start_matches(AS_FILE));
        let chosen = || chosen.iter().copied().filter(|choice| !choice.is_empty());
        let words = || typed.split([',', ' ', '\t', '\n']).filter(|word| !word.is_empty());
        let not_yaml =
            |error: serde_yaml::Error| Problem::invalid(error.to_string(), "Write it in YAML, as the example shows.");
        Ok(match self {
            Self::Flag(default) if typed.is_empty() == default => json!(!default),
            Self::Flag(_) => Value::Null,
            Self::Several(_) => chosen().collect(),
            Self::Secrets => chosen()
                .map(|used| used.strip_prefix(AS_FILE).map_or(json!(used), |name| json!({"name": name, "file": true})))
                .collect(),
            Self::Parameters => read_parameters(&self.names(path), form)?.into(),
            _ if typed.trim().is_empty() => Value::Null,
            Self::Whole => typed
                .trim()
                .parse::<i64>()
                .map_err(|_| Problem::invalid(format!("{typed:?} is not a whole number"), ""))?
                .into(),
            Self::Code => typed.into(),
            Self::Lines => {
                typed.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
            }
            Self::Hosts if typed.trim().eq_ignore_ascii_case("none") => Value::Null,
            Self::Words | Self::Hosts => words().collect(),
            Self::Yaml => serde_yaml::from_str(typed).map_err(not_yaml)?,
            Self::Texts => json!(serde_yaml::from_str::<IndexMap<String, String>>(typed).map_err(not_yaml)?),
            _ => typed.trim().into(),
        })
    }
}

fn reads_as_itself(text: &str) -> bool {
    !text.is_empty() && text == text.trim() && text != "null" && !text.starts_with('"') && !text.contains(['\n', '\r'])
}

/// The rows of the parameter table, without the blank ones.
pub fn parameter_rows<'a>(controls: &[String], form: &'a Form) -> Vec<[&'a str; 5]> {
    let columns: Vec<_> = controls.iter().map(|control| form.all(control)).collect();
    let rows = (0..columns[0].len())
        .map(|row| std::array::from_fn(|column| columns[column].get(row).map_or("", |cell| cell.trim())));
    rows.filter(|[name, _, rest @ ..]: &[&str; 5]| !name.is_empty() || rest.iter().any(|cell| !cell.is_empty()))
        .collect()
}

fn read_parameters(controls: &[String], form: &Form) -> Result<Map<String, Value>, Problem> {
    let mut parameters = Map::new();
    for [name, kind, default, choices, description] in parameter_rows(controls, form) {
        let value = |text: &str| match kind == "string" && reads_as_itself(text) {
            true => Ok(text.into()),
            false => template::check_integers(text, name)
                .map(|()| serde_json::from_str::<Value>(text).unwrap_or_else(|_| text.into())),
        };
        let listed = || match serde_json::from_str(choices) {
            Ok(list @ Value::Array(_)) => Ok(list),
            _ => choices.split(',').map(|choice| value(choice.trim())).collect(),
        };
        let cells = [
            (kind, "type", kind.into()),
            (default, "default", value(default)?),
            (choices, "enum", listed()?),
            (description, "description", description.into()),
        ];
        let given =
            cells.into_iter().filter(|(typed, ..)| !typed.is_empty()).map(|(_, key, value)| (key.to_owned(), value));
        if parameters.insert(name.to_owned(), given.collect::<Map<_, _>>().into()).is_some() {
            return Err(Problem::invalid(format!("two parameters are named `{name}`"), "Rename one."));
        }
    }
    Ok(parameters)
}
