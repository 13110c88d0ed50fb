//! `hotbed mcp`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::printer::Printer;
use crate::client::Client;
use crate::mcp;
use crate::model::{Duration, Name, Problem};

#[derive(clap::Args)]
pub struct McpArgs {
    /// A folder whose files the tools may read, and in which they may save outputs; may be repeated
    #[arg(long, value_name = "DIR")]
    folder: Vec<PathBuf>,
    /// Answer a call with the output so far if its run takes longer; keep it below the client's timeout
    #[arg(long, value_name = "DURATION", default_value_t = mcp::ANSWER_WITHIN)]
    answer_within: Duration,
    /// Print what to put in an MCP client's configuration for this command, and exit
    #[arg(long, value_name = "CLIENT", num_args = 0..=1, default_missing_value = "claude-desktop")]
    print_config: Option<McpClient>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum McpClient {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    Vscode,
    Codex,
    Gemini,
}

impl McpClient {
    fn file(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "claude_desktop_config.json",
            Self::ClaudeCode => "your project's .mcp.json",
            Self::Cursor => "~/.cursor/mcp.json",
            Self::Vscode => "your project's .vscode/mcp.json",
            Self::Codex => "~/.codex/config.toml",
            Self::Gemini => "~/.gemini/settings.json",
        }
    }

    fn config(self, mut server: Value) -> String {
        match self {
            // JSON's strings and lists are TOML too.
            Self::Codex => {
                let variables = server["env"].as_object().into_iter().flatten();
                let variables: String = variables.map(|(name, value)| format!("env.{name} = {value}\n")).collect();
                format!("[mcp_servers.hotbed]\ncommand = {}\nargs = {}\n{variables}", server["command"], server["args"])
            }
            Self::Vscode => {
                server["type"] = "stdio".into();
                format!("{:#}\n", json!({"servers": {"hotbed": server}}))
            }
            _ => format!("{:#}\n", json!({"mcpServers": {"hotbed": server}})),
        }
    }
}

pub async fn run(client: Client, args: McpArgs, workspace: Option<Name>, printer: &Printer) -> Result<(), Problem> {
    let Some(mcp_client) = args.print_config else {
        return mcp::serve_stdio(client, &args.folder, args.answer_within).await;
    };
    // A desktop client has neither the shell's PATH nor its working folder.
    let unknown = |error| {
        Problem::invalid(format!("this program's path is unknown: {error}"), "Write the configuration by hand.")
    };
    let mut arguments = vec!["mcp".to_owned()];
    for folder in mcp::Folders::new(&args.folder)?.paths() {
        arguments.extend(["--folder".to_owned(), folder.display().to_string()]);
    }
    if args.answer_within != mcp::ANSWER_WITHIN {
        arguments.extend(["--answer-within".to_owned(), args.answer_within.to_string()]);
    }
    arguments.extend(workspace.into_iter().flat_map(|name| ["--workspace".to_owned(), name.to_string()]));
    let mut server = json!({"command": std::env::current_exe().map_err(unknown)?, "args": arguments});
    for name in ["HOTBED_URL", "HOTBED_TOKEN", "DOCKER_HOST", "DOCKER_CONTEXT"] {
        if let Ok(value) = std::env::var(name) {
            server["env"][name] = value.into();
        }
    }
    if let Some(state_folder) = client.state_folder() {
        server["env"]["HOTBED_HOME"] = state_folder.path().display().to_string().into();
    }
    printer.note(format_args!("add this to {}", mcp_client.file()));
    printer.print(&mcp_client.config(server));
    Ok(())
}
