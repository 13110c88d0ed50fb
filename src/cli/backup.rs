//! `hotbed backup`, `restore` and `usage`.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use tokio::io::AsyncBufReadExt;

use super::printer::{Printer, fields};
use super::serve;
use crate::client::{Client, cut_off};
use crate::config::{Config, StateFolder};
use crate::management::{self, SecretsKey};
use crate::model::{Problem, Size, Usage};
use crate::text;

#[derive(clap::Args)]
pub struct RestoreArgs {
    file: PathBuf,
    /// The secrets.key of the service that was backed up
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Restore without the secrets, if their key is lost
    #[arg(long, conflicts_with = "key")]
    without_secrets: bool,
}

/// Writes the backup atomically, to a file that only its owner can read. It refuses to replace a file whose first bytes
/// show that it is not a backup.
pub async fn back_up(client: &Client, path: &Path, printer: &Printer) -> Result<(), Problem> {
    let failed = |error: std::io::Error| {
        Problem::invalid(
            format!("cannot write {}: {error}", path.display()),
            "Name a file in a folder that has room for it.",
        )
    };
    let mut first_name = [0; 7];
    let has_content = match std::fs::File::open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => false,
        opened => opened.and_then(|mut file| file.read(&mut first_name)).map_err(failed)? > 0,
    };
    if has_content && first_name != *b"format\0" {
        return Err(Problem::invalid(format!("{} exists, and is no backup", path.display()), "Name another file."));
    }
    let folder = std::path::absolute(path).map_err(failed)?.with_file_name("");
    let mut file = tempfile::NamedTempFile::new_in(&folder).map_err(failed)?;
    let mut size = 0;
    let mut archive = client.download("backup").await?;
    while let chunk @ [_, ..] = archive.fill_buf().await.map_err(|error| cut_off(&error))? {
        let length = chunk.len();
        file.write_all(chunk).map_err(failed)?;
        archive.consume(length);
        size += length as u64;
    }
    file.as_file().sync_all().map_err(failed)?;
    file.persist(path).map_err(|refusal| failed(refusal.error))?;
    std::fs::File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)?;
    printer.result(&json!({"file": path.display().to_string(), "size": size}), |_| {
        format!("wrote {} to {}", Size(size), path.display())
    });
    printer.note("the key to the secrets and the saved sessions is not in it; keep a copy of the service's secrets.key somewhere else");
    Ok(())
}

pub async fn restore(state_folder: &StateFolder, args: RestoreArgs, printer: &Printer) -> Result<(), Problem> {
    let archive =
        std::fs::File::open(&args.file).map_err(|error| text::unreadable(&args.file.display().to_string(), &error))?;
    let key = match &args.key {
        Some(file) => SecretsKey::Given(text::read_file(file)?),
        None if args.without_secrets => SecretsKey::Lost,
        None => SecretsKey::InPlace,
    };
    let config = Config::load(state_folder)?;
    // Replicas notice data that is restored into their shared database. A service on SQLite would not, so it must exit
    // first.
    let _lock = match config.database {
        Some(_) => state_folder.service_lock()?,
        None => serve::take_over_state_folder(state_folder).await?,
    };
    let locked_saves = management::restore(state_folder, &config, std::io::BufReader::new(archive), key).await?;
    if locked_saves > 0 {
        printer.note(format_args!(
            "{locked_saves} saved sessions need the old secrets.key, and lose their state if they are used without it; \
             to keep them, restore into a new store with --key"
        ));
    }
    printer.result(&json!({"restored": true}), |_| format!("restored {}", args.file.display()));
    Ok(())
}

pub async fn usage(client: &Client, printer: &Printer) -> Result<(), Problem> {
    printer.result(&client.get("usage").await?, |usage: &Usage| {
        fields([
            ("stored", usage.stored_bytes.to_string()),
            ("of that, records", usage.record_bytes.to_string()),
            ("quota", usage.quota_bytes.map_or("none".to_owned(), |quota| quota.to_string())),
            ("retention", usage.retention_seconds.map_or("until deleted".to_owned(), |time| time.to_string())),
        ])
    });
    Ok(())
}
