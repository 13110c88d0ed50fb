//! Finds the engine in the same way as the `docker` command, and otherwise tries the usual rootless and Podman sockets.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use bollard::{API_DEFAULT_VERSION, Docker};
use sha2::{Digest, Sha256};

use crate::model::{Code, Problem};

const OLDEST_API: (usize, usize) = (1, 41);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The time allowed until a response's headers arrive. Committing or importing a large image can take minutes.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

pub async fn connect() -> Result<(Docker, String), Problem> {
    let mut tried = String::new();
    for address in candidates()? {
        match tokio::time::timeout(CONNECT_TIMEOUT, negotiate(&address)).await {
            Ok(Ok(docker)) => return check_version(docker, address),
            Ok(Err(error)) => {
                tried += &format!("\n  {address}: {}", Problem::caused_by(Code::EngineUnavailable, &error, ""));
            }
            Err(_) => tried += &format!("\n  {address}: no answer"),
        }
    }
    Err(Problem::new(
        Code::EngineUnavailable,
        format!("no Docker engine answered. Tried:{tried}"),
        "Start Docker and check that your user may open its socket, or set DOCKER_HOST or DOCKER_CONTEXT.",
    ))
}

/// Lists the addresses to try. If the user has named an engine, it is the only one, so that code never runs elsewhere.
fn candidates() -> Result<Vec<String>, Problem> {
    let named = bollard::context::resolve_host("").map_err(|error| {
        Problem::caused_by(Code::EngineUnavailable, &error, "Choose a context that `docker context ls` shows.")
    })?;
    if !named.is_empty() {
        return Ok(vec![named]);
    }
    // A desktop MCP client passes on few variables.
    let runtime_folder =
        env::var("XDG_RUNTIME_DIR").unwrap_or_else(|_| format!("/run/user/{}", rustix::process::getuid().as_raw()));
    let home = env::home_dir().unwrap_or_default();
    let sockets = [
        "/var/run/docker.sock".to_owned(),
        format!("{runtime_folder}/docker.sock"),
        format!("{}/.docker/run/docker.sock", home.display()),
        format!("{runtime_folder}/podman/podman.sock"),
        "/run/podman/podman.sock".to_owned(),
    ];
    Ok(sockets.map(|path| format!("unix://{path}")).into())
}

async fn negotiate(address: &str) -> Result<Docker, bollard::errors::Error> {
    let docker = match context_certificates() {
        Some(folder) => {
            let [key, certificate, authority] = ["key.pem", "cert.pem", "ca.pem"].map(|name| folder.join(name));
            Docker::connect_with_ssl(address, &key, &certificate, &authority, 0, API_DEFAULT_VERSION)?
        }
        None => Docker::connect_with_host(address)?,
    };
    docker.with_timeout(REQUEST_TIMEOUT).negotiate_version().await
}

/// Finds the TLS files of the current Docker context. bollard reads a context's address, but not these files.
fn context_certificates() -> Option<PathBuf> {
    if env::var_os("DOCKER_HOST").is_some_and(|host| !host.is_empty()) {
        return None;
    }
    let digest = hex::encode(Sha256::digest(bollard::context::current_context_name()?));
    Some(config_folder()?.join("contexts/tls").join(digest).join("docker")).filter(|folder| folder.is_dir())
}

fn config_folder() -> Option<PathBuf> {
    env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")))
}

fn check_version(docker: Docker, address: String) -> Result<(Docker, String), Problem> {
    let version = docker.client_version();
    if (version.major_version, version.minor_version) >= OLDEST_API {
        return Ok((docker, address));
    }
    Err(Problem::new(
        Code::EngineUnavailable,
        format!("the engine at {address} speaks API {version}, and hotbed needs {}.{}", OLDEST_API.0, OLDEST_API.1),
        "Upgrade to Docker 20.10 or later.",
    ))
}
