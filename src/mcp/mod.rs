//! The MCP server. Its tools call the HTTP API, so they have exactly the rights of the caller's token.

mod arguments;
mod documents;
mod files;
mod folders;
mod pictures;
mod progress;
mod report;
mod runs;
mod server;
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

use crate::agent_text::{CHOOSE_ENVIRONMENT, GET_OUTPUT, UPLOAD_FILE, shorten};
use crate::client::Client;
use crate::model::{Code, Duration, EnvironmentInfo, Problem, RUN_CODE, Size};
pub use folders::Folders;
use progress::Progress;
use server::Server;

/// Most clients give up on a call after 60 seconds.
pub const ANSWER_WITHIN: Duration = Duration::seconds(50);

const INSTRUCTIONS: &str = "hotbed runs Python in a sandbox, as a notebook does. A run has its inputs in its working \
    folder, and the files that it writes there are kept as its outputs. When one fails, follow its hint.";

pub async fn serve_stdio(client: Client, folders: &[PathBuf], answer_within: Duration) -> Result<(), Problem> {
    let origin = client.state_folder().is_none().then(|| client.address().to_owned());
    let server = Server::new(client.with_any_variables(), answer_within, origin);
    let server = Server { folders: Folders::new(folders)?, keeps_state: true, ..server };
    let failed = |error: &dyn std::error::Error| {
        Problem::caused_by(Code::InvalidInput, error, "An MCP client starts this command.")
    };
    let running = server.clone().serve(rmcp::transport::stdio()).await.map_err(|error| failed(&error))?;
    running.waiting().await.map_err(|error| failed(&error))?;
    server.close_own_sessions().await;
    Ok(())
}

/// Answers an MCP request over HTTP. No folder is shared, so the tools cannot reach files on the service's machine.
pub async fn answer_http(client: Client, request: Request, most: Size, answer_within: Duration) -> impl IntoResponse {
    let server = Server::new(client, answer_within, crate::web::origin_of(request.headers()));
    // Any `Host` header is accepted, because a page that uses DNS rebinding still has no token.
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
        let progress = Arc::new(Progress::default());
        let server = Server { client: self.client.clone().telling(progress.clone()), ..self.clone() };
        let mut work = Box::pin(async move { server.call(&call.name, call.arguments.unwrap_or_default()).await });
        let outcome = tokio::select! {
            outcome = &mut work => outcome,
            never = progress.notify(&context) => never,
            // Dropping the work closes its HTTP request, which cancels the run.
            () = context.ct.cancelled() => return Err(ErrorData::internal_error("the call was cancelled", None)),
            answer = progress.answer_after(self.answer_within.0) => {
                tokio::spawn(work);
                Ok(answer)
            }
        };
        Ok(outcome.unwrap_or_else(|problem| CallToolResult::error(vec![ContentBlock::text(explain(&problem))])).into())
    }
}

impl Server {
    async fn tools(&self) -> Result<Vec<Tool>, Problem> {
        let environments: Vec<EnvironmentInfo> = self.client.list("environments").await?;
        // An agent that may run no code has no environment.
        let mut tools = if environments.is_empty() { Vec::new() } else { self.code_tools(&environments).into() };
        tools.extend(self.file_tools());
        tools.extend(self.snippet_tools().await?);
        Ok(tools)
    }

    async fn call(&self, name: &str, arguments: JsonObject) -> Result<CallToolResult, Problem> {
        match name {
            RUN_CODE => self.run_code(self.read(arguments)?).await,
            CHOOSE_ENVIRONMENT => self.choose_environment(self.read(arguments)?).await,
            UPLOAD_FILE => self.upload_file(self.read(arguments)?).await,
            GET_OUTPUT => self.get_output(self.read(arguments)?).await,
            _ => self.run_snippet(name, arguments).await,
        }
    }
}

fn explain(problem: &Problem) -> String {
    format!("error: {}\nhint: {}", shorten(&problem.message), shorten(&problem.hint))
}
