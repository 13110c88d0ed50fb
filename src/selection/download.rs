//! Fetches a model from Hugging Face into the user's cache folder.

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use etcetera::BaseStrategy;

use crate::model::RelativePath;
use crate::updates::Updates;

pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

type Error = Box<dyn std::error::Error + Send + Sync>;

/// Downloads any of the model's files that are not cached yet, and returns the model's folder.
pub async fn fetch(name: &str, updates: &Updates) -> Result<PathBuf, Error> {
    let folder =
        etcetera::choose_base_strategy()?.cache_dir().join("hotbed/models").join(&*name.parse::<RelativePath>()?);
    let missing: Vec<_> = FILES.into_iter().filter(|file| !folder.join(file).exists()).collect();
    if missing.is_empty() {
        return Ok(folder);
    }
    if env::var("HF_HUB_OFFLINE").is_ok_and(|offline| !matches!(&*offline.to_lowercase(), "" | "0" | "false")) {
        return Err("HF_HUB_OFFLINE is set".into());
    }
    updates.step(format!("Downloading {name}, to choose environments by meaning"));
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
    let client = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build()?;
    for file in missing {
        let mut request = client.get(format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/')));
        if let Ok(token) = env::var("HF_TOKEN") {
            request = request.bearer_auth(token);
        }
        let mut response = request.send().await?.error_for_status()?;
        std::fs::create_dir_all(&folder)?;
        // Download to a temporary file, so that a file with the final name is always complete.
        let mut partial = tempfile::NamedTempFile::new_in(&folder)?;
        while let Some(chunk) = response.chunk().await? {
            partial.write_all(&chunk)?;
        }
        partial.as_file().sync_all()?;
        partial.persist(folder.join(file))?;
    }
    Ok(folder)
}
