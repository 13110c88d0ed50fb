//! A sentence-embedding model of the BERT family, run in this process.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use candle_core::{DType, Device, Error, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use sha2::{Digest, Sha256};
use tokenizers::{Tokenizer, TruncationParams};

use super::download::{self, DEFAULT_MODEL};
use crate::updates::Updates;

const RETRY_AFTER: Duration = Duration::from_secs(300);
/// Texts are truncated, because embedding time grows with length and a task usually states its subject early.
const MAX_TOKENS: usize = 48;
const MAX_TEXT_BYTES: usize = 2000;
const MAX_CACHED: usize = 20_000;

/// An embedding, normalised to unit length.
pub type Vector = Arc<[f32]>;

/// An embedder, or the reason why it could not be loaded.
type Loaded = Result<Arc<Embedder>, String>;

/// Loads the model on first use. After a failure, it tries again once `RETRY_AFTER` has passed.
pub struct Embedders {
    state_folder: PathBuf,
    last: tokio::sync::Mutex<Option<(Loaded, Instant)>>,
}

impl Embedders {
    pub fn new(state_folder: PathBuf) -> Self {
        Self { state_folder, last: Default::default() }
    }

    pub async fn get(&self, updates: &Updates) -> Loaded {
        let mut last = self.last.lock().await;
        match &*last {
            Some((outcome, when)) if outcome.is_ok() || when.elapsed() < RETRY_AFTER => outcome.clone(),
            _ => last.insert((load(self.state_folder.clone(), updates).await, Instant::now())).0.clone(),
        }
    }
}

async fn load(state_folder: PathBuf, updates: &Updates) -> Loaded {
    let name =
        std::env::var("HOTBED_MODEL").ok().filter(|name| !name.is_empty()).unwrap_or_else(|| DEFAULT_MODEL.to_owned());
    let folder = match name.as_str() {
        "none" => return Err("HOTBED_MODEL is none".to_owned()),
        folder if folder.starts_with(['/', '.']) || Path::new(folder).is_dir() => folder.into(),
        name => download::fetch(name, updates).await.map_err(|error| format!("{name} was not downloaded: {error}"))?,
    };
    let loaded = tokio::task::spawn_blocking(move || Embedder::load(&folder, &state_folder)).await;
    let loaded = loaded.map_err(|panic| panic.to_string()).and_then(|loaded| loaded.map_err(|error| error.to_string()));
    let loaded = loaded.map(|embedder| Embedder { is_default_model: name == DEFAULT_MODEL, ..embedder });
    loaded.map(Arc::new).map_err(|error| format!("{name} was not loaded: {}", error.lines().next().unwrap_or_default()))
}

pub struct Embedder {
    pub is_default_model: bool,
    tokenizer: Tokenizer,
    model: BertModel,
    /// Cached embeddings, keyed by a hash of `identity` and the text.
    cached: Mutex<HashMap<String, Tensor>>,
    identity: String,
    /// Where the cache is saved, so that a restarted service need not spend seconds embedding the same phrases again.
    cache_file: PathBuf,
}

impl Embedder {
    fn load(folder: &Path, state_folder: &Path) -> Result<Self, Error> {
        let [config, tokenizer, weights] = download::FILES.map(|name| folder.join(name));
        let config = serde_json::from_slice(&std::fs::read(config)?).map_err(Error::wrap)?;
        let mut tokenizer = Tokenizer::from_file(tokenizer).map_err(Error::msg)?;
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(Error::msg)?;
        let identity = format!("{weights:?} {:?} {MAX_TOKENS}", weights.metadata()?.modified()?);
        let weights = VarBuilder::from_buffered_safetensors(std::fs::read(weights)?, DType::F32, &Device::Cpu)?;
        let cache_file = state_folder.join("phrases.safetensors");
        let cached = Mutex::new(candle_core::safetensors::load(&cache_file, &Device::Cpu).unwrap_or_default());
        Ok(Self {
            is_default_model: false,
            tokenizer,
            model: BertModel::load(weights, &config)?,
            cached,
            identity,
            cache_file,
        })
    }

    pub fn embed(&self, text: &str) -> Result<Vector, Error> {
        let encoded =
            self.tokenizer.encode(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)], true).map_err(Error::msg)?;
        let ids = Tensor::new(encoded.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
        let states = self.model.forward(&ids, &ids.zeros_like()?, None)?;
        Ok(normalised(states.squeeze(0)?.sum(0)?.to_vec1()?))
    }

    /// Embeds texts through the cache. This suits environments' phrases, most of which survive a change of definitions.
    pub fn embed_cached(&self, texts: &[String]) -> Result<Vec<Vector>, Error> {
        let embed = |text: &String| {
            let key = hex::encode(Sha256::new_with_prefix(&self.identity).chain_update(text).finalize());
            if let Some(known) = self.cached.lock().unwrap().get(&key) {
                return Ok(known.to_vec1()?.into());
            }
            let vector = self.embed(text)?;
            let mut cached = self.cached.lock().unwrap();
            if cached.len() >= MAX_CACHED {
                cached.clear();
            }
            cached.insert(key, Tensor::new(&*vector, &Device::Cpu)?);
            Ok(vector)
        };
        texts.iter().map(embed).collect()
    }

    pub fn save_cache(&self) -> Result<(), Error> {
        let whole = tempfile::NamedTempFile::new_in(self.cache_file.with_file_name(""))?;
        candle_core::safetensors::save(&self.cached.lock().unwrap(), whole.path())?;
        whole.persist(&self.cache_file).map(drop).map_err(Error::wrap)
    }
}

pub fn normalised(vector: Vec<f32>) -> Vector {
    let length = vector.iter().map(|part| part * part).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    vector.into_iter().map(|part| part / length).collect()
}
