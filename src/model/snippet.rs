//! The definitions of snippets and modules, and the parameters of snippets.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::{Name, Problem, SecretUse, checked_string, is_identifier};

/// Stored code that belongs to an environment: an example for agents, or a script or function that they can call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Snippet {
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub kind: IgnoredAny,
    pub name: Name,
    /// The workspace to store this definition in. It overrides the command's workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Name>,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub environment: Name,
    pub mode: Mode,
    /// The snippet's parameters. The code refers to each as `<<name>>` or `{{name}}`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub parameters: IndexMap<ParameterName, Parameter>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretUse>,
    /// Stored modules that the code can import in addition to the environment's, at most 10.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<ModuleName>,
    /// The path of a file that holds the code, relative to this file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// An example for the agent to adapt. It is never run.
    Guide,
    /// Code that runs exactly as it is stored.
    Script,
    /// A script in which a top-level `return` gives the run's value.
    Function,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a parameter such as {type: integer}")]
pub struct Parameter {
    /// The parameter's type. By default, any JSON value is accepted.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<ParameterType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The value to use if the caller gives none. Without a default, the parameter is required. A default of null also
    /// lets the caller pass null.
    #[serde(default, deserialize_with = "keep_null", skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    /// The only values allowed.
    #[serde(rename = "enum", skip_serializing_if = "Option::is_none")]
    pub choices: Option<Vec<Value>>,
}

fn keep_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    // Converting to JSON would silently turn YAML's `.inf` and `.nan` into null.
    fn is_finite(value: &serde_yaml::Value) -> bool {
        let items = value
            .as_sequence()
            .into_iter()
            .flatten()
            .chain(value.as_mapping().into_iter().flat_map(|map| map.values()));
        value.as_f64().is_none_or(f64::is_finite) && items.into_iter().all(is_finite)
    }
    match serde_yaml::Value::deserialize(deserializer)? {
        value if is_finite(&value) => serde_json::to_value(value).map(Some).map_err(de::Error::custom),
        _ => Err(de::Error::custom("a default cannot be infinite or NaN")),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ParameterType {
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Object,
}

/// A stored Python file that code can import.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Module {
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub kind: IgnoredAny,
    pub name: ModuleName,
    /// The workspace to store this definition in. It overrides the command's workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Name>,
    /// The path of a file that holds the code, relative to this file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
}

checked_string!(
    /// A file name such as helpers.py, which is imported as `helpers`.
    ModuleName,
    |text: &str| match text.strip_suffix(".py") {
        Some(stem) if is_identifier(stem) && stem != "main" && !stem.starts_with("__") => Ok(()),
        _ => Err(Problem::invalid(
            format!("{text:?} cannot name a module"),
            "Use letters, digits and '_' and end with .py, as in helpers.py. main.py is the run's own script.",
        )),
    }
);

impl ModuleName {
    pub fn import_name(&self) -> &str {
        self.trim_end_matches(".py")
    }
}

checked_string!(ParameterName, |text: &str| match is_identifier(text) {
    true => Ok(()),
    false => Err(Problem::invalid(format!("{text:?} cannot name a parameter"), "Use letters, digits and '_'.")),
});

/// The values that a caller gives a snippet.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Arguments {
    pub parameters: serde_json::Map<String, Value>,
    /// More parameters, as pairs of a name and a text. Each text is parsed according to the parameter's declared type.
    pub parameter_texts: Vec<(String, String)>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rendered {
    pub code: String,
}
