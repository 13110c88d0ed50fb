use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::model::{Duration, Name, Size};

/// Runs the Python that AI agents write, in warm, capped Docker sandboxes.
#[derive(Parser)]
#[command(name = "hotbed", version)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result, or the refusal, as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The tenant that everything belongs to
    #[arg(long, global = true, env = "HOTBED_WORKSPACE", default_value = "default", value_name = "NAME")]
    pub workspace: Name,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run Python in a sandbox
    #[command(after_help = "Exits with the code's own status, 124 on timeout, 137 on a breached cap, \
                            130 if cancelled, and 125 when hotbed itself refuses or fails.")]
    Run(RunArgs),
    /// Look at, fetch, cancel and delete runs
    #[command(subcommand)]
    Runs(RunsCommand),
    /// Look at, build and verify environments
    #[command(subcommand)]
    Env(EnvCommand),
    /// Check the engine, and say how each cap is enforced on it
    Doctor,
    /// Run the service in the foreground
    Serve {
        /// How the CLI starts it
        #[arg(long, hide = true)]
        background: bool,
    },
    /// Show the service, starting it if need be
    Status,
    /// Stop the service, and return once all is cleaned up
    Stop,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("program").args(["file", "code"]))]
pub struct RunArgs {
    /// The script; `-` or nothing reads it from stdin
    pub file: Option<PathBuf>,
    /// The code itself
    #[arg(short = 'c', allow_hyphen_values = true)]
    pub code: Option<String>,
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
    /// A time cap below the environment's, such as 30s
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Duration>,
    /// A memory cap below the environment's, such as 512MB
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Size>,
    /// A storage cap below the environment's, such as 1GB
    #[arg(long, value_name = "SIZE")]
    pub storage: Option<Size>,
}

#[derive(Subcommand)]
pub enum RunsCommand {
    /// List runs, newest first
    List {
        #[arg(long, value_name = "ID")]
        chat: Option<Name>,
        #[arg(long, value_name = "ID")]
        message: Option<Name>,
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
        name: Name,
        /// Prove the caps at their real sizes, which takes as long as the time cap
        #[arg(long)]
        full: bool,
    },
}
