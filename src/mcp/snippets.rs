//! One typed tool for each script or function that the caller may run.

use std::path::PathBuf;

use rmcp::model::{CallToolResult, JsonObject, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::arguments;
use super::runs::Input;
use super::server::Server;
use crate::agent_text::{BUILT_IN_TOOLS, SnippetTool};
use crate::model::{Problem, RunRequest};

/// The arguments that every snippet's tool has besides the snippet's own parameters.
#[derive(Deserialize, JsonSchema)]
struct Files {
    /// Files that it is to read.
    #[serde(default)]
    inputs: Vec<Input>,
    /// Files or folders of the user's machine that it is to read, each under its base name.
    #[serde(default)]
    host_paths: Vec<PathBuf>,
}

impl Server {
    pub async fn snippet_tools(&self) -> Result<Vec<Tool>, Problem> {
        let file_arguments = self.schema::<Files>();
        let with_files = |tool: SnippetTool| {
            let mut schema = tool.input_schema.clone();
            for (name, argument) in file_arguments["properties"].as_object().into_iter().flatten() {
                schema["properties"][free_name(&tool, name)] = argument.clone();
            }
            Tool::new(tool.name, tool.description, schema)
        };
        Ok(self.client.list("tools").await?.into_iter().map(with_files).collect())
    }

    pub async fn run_snippet(&self, name: &str, mut parameters: JsonObject) -> Result<CallToolResult, Problem> {
        let tools: Vec<SnippetTool> = self.client.list("tools").await?;
        let Some(tool) = tools.iter().find(|tool| tool.name == name) else {
            let known = tools.iter().map(|tool| tool.name.as_str()).chain(BUILT_IN_TOOLS);
            return Err(Problem::unknown("tool", name, known, "List the tools again."));
        };
        let take = |name: &str| Some((name.to_owned(), parameters.remove(&free_name(tool, name))?));
        let Files { inputs, host_paths } =
            self.read(["inputs", "host_paths"].into_iter().filter_map(take).collect())?;
        arguments::tidy_parameters(&mut parameters, &tool.input_schema);
        let request = RunRequest { snippet: Some(tool.snippet.clone()), parameters, ..RunRequest::default() };
        self.run(request, inputs, host_paths).await
    }
}

/// Adds underscores until no parameter of the snippet has the name.
fn free_name(tool: &SnippetTool, wanted: &str) -> String {
    let mut names = std::iter::successors(Some(wanted.to_owned()), |name| Some(format!("{name}_")));
    names.find(|name| tool.input_schema["properties"].get(name).is_none()).expect("parameters are finite")
}
