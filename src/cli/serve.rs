//! `serve`, `status` and `stop`.

use std::fs::{File, Permissions};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::Method;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::net::{TcpListener, UnixListener};
use tokio::signal::unix::{SignalKind, signal};

use super::printer::{Printer, fields};
use crate::api::{self, Lifetime, Listeners};
use crate::client::{Client, launch};
use crate::config::{Config, StateFolder};
use crate::model::{Code, Problem, ServiceStatus};
use crate::service::Service;

const USUAL_ADDRESS: &str = "127.0.0.1:8420";
const POLL_EVERY: Duration = Duration::from_millis(20);
/// How long `serve` waits for a background service to finish the command that it is busy with.
const TAKEOVER_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct ServeArgs {
    /// The address and port, on which every call needs a token [default: 127.0.0.1:8420]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Speak TLS on that port, with this certificate and its chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The address at which other replicas reach this one, if it listens on all interfaces
    #[arg(long, value_name = "IP", env = "HOTBED_ADVERTISE")]
    advertise: Option<IpAddr>,
    /// Run as the background service that the CLI starts
    #[arg(long, hide = true)]
    background: bool,
}

pub async fn serve(
    state_folder: &StateFolder,
    ServeArgs { listen: address, tls_cert, tls_key, advertise, background }: ServeArgs,
    printer: &Printer,
) -> Result<(), Problem> {
    if background {
        // Detaches from the terminal, so that its Ctrl-C and hang-up do not reach the service.
        let _ = rustix::process::setsid();
    }
    // Binds the port first, so that a client that starts at the same moment waits instead of being refused.
    let early_listener =
        if background { None } else { TcpListener::bind(address.as_deref().unwrap_or(USUAL_ADDRESS)).await.ok() };
    // A background service logs only warnings and errors, because nothing rotates its log.
    let _log = crate::log::start(if background { tracing::Level::WARN } else { tracing::Level::INFO });
    // Each caller, sandbox and tunnel takes a descriptor, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let fingerprint = launch::fingerprint(state_folder);
    let config = Config::load(state_folder)?;
    let tls = tls_cert.zip(tls_key).map(|(certificate, key)| api::tls::load(&certificate, &key)).transpose()?;
    if tls.is_some() && config.database.is_some() {
        let hint = "Have the load balancer in front of the replicas speak TLS.";
        return Err(Problem::invalid("replicas call each other without TLS, so --tls-cert rules out `database`", hint));
    }
    let lifetime = match background {
        true => Lifetime::WhileUseful { idle_limit: config.service_idle.0, fingerprint },
        false => Lifetime::UntilStopped,
    };
    let _lock =
        if background { own_state_folder(state_folder).await? } else { take_over_state_folder(state_folder).await? };
    let tcp =
        if background || early_listener.is_some() { early_listener } else { listen_on_tcp(address.as_deref()).await? };
    let bound = tcp.as_ref().and_then(|tcp| tcp.local_addr().ok());
    let advertised = bound.map(|bound| SocketAddr::new(advertise.unwrap_or(bound.ip()), bound.port()));
    if config.database.is_some() && advertised.is_some_and(|address| address.ip().is_unspecified()) {
        let hint = "Give this machine's address with --advertise or HOTBED_ADVERTISE.";
        return Err(Problem::invalid("other replicas would not know where to reach this one", hint));
    }
    let url_of = |address| format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
    let service = Service::open(state_folder, config, advertised.map(url_of).as_deref()).await?;
    let socket = listen(state_folder).map_err(|error| state_folder.unusable(&error))?;
    tokio::spawn(handle_signals(service.clone()));
    let url = bound.map(url_of);
    tracing::info!(socket = %state_folder.socket().display(), url, "listening");
    if background {
        printer.print(launch::READY);
    }
    api::serve(service, state_folder, Listeners { socket, tcp, tls }, lifetime).await
}

/// SIGTERM lets the runs finish before the service stops. SIGINT, or a second SIGTERM, cancels them.
fn handle_signals(service: Arc<Service>) -> impl Future<Output = ()> {
    let [mut terminate, mut interrupt] =
        [SignalKind::terminate(), SignalKind::interrupt()].map(|kind| signal(kind).expect("both can be handled"));
    async move {
        let terminated = async {
            terminate.recv().await;
            tracing::info!("draining");
            tokio::select! { () = service.lifecycle.drain() => {}, _ = terminate.recv() => {} }
        };
        tokio::select! { () = terminated => {}, _ = interrupt.recv() => {} }
        service.lifecycle.stopping().cancel();
    }
}

/// Takes the state folder's lock. An earlier command may have started a background service, or may be starting one now.
/// That service is asked to exit, which it does unless it is in use, as by a run or a session.
pub async fn take_over_state_folder(state_folder: &StateFolder) -> Result<File, Problem> {
    let lock = state_folder.service_lock()?;
    if lock.try_lock().is_ok() {
        return Ok(lock);
    }
    // While this lock is held, other commands wait for a service instead of starting one.
    let starting = state_folder.start_lock()?;
    starting.lock().map_err(|error| state_folder.unusable(&error))?;
    let began = Instant::now();
    loop {
        ask_background_service_to_leave(state_folder).await?;
        match own_state_folder(state_folder).await {
            Err(Problem { code: Code::Conflict, .. }) if began.elapsed() < TAKEOVER_TIMEOUT => {
                tokio::time::sleep(POLL_EVERY).await;
            }
            owned => return owned,
        }
    }
}

async fn ask_background_service_to_leave(state_folder: &StateFolder) -> Result<(), Problem> {
    let client = Client::on_socket(state_folder)?;
    let answer = client.request(Method::GET, "status").header(launch::FINGERPRINT_HEADER, "foreground").send().await;
    while answer.as_ref().is_ok_and(|answer| !answer.status().is_success())
        && state_folder.service_lock()?.try_lock().is_err()
        && state_folder.socket().exists()
    {
        tokio::time::sleep(POLL_EVERY).await;
    }
    Ok(())
}

async fn listen_on_tcp(address: Option<&str>) -> Result<Option<TcpListener>, Problem> {
    match (TcpListener::bind(address.unwrap_or(USUAL_ADDRESS)).await, address) {
        (Ok(listener), _) => Ok(Some(listener)),
        (Err(error), Some(address)) => Err(Problem::invalid(
            format!("cannot listen on {address}: {error}"),
            format!("Give a free address and port, such as {USUAL_ADDRESS}, or 0.0.0.0:8420 for other machines."),
        )),
        (Err(error), None) => {
            tracing::warn!(%error, "serving only the socket, since {USUAL_ADDRESS} cannot be had; choose another with --listen");
            Ok(None)
        }
    }
}

/// Takes the state folder's lock. Waits if its holder is still cleaning up, and fails if its holder accepts
/// connections.
async fn own_state_folder(state_folder: &StateFolder) -> Result<File, Problem> {
    let lock = state_folder.service_lock()?;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(std::fs::TryLockError::Error(error)) => return Err(state_folder.unusable(&error)),
            Err(_) if UnixStream::connect(state_folder.socket()).is_ok() => {
                let message = format!("a service is already running, and in use, in {}", state_folder.path().display());
                return Err(Problem::new(Code::Conflict, message, "Use it, or end it with `hotbed stop`."));
            }
            Err(_) => tokio::time::sleep(POLL_EVERY).await,
        }
    }
}

/// Binds the socket in a private folder, restricts its mode and then moves it into place. So other users can never
/// connect to it, whatever the state folder's mode and the umask.
fn listen(state_folder: &StateFolder) -> std::io::Result<UnixListener> {
    let private = tempfile::Builder::new()
        .prefix(".")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(state_folder.path())?;
    let unnamed = private.path().join("s");
    let listener = UnixListener::bind(&unnamed)?;
    std::fs::set_permissions(&unnamed, Permissions::from_mode(0o600))?;
    std::fs::rename(unnamed, state_folder.socket())?;
    Ok(listener)
}

pub async fn readiness(client: &Client, printer: &Printer) -> Result<(), Problem> {
    printer.result(&client.get("../readyz").await?, |_: &serde_json::Value| "ready".to_owned());
    Ok(())
}

pub async fn status(client: &Client, printer: &Printer) -> Result<(), Problem> {
    printer.result(&client.get("status").await?, |status: &ServiceStatus| {
        let rows = [
            ("pid", status.pid.to_string()),
            ("version", status.version.clone()),
            (
                "state folder",
                client.state_folder().map(|state_folder| state_folder.path().display().to_string()).unwrap_or_default(),
            ),
            ("live runs", status.live_runs.to_string()),
            ("queued runs", status.queued_runs.to_string()),
            ("sessions", status.sessions.to_string()),
            ("idle sandboxes", status.idle_sandboxes.to_string()),
        ];
        fields(rows)
    });
    Ok(())
}

pub async fn stop(client: &Client, printer: &Printer) -> Result<(), Problem> {
    let Some(state_folder) = client.state_folder() else {
        client.stop().await?;
        printer.result(&json!({"stopped": true}), |_| "the service is stopping".to_owned());
        return Ok(());
    };
    // A service that holds the lock but has no socket is either starting or already stopping.
    while state_folder.path().exists()
        && !state_folder.socket().exists()
        && state_folder.service_lock()?.try_lock().is_err()
    {
        tokio::time::sleep(POLL_EVERY).await;
    }
    let stopped = state_folder.socket().exists();
    if stopped {
        // A crashed service leaves its socket behind. This call then starts a new service, which cleans up after it.
        client.stop().await?;
        state_folder.service_lock()?.lock().map_err(|error| state_folder.unusable(&error))?;
    }
    printer.note(if stopped { "the service has stopped" } else { "no service was running" });
    printer.result(&json!({"stopped": stopped}), |_| String::new());
    Ok(())
}
