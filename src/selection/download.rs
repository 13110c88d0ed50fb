//! Fetches a model from Hugging Face into the user's cache folder.

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};

use crate::model::RelativePath;
use crate::updates::Updates;

pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
pub const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const DEFAULT_REVISION: &str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41";
const DEFAULT_CHECKSUMS: [(&str, &str); 3] = [
    ("config.json", "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41"),
    ("tokenizer.json", "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037"),
    ("model.safetensors", "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"),
];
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
    let revision = if name == DEFAULT_MODEL { DEFAULT_REVISION } else { "main" };
    for file in missing {
        let mut request = client.get(format!("{}/{name}/resolve/{revision}/{file}", hub.trim_end_matches('/')));
        if let Ok(token) = env::var("HF_TOKEN") {
            request = request.bearer_auth(token);
        }
        let mut response = request.send().await?.error_for_status()?;
        std::fs::create_dir_all(&folder)?;
        // Download to a temporary file, so that a file with the final name is always complete.
        let mut partial = tempfile::NamedTempFile::new_in(&folder)?;
        let mut checksum = Sha256::new();
        while let Some(chunk) = response.chunk().await? {
            partial.write_all(&chunk)?;
            checksum.update(&chunk);
        }
        if name == DEFAULT_MODEL && !DEFAULT_CHECKSUMS.contains(&(file, &hex::encode(checksum.finalize()))) {
            return Err(format!("its {file} has the wrong checksum").into());
        }
        partial.as_file().sync_all()?;
        partial.persist(folder.join(file))?;
    }
    Ok(folder)
}
