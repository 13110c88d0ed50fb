//! Provides the Debian image that the base image is built on. It pulls the official image, or creates an equivalent
//! with mmdebstrap if no registry is reachable.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use bollard::query_parameters::CreateImageOptions;
use futures_util::TryStreamExt;
use tokio::io::BufReader;
use tokio_util::io::ReaderStream;

use super::build::{BUILDER_LABEL, Log};
use super::host::HostSettings;
use super::recipe::OFFICIAL_DEBIAN;
use crate::engine::{Engine, EngineError};
use crate::model::{Code, Problem};
use crate::updates::Updates;

const BOOTSTRAPPED_DEBIAN: &str = "hotbed/debian:bookworm-slim";

/// mmdebstrap options that imitate the official slim image: they omit the same files, and keep services from starting.
const SLIM_OPTIONS: [&str; 7] = [
    "--variant=minbase",
    "--format=tar",
    "--dpkgopt=path-exclude=/usr/share/man/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*/LC_MESSAGES/*",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-include=/usr/share/doc/*/copyright",
    r#"--customize-hook=printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$1/usr/sbin/policy-rc.d""#,
];

pub async fn ensure(engine: &Engine, host: &HostSettings, updates: &Updates) -> Result<&'static str, Problem> {
    for reference in [OFFICIAL_DEBIAN, BOOTSTRAPPED_DEBIAN] {
        if engine.find_image(reference).await?.is_some() {
            return Ok(reference);
        }
    }
    let Err(refusal) = super::registry::pull(engine, OFFICIAL_DEBIAN, updates).await else {
        return Ok(OFFICIAL_DEBIAN);
    };
    updates.step("No registry answered; making Debian with mmdebstrap");
    let unavailable = |error: io::Error| {
        Problem::new(
            Code::BuildFailed,
            format!("{OFFICIAL_DEBIAN} could not be pulled ({refusal}), and mmdebstrap could not be run ({error})"),
            format!(
                "Install mmdebstrap, which makes the same base from Debian's packages, or `docker load` {OFFICIAL_DEBIAN}."
            ),
        )
    };
    let archive = tempfile::tempfile().map_err(unavailable)?;
    let mut log = Log::new(host, updates);
    let status = bootstrap(engine, host, &archive, &mut log).await.map_err(unavailable)?;
    if !status.success() {
        return Err(log.into_problem("mmdebstrap failed", &status.to_string()));
    }
    io::Seek::rewind(&mut &archive).map_err(unavailable)?;
    import(engine, archive).await?;
    Ok(BOOTSTRAPPED_DEBIAN)
}

async fn bootstrap(
    engine: &Engine,
    host: &HostSettings,
    archive: &std::fs::File,
    log: &mut Log<'_>,
) -> io::Result<std::process::ExitStatus> {
    let is_arm = matches!(engine.info.architecture.as_deref(), Some("aarch64" | "arm64"));
    // The host's apt downloads the packages. Its settings suit only this host, so hooks remove them from the image.
    let mut certificates = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o644)).tempfile()?;
    io::Write::write_all(&mut certificates, host.certificates.as_bytes())?;
    let mut child = tokio::process::Command::new("mmdebstrap")
        .args(SLIM_OPTIONS)
        .arg(format!("--architectures={}", if is_arm { "arm64" } else { "amd64" }))
        .arg(format!("--aptopt=Acquire::https::CaInfo {:?}", certificates.path()))
        .arg(r#"--customize-hook=rm "$1/etc/apt/apt.conf.d/99mmdebstrap""#)
        .args(host.debian_mirror.as_ref().map(|_| r#"--customize-hook=rm "$1/etc/apt/sources.list""#))
        .args(["bookworm", "-"])
        .args(&host.debian_mirror)
        .envs(host.proxy_variables())
        .stdin(Stdio::null())
        .stdout(archive.try_clone()?)
        .stderr(Stdio::piped())
        .spawn()?;
    log.follow(BufReader::new(child.stderr.take().expect("piped above"))).await?;
    child.wait().await
}

async fn import(engine: &Engine, archive: std::fs::File) -> Result<(), EngineError> {
    let options = CreateImageOptions {
        from_src: Some("-".to_owned()),
        repo: Some(BOOTSTRAPPED_DEBIAN.to_owned()),
        changes: vec![format!("LABEL {BUILDER_LABEL}={}", engine.owner())],
        ..Default::default()
    };
    let body = bollard::body_try_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(archive), 1 << 20));
    let imported = engine.docker.create_image(Some(options), Some(body), None).try_for_each(async |_| Ok(()));
    imported.await.map_err(EngineError::during("import an image"))
}
