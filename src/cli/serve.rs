//! `serve`, `status` and `stop`.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use reqwest::Method;
use serde_json::json;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use super::client::Client;
use super::console::{Console, fields};
use super::launch;
use crate::api::{self, Lifetime};
use crate::config::{Config, Home};
use crate::model::{Code, Problem, ServiceStatus};
use crate::service::Service;

const POLL_EVERY: Duration = Duration::from_millis(20);

pub async fn serve(home: &Home, background: bool, console: &Console) -> Result<(), Problem> {
    if background {
        // Out of reach of the terminal's Ctrl-C and hang-up.
        let _ = rustix::process::setsid();
    }
    // bollard logs the bodies of requests below this level.
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(tracing::Level::INFO).init();
    let fingerprint = launch::fingerprint(home);
    let config = Config::load(home)?;
    let lifetime = match background {
        true => Lifetime::WhileUseful { idle_limit: config.service_idle.0, fingerprint },
        false => Lifetime::UntilStopped,
    };
    let _lock = own_state_folder(home).await?;
    let service = Service::open(home, config).await?;
    let listener = listen(home).map_err(|error| home.unusable(&error))?;
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stopping) = (signal(kind).expect("both can be handled"), service.stopping().clone());
        tokio::spawn(async move {
            signal.recv().await;
            stopping.cancel();
        });
    }
    tracing::info!(socket = %home.socket().display(), "listening");
    if background {
        console.print(launch::READY);
    }
    api::serve(service, listener, home.socket(), lifetime).await;
    Ok(())
}

/// Waits for a service that is still cleaning up, and refuses to stand beside one that answers.
async fn own_state_folder(home: &Home) -> Result<File, Problem> {
    let lock = home.service_lock()?;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(std::fs::TryLockError::Error(error)) => return Err(home.unusable(&error)),
            Err(_) if UnixStream::connect(home.socket()).is_ok() => {
                let message = format!("a service is already running in {}", home.path().display());
                return Err(Problem::new(Code::Conflict, message, "Use it, or end it with `hotbed stop`."));
            }
            Err(_) => tokio::time::sleep(POLL_EVERY).await,
        }
    }
}

/// The socket gets its name only once it is closed to others, whatever the folder's mode and the umask.
fn listen(home: &Home) -> std::io::Result<UnixListener> {
    let private =
        tempfile::Builder::new().prefix(".").permissions(Permissions::from_mode(0o700)).tempdir_in(home.path())?;
    let unnamed = private.path().join("s");
    let listener = UnixListener::bind(&unnamed)?;
    std::fs::set_permissions(&unnamed, Permissions::from_mode(0o600))?;
    std::fs::rename(unnamed, home.socket())?;
    Ok(listener)
}

pub async fn status(client: &Client<'_>, console: &Console) -> Result<(), Problem> {
    console.result(&client.call(Method::GET, "status", &()).await?, |status: &ServiceStatus| {
        let rows = [
            ("pid", status.pid.to_string()),
            ("version", status.version.clone()),
            ("state folder", client.home().path().display().to_string()),
            ("live runs", status.live_runs.to_string()),
            ("idle sandboxes", status.idle_sandboxes.to_string()),
        ];
        fields(rows)
    });
    Ok(())
}

pub async fn stop(client: &Client<'_>, console: &Console) -> Result<(), Problem> {
    let home = client.home();
    // One that holds the lock and has no socket is starting, or has already begun to stop.
    while home.path().exists() && !home.socket().exists() && home.service_lock()?.try_lock().is_err() {
        tokio::time::sleep(POLL_EVERY).await;
    }
    let stopped = home.socket().exists();
    if stopped {
        // After a crash the socket is still there, and a new service must start to remove the leftovers.
        client.stop().await?;
        home.service_lock()?.lock().map_err(|error| home.unusable(&error))?;
    }
    console.note(if stopped { "the service has stopped" } else { "no service was running" });
    console.result(&json!({"stopped": stopped}), |_| String::new());
    Ok(())
}
