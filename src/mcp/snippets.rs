//! One typed tool for each script or function that the caller may run.

use std::path::PathBuf;

use rmcp::model::{CallToolResult, JsonObject, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::runs::Input;
use super::{OWN_TOOLS, Server, read};
use crate::model::{Definition, Mode, Problem, RunRequest, Snippet};

/// What the strictest model providers take.
const MAX_TOOL_NAME_BYTES: usize = 64;

/// Beside a snippet's own parameters, unless one of those has the name.
#[derive(Deserialize, JsonSchema)]
struct Files {
    /// Files that it is to read.
    #[serde(default)]
    inputs: Vec<Input>,
    /// Files or folders of the user's machine that it is to read, under their last names.
    #[serde(default)]
    host_paths: Vec<PathBuf>,
}

impl Server {
    pub async fn snippets(&self) -> Result<Vec<Snippet>, Problem> {
        let runnable = |definition| match definition {
            Definition::Snippet(snippet) if snippet.mode != Mode::Guide => Some(snippet),
            _ => None,
        };
        Ok(self.client.list("snippets").await?.into_iter().filter_map(runnable).collect())
    }

    pub fn snippet_tool(&self, snippet: &Snippet) -> Tool {
        let mut properties = JsonObject::new();
        for (name, parameter) in &snippet.parameters {
            let mut schema = json!(parameter);
            // Some providers refuse an array that does not say what it holds.
            if schema["type"] == "array" {
                schema["items"] = json!({});
            }
            if parameter.default == Some(Value::Null) {
                schema.as_object_mut().map(|schema| schema.remove("default"));
            }
            properties.insert(name.to_string(), schema);
        }
        for (name, schema) in self.schema::<Files>()["properties"].as_object().into_iter().flatten() {
            properties.insert(free_name(snippet, name), schema.clone());
        }
        let required: Vec<_> = snippet
            .parameters
            .iter()
            .filter(|(_, parameter)| parameter.default.is_none())
            .map(|(name, _)| name)
            .collect();
        let schema =
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let description = Some(snippet.description.clone()).filter(|text| !text.is_empty());
        let description = description.unwrap_or_else(|| format!("Run the stored code {}.", snippet.name));
        Tool::new(tool_name(snippet), description, rmcp::model::object(schema))
    }

    pub async fn run_snippet(&self, tool: &str, mut parameters: JsonObject) -> Result<CallToolResult, Problem> {
        let snippets = self.snippets().await?;
        let Some(snippet) = snippets.iter().find(|snippet| tool_name(snippet) == tool) else {
            let names: Vec<_> = snippets.iter().map(tool_name).collect();
            return Err(Problem::unknown(
                "tool",
                tool,
                names.iter().map(String::as_str).chain(OWN_TOOLS),
                "List the tools again.",
            ));
        };
        let take = |name: &str| {
            Some((name.to_owned(), parameters.remove(&free_name(snippet, name)).filter(|value| !value.is_null())?))
        };
        let Files { inputs, host_paths } = read(["inputs", "host_paths"].into_iter().filter_map(take).collect())?;
        self.run(
            RunRequest { snippet: Some(snippet.name.clone()), parameters, ..RunRequest::default() },
            inputs,
            host_paths,
        )
        .await
    }
}

fn free_name(snippet: &Snippet, wanted: &str) -> String {
    let mut names = std::iter::successors(Some(wanted.to_owned()), |name| Some(format!("{name}_")));
    names.find(|name| snippet.parameters.keys().all(|taken| **taken != **name)).expect("parameters are finite")
}

/// The snippet's own where that can name a tool. Any other stays the same whatever else is stored.
fn tool_name(Snippet { name, .. }: &Snippet) -> String {
    if name.len() <= MAX_TOOL_NAME_BYTES && !name.contains('.') && !OWN_TOOLS.contains(&&**name) {
        return name.to_string();
    }
    let mark = hex::encode(&Sha256::digest(name.as_bytes())[..4]);
    format!("{:.1$}_{mark}", name.replace('.', "_"), MAX_TOOL_NAME_BYTES - mark.len() - 1)
}
