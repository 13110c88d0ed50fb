//! Script and function snippets as tools, with names and schemas that every model provider accepts.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::model::{Mode, Name, RUN_CODE, Snippet};
use crate::python;

pub const CHOOSE_ENVIRONMENT: &str = "choose_environment";
pub const UPLOAD_FILE: &str = "upload_file";
pub const GET_OUTPUT: &str = "get_output";
pub const BUILT_IN_TOOLS: [&str; 4] = [RUN_CODE, CHOOSE_ENVIRONMENT, UPLOAD_FILE, GET_OUTPUT];
/// The tool with which an agent that writes Python ends its task.
const FINAL_ANSWER: &str = "final_answer";
/// What the strictest model providers take.
const MAX_NAME_BYTES: usize = 64;

/// A script or function snippet, as a tool for a model.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SnippetTool {
    /// The snippet's name if that can name a tool, and otherwise that name with a checksum added.
    pub name: String,
    /// Likewise, for a framework whose tool names must be Python identifiers.
    pub python_name: String,
    /// What to give as a run's `snippet`.
    pub snippet: Name,
    pub description: String,
    /// A JSON schema of a run's `parameters`.
    pub input_schema: Map<String, Value>,
}

/// Leaves out guides, which are read and never run.
pub fn snippet_tools<'a>(snippets: impl Iterator<Item = &'a Snippet>) -> Vec<SnippetTool> {
    let snippets: Vec<_> = snippets.filter(|snippet| snippet.mode != Mode::Guide).collect();
    let mut identifier_counts = HashMap::<String, usize>::new();
    for snippet in &snippets {
        *identifier_counts.entry(as_identifier(&snippet.name)).or_default() += 1;
    }
    let tool = |snippet: &Snippet| {
        let name = &snippet.name;
        let identifier = as_identifier(name);
        let is_identifier_free =
            identifier_counts[&identifier] == 1 && identifier != FINAL_ANSWER && !python::is_keyword(&identifier);
        let description = match snippet.description.as_str() {
            "" => format!("Run the stored code {name}."),
            description => description.to_owned(),
        };
        SnippetTool {
            name: tool_name(name, name, !BUILT_IN_TOOLS.contains(&&**name)),
            python_name: tool_name(name, &identifier, is_identifier_free),
            snippet: name.clone(),
            description,
            input_schema: input_schema(snippet),
        }
    };
    snippets.into_iter().map(tool).collect()
}

fn as_identifier(name: &str) -> String {
    let prefix = if name.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
    format!("{prefix}{}", name.replace(['-', '.'], "_"))
}

/// The checksum is of the snippet's own name, so it stays the same whatever other snippets are stored.
fn tool_name(snippet: &Name, wanted: &str, is_free: bool) -> String {
    if is_free && wanted.len() <= MAX_NAME_BYTES && !wanted.contains('.') {
        return wanted.to_owned();
    }
    let checksum = hex::encode(&Sha256::digest(snippet.as_bytes())[..4]);
    format!("{:.1$}_{checksum}", wanted.replace('.', "_"), MAX_NAME_BYTES - checksum.len() - 1)
}

fn input_schema(snippet: &Snippet) -> Map<String, Value> {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for (name, parameter) in &snippet.parameters {
        let Value::Object(mut schema) = json!(parameter) else { unreachable!("a parameter is a struct") };
        // Some providers refuse a default of null, and an array that does not say what it holds.
        schema.retain(|_, value| !value.is_null());
        if schema.get("type").is_some_and(|kind| kind == "array") {
            schema.insert("items".to_owned(), json!({}));
        }
        properties.insert(name.to_string(), schema.into());
        if parameter.default.is_none() {
            required.push(name);
        }
    }
    let fields = [
        ("type", json!("object")),
        ("properties", properties.into()),
        ("required", json!(required)),
        ("additionalProperties", json!(false)),
    ];
    fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tools(definitions: &[&str]) -> Vec<SnippetTool> {
        let snippets: Vec<Snippet> = definitions.iter().map(|yaml| serde_yaml::from_str(yaml).unwrap()).collect();
        snippet_tools(snippets.iter())
    }

    fn named(names: &[&str]) -> Vec<SnippetTool> {
        let definitions: Vec<_> = names.iter().map(|name| format!("{{name: '{name}', mode: script}}")).collect();
        tools(&definitions.iter().map(String::as_str).collect::<Vec<_>>())
    }

    #[test]
    fn a_guide_is_no_tool() {
        assert!(tools(&["{name: how, mode: guide}"]).is_empty());
    }

    #[test]
    fn a_name_that_providers_accept_is_kept() {
        let [tool] = &named(&["top-customers"])[..] else { panic!() };
        assert_eq!([&tool.name, &tool.python_name], ["top-customers", "top_customers"]);
    }

    #[test]
    fn any_other_name_gets_a_checksum_and_fits() {
        let long = "x".repeat(100);
        for (tool, start) in named(&["a.b", "run_code", &long]).iter().zip(["a_b_", "run_code_", "xxxx"]) {
            assert!(tool.name.starts_with(start) && tool.name.len() <= MAX_NAME_BYTES, "{}", tool.name);
        }
    }

    #[test]
    fn python_names_are_distinct_identifiers() {
        let names: Vec<_> =
            named(&["a-b", "a_b", "import", "final_answer", "3d"]).into_iter().map(|tool| tool.python_name).collect();
        assert!(names[0].starts_with("a_b_") && names[1].starts_with("a_b_") && names[0] != names[1]);
        assert!(names[2].starts_with("import_") && names[3].starts_with("final_answer_"));
        assert_eq!(names[4], "_3d");
    }

    #[test]
    fn a_schema_has_no_null_default_and_no_bare_array() {
        let parameters = "{rows: {type: array}, note: {type: string, default: null}}";
        let [tool] = &tools(&[&format!("{{name: s, mode: script, parameters: {parameters}}}")])[..] else { panic!() };
        assert_eq!(
            tool.input_schema["properties"],
            json!({"rows": {"type": "array", "items": {}}, "note": {"type": "string"}})
        );
        assert_eq!(tool.input_schema["required"], json!(["rows"]));
    }
}
