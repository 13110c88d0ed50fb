use std::path::PathBuf;
use std::str::FromStr;

use clap::{Parser, Subcommand};

use super::events::{EventCommand, GoalCommand};
use super::handlers::{ActionCommand, HandlerCommand};
use crate::model::{Duration, ModuleName, Name, Problem, SecretName, Size, Status, UserId};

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
    Mcp {
        /// A folder whose files the tools may read, and in which they may save outputs; may be repeated
        #[arg(long, value_name = "DIR")]
        folder: Vec<PathBuf>,
    },
    /// Show what the workspace's outputs and uploads take, with its quota
    Usage,
    /// Save all that the service has stored, but for the key to the secrets, while it goes on working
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

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("program").args(["file", "code", "snippet"]))]
pub struct RunArgs {
    /// The script; `-` or nothing reads it from stdin
    pub file: Option<PathBuf>,
    /// The code itself
    #[arg(short = 'c', allow_hyphen_values = true)]
    pub code: Option<String>,
    /// A stored script or function, in place of code
    #[arg(long, value_name = "NAME")]
    pub snippet: Option<Name>,
    #[command(flatten)]
    pub parameters: ParameterArgs,
    /// Choose the environment that fits this description of the work
    #[arg(long, value_name = "TEXT", conflicts_with = "env")]
    pub task: Option<String>,
    /// The environment to run in [default: default]
    #[arg(long, value_name = "NAME")]
    pub env: Option<Name>,
    /// A file or folder to put, read-only, in INPUT_DIR; may be repeated
    #[arg(long, value_name = "PATH")]
    pub input: Vec<PathBuf>,
    /// Copy the outputs into this folder; they are stored either way
    #[arg(long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// The chat that the run belongs to [default: made up]
    #[arg(long, value_name = "ID")]
    pub chat: Option<Name>,
    /// The message that the run belongs to [default: made up]
    #[arg(long, value_name = "ID")]
    pub message: Option<Name>,
    /// The person for whom it is run, for hooks and actions
    #[arg(long, alias = "user", value_name = "ID")]
    pub user_id: Option<UserId>,
    /// A time cap below the environment's, such as 30s
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Duration>,
    /// A memory cap below the environment's, such as 512MB
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Size>,
    /// A storage cap below the environment's, such as 1GB
    #[arg(long, value_name = "SIZE")]
    pub storage: Option<Size>,
    /// Keep variables and files for the next such run in this chat, as a notebook does
    #[arg(long)]
    pub keep_state: bool,
}

#[derive(Subcommand)]
pub enum RunsCommand {
    /// List runs, newest first
    List {
        #[arg(long, value_name = "ID")]
        chat: Option<Name>,
        #[arg(long, value_name = "ID")]
        message: Option<Name>,
        #[arg(long, value_name = "NAME")]
        agent: Option<Name>,
        #[arg(long, value_name = "NAME")]
        env: Option<Name>,
        #[arg(long)]
        status: Option<Status>,
        /// Only runs older than this one
        #[arg(long, value_name = "ID")]
        before: Option<Name>,
        #[arg(long, default_value_t = 50)]
        limit: u16,
    },
    /// Show a run's result
    Show { id: Name },
    /// Copy a run's outputs into a folder
    Fetch {
        id: Name,
        #[arg(long, value_name = "DIR")]
        output: PathBuf,
    },
    /// Stop a run, keeping what it has printed and written
    Cancel { id: Name },
    /// Delete a run's record and outputs
    Delete { id: Name },
}

#[derive(Subcommand)]
pub enum EnvCommand {
    /// List environments
    List,
    /// Show an environment
    Show { name: Name },
    /// Build an environment's image, unless it is cached
    Build { name: Name },
    /// Build an environment, import each package and prove the caps from inside
    Verify {
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        name: Option<Name>,
        /// Verify every environment of the workspace
        #[arg(long)]
        all: bool,
        /// Prove the caps at their real sizes, which takes as long as the time cap
        #[arg(long)]
        full: bool,
    },
    /// Write NAME.lock, with every version and hash, beside each environment's YAML
    Lock {
        /// YAML files or folders, or the name of an environment that has been applied
        #[arg(required = true, value_name = "PATH|NAME")]
        targets: Vec<PathBuf>,
        /// Take the newest versions, not those already locked
        #[arg(long)]
        upgrade: bool,
    },
    /// Remove the images that this service built and no environment needs
    Prune,
    /// Delete an environment that nothing needs
    Delete { name: Name },
}

#[derive(clap::Args)]
pub struct ApplyArgs {
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Show the changes, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// Delete what the files do not define, in the workspaces that they fill
    #[arg(long)]
    pub prune: bool,
    /// Refuse an environment whose lock file is missing or no longer fits
    #[arg(long)]
    pub locked: bool,
}

#[derive(clap::Args)]
pub struct ParameterArgs {
    /// A snippet's parameter, read by its declared type; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub param: Vec<String>,
    /// A snippet's parameters, as one JSON object
    #[arg(long, value_name = "JSON")]
    pub params: Option<String>,
}

#[derive(Subcommand)]
pub enum StoredCommand<N: FromStr<Err = Problem> + Clone + Send + Sync + 'static> {
    /// List them
    List,
    /// Show one as YAML
    Show { name: N },
    /// Delete one
    Delete { name: N },
}

#[derive(Subcommand)]
pub enum SnippetCommand {
    #[command(flatten)]
    Stored(StoredCommand<Name>),
    /// Show the code that would run
    Render {
        name: Name,
        #[command(flatten)]
        parameters: ParameterArgs,
    },
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Store the value given on stdin
    Set {
        // Checked by the command, which never repeats what may be a value.
        name: String,
        #[arg(hide = true, allow_hyphen_values = true)]
        value: Option<String>,
    },
    /// List the names; no value can be read back
    List,
    /// Delete one
    Delete { name: SecretName },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it this once
    #[command(group = clap::ArgGroup::new("role").args(["agent", "admin", "operator"]).required(true))]
    Create {
        /// For this agent, with what is assigned to it
        #[arg(long, value_name = "NAME")]
        agent: Option<Name>,
        /// For an admin of the workspace
        #[arg(long)]
        admin: bool,
        /// For the operator of the whole service
        #[arg(long)]
        operator: bool,
        /// A reminder of where it is used
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// List their ids; no token can be read back
    List,
    /// End one at once, and cancel the runs that it started
    Revoke { id: Name },
}

#[derive(Subcommand)]
pub enum SessionCommand {
    /// List the open ones
    List,
    /// Drop a chat's variables and files, and cancel its live runs
    Close {
        chat: Name,
        /// The agent whose session it is, if it is not your own
        #[arg(long, value_name = "NAME")]
        agent: Option<Name>,
    },
}
