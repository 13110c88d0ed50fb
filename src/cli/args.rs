//! The CLI's top-level arguments and commands. The doc comments here are its help text.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::access::TokenCommand;
use super::apply::ApplyArgs;
use super::environments::EnvCommand;
use super::events::{EventCommand, GoalCommand};
use super::handlers::{ActionCommand, HandlerCommand};
use super::run::RunArgs;
use super::runs::RunsCommand;
use super::secrets::SecretCommand;
use super::sessions::SessionCommand;
use super::stored::{SnippetCommand, StoredCommand};
use crate::model::{ModuleName, Name};

/// Runs the Python that AI agents write, in warm, capped Docker sandboxes.
#[derive(Parser)]
#[command(name = "hotbed", version)]
#[command(after_help = "Set HOTBED_URL and HOTBED_TOKEN to use a service on another machine.")]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result, or the refusal, as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The tenant that everything belongs to [default: the token's, or else default]
    #[arg(long, global = true, env = "HOTBED_WORKSPACE", value_name = "NAME")]
    pub workspace: Option<Name>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run Python in a sandbox
    #[command(after_help = "Exits with the code's own status, 124 on timeout, 137 on a breached cap, \
                            130 if cancelled, and 125 when a hook denies it or hotbed itself refuses or fails.")]
    Run(Box<RunArgs>),
    /// Look at, fetch, cancel and delete runs
    #[command(subcommand)]
    Runs(RunsCommand),
    /// Look at, build, lock, verify and delete environments
    #[command(subcommand)]
    Env(EnvCommand),
    /// Store what YAML files or folders define, all or none; builds nothing
    Apply(ApplyArgs),
    /// Say which environment fits a task, and why
    Select {
        /// What is to be done, in words
        task: String,
        /// The code that would run, or - for stdin
        #[arg(long, value_name = "FILE")]
        code: Option<PathBuf>,
        /// The name of an input file; may be repeated
        #[arg(long, value_name = "NAME")]
        file: Vec<String>,
    },
    /// Look at, render and delete snippets
    #[command(subcommand)]
    Snippet(SnippetCommand),
    /// Look at and delete modules
    #[command(subcommand)]
    Module(StoredCommand<ModuleName>),
    /// Look at agents, or delete one with its tokens and sessions
    #[command(subcommand)]
    Agent(StoredCommand<Name>),
    /// Look at, test and delete hooks, which may deny or rewrite
    #[command(subcommand)]
    Hook(HandlerCommand),
    /// Look at, test and delete actions, which react to events
    #[command(subcommand)]
    Action(ActionCommand),
    /// List events, or report one to its hooks and actions
    #[command(subcommand)]
    Event(EventCommand),
    /// See which goals are met
    #[command(subcommand)]
    Goal(GoalCommand),
    /// Look at workspaces, or delete one with all that it holds
    #[command(subcommand)]
    Workspace(StoredCommand<Name>),
    /// Set, list and delete secrets
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Make, list and revoke tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// List and close the sessions that --keep-state has opened
    #[command(subcommand)]
    Session(SessionCommand),
    /// List the changes of admins and the operator, newest first
    Audit {
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
    /// Serve MCP on stdin and stdout, with the rights of HOTBED_TOKEN if that is set
    Mcp(super::mcp::McpArgs),
    /// Show the storage that the workspace's outputs and uploads use, and its quota
    Usage,
    /// Back up all that the service has stored, except the key to the secrets, while it keeps running
    Backup { file: PathBuf },
    /// Fill this machine's new state folder from a backup
    Restore(super::backup::RestoreArgs),
    /// Open the admin console in a browser, signed in
    Console {
        /// Only print the link, which works once and for five minutes
        #[arg(long)]
        no_browser: bool,
    },
    /// Print the OpenAPI document of the HTTP API
    Openapi,
    /// Print the JSON Schema of definition files
    Schema,
    /// Check the engine, and say how each cap is enforced on it
    Doctor,
    /// Run the service in the foreground, with the HTTP API and MCP on TCP too
    Serve(super::serve::ServeArgs),
    /// Show the service, starting it if need be
    Status {
        /// Start nothing, and fail unless a run could be served now
        #[arg(long)]
        ready: bool,
    },
    /// Stop the service, and return once all is cleaned up
    Stop,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}
