//! hotbed as MCP tools. They call the HTTP API, so they have their token's rights and no others.

mod files;
mod folders;
mod report;
mod runs;
mod snippets;

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::Request;
use axum::response::IntoResponse;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::client::Client;
use crate::model::{Code, EnvironmentInfo, HINT_SEPARATOR, Name, Problem, Size};
use folders::Folders;

use crate::model::RUN_CODE;

const CHOOSE_ENVIRONMENT: &str = "choose_environment";
const UPLOAD_FILE: &str = "upload_file";
const GET_OUTPUT: &str = "get_output";
const OWN_TOOLS: [&str; 4] = [RUN_CODE, CHOOSE_ENVIRONMENT, UPLOAD_FILE, GET_OUTPUT];

const INSTRUCTIONS: &str = "hotbed runs Python in a sandbox. A run reads its inputs in the folder os.environ[\"INPUT_DIR\"], \
    and the files that it writes to its working folder are kept as its outputs. When one fails, follow its hint.";

#[derive(Clone)]
struct Server {
    client: Client,
    folders: Folders,
    /// For runs that name none. Over HTTP each request stands alone, so this is new each time.
    chat: Name,
}

pub async fn serve_stdio(client: Client, folders: &[PathBuf]) -> Result<(), Problem> {
    let server = Server { client, folders: Folders::new(folders)?, chat: Name::generate() };
    let failed = |error: &dyn std::error::Error| {
        Problem::caused_by(Code::InvalidInput, error, "An MCP client starts this command.")
    };
    let running = server.clone().serve(rmcp::transport::stdio()).await.map_err(|error| failed(&error))?;
    running.waiting().await.map_err(|error| failed(&error))?;
    server.close_own_session().await;
    Ok(())
}

/// No file of the service's machine can be reached this way.
pub async fn answer_http(client: Client, request: Request, most: Size) -> impl IntoResponse {
    let server = Server { client, folders: Folders::default(), chat: Name::generate() };
    // Any host name is fine, since a page that rebinds one has no token.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().enforce_origin_validation();
    let config = config.with_legacy_session_mode(false).with_max_request_body_bytes(most.0 as usize);
    StreamableHttpService::new(move || Ok(server.clone()), Arc::new(NeverSessionManager::default()), config)
        .handle(request)
        .await
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("hotbed", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.tools()
            .await
            .map(ListToolsResult::with_all_items)
            .map_err(|problem| ErrorData::internal_error(explain(&problem), None))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // Dropping the call closes its request, which ends its run.
        let called = context.ct.run_until_cancelled(self.call(&call.name, call.arguments.unwrap_or_default())).await;
        let outcome = called.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?;
        Ok(outcome.unwrap_or_else(|problem| CallToolResult::error(vec![ContentBlock::text(explain(&problem))])).into())
    }
}

impl Server {
    async fn tools(&self) -> Result<Vec<Tool>, Problem> {
        let environments: Vec<EnvironmentInfo> = self.client.list("environments").await?;
        // An agent that may run no code has no environment.
        let mut tools = if environments.is_empty() { Vec::new() } else { self.code_tools(&environments).into() };
        tools.extend(self.file_tools());
        tools.extend(self.snippets().await?.iter().map(|snippet| self.snippet_tool(snippet)));
        Ok(tools)
    }

    async fn call(&self, name: &str, arguments: JsonObject) -> Result<CallToolResult, Problem> {
        match name {
            RUN_CODE => self.run_code(read(arguments)?).await,
            CHOOSE_ENVIRONMENT => self.choose_environment(read(arguments)?).await,
            UPLOAD_FILE => self.upload_file(read(arguments)?).await,
            GET_OUTPUT => self.get_output(read(arguments)?).await,
            _ => self.run_snippet(name, arguments).await,
        }
    }

    /// Plain and flat, as every model takes it, and without the fields for host files where there are none.
    fn schema<T: JsonSchema>(&self) -> JsonObject {
        fn simplify(schema: &mut schemars::Schema) {
            if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
                schema.insert("type".to_owned(), kind);
            }
            for key in ["$schema", "title", "default", "format", "pattern"] {
                schema.remove(key);
            }
        }
        let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        let settings = settings.with_transform(schemars::transform::RecursiveTransform(simplify));
        let mut schema = std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object());
        if let Some(Value::Object(fields)) = schema.get_mut("properties") {
            fields.retain(|name, _| !name.starts_with("host_") || !self.folders.is_empty());
            for (_, field) in fields.iter_mut().filter(|(name, _)| name.starts_with("host_")) {
                field["description"] =
                    format!("{} {}", field["description"].as_str().unwrap_or_default(), self.folders).into();
            }
        }
        schema
    }
}

fn read<T: DeserializeOwned>(arguments: JsonObject) -> Result<T, Problem> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let fault = error.to_string();
        let (cause, hint) = fault.rsplit_once(HINT_SEPARATOR).unwrap_or((&fault, "Call it again, as its schema says."));
        Problem::invalid(format!("the arguments are wrong: {cause}"), hint)
    })
}

fn explain(problem: &Problem) -> String {
    format!("error: {}\nhint: {}", report::shorten(&problem.message), report::shorten(&problem.hint))
}
