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

use super::download;
use crate::updates::Updates;

const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const RETRY_AFTER: Duration = Duration::from_secs(300);
/// A task says what it is about early on, and time grows with its length.
const MAX_TOKENS: usize = 48;
const MAX_TEXT_BYTES: usize = 2000;
const MAX_REMEMBERED: usize = 20_000;

/// Of length 1.
pub type Vector = Arc<[f32]>;

/// An embedder, or why there is none.
type Loaded = Result<Arc<Embedder>, String>;

/// Loads the model on first need.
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
    loaded.map(Arc::new).map_err(|error| format!("{name} was not loaded: {}", error.lines().next().unwrap_or_default()))
}

pub struct Embedder {
    tokenizer: Tokenizer,
    model: BertModel,
    /// Keyed by a digest of the weights' identity and the text.
    remembered: Mutex<HashMap<String, Tensor>>,
    identity: String,
    /// Saves a new service the seconds that embedding every environment's phrases takes.
    memory_file: PathBuf,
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
        let memory_file = state_folder.join("phrases.safetensors");
        let remembered = Mutex::new(candle_core::safetensors::load(&memory_file, &Device::Cpu).unwrap_or_default());
        Ok(Self { tokenizer, model: BertModel::load(weights, &config)?, remembered, identity, memory_file })
    }

    pub fn embed(&self, text: &str) -> Result<Vector, Error> {
        let encoded =
            self.tokenizer.encode(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)], true).map_err(Error::msg)?;
        let ids = Tensor::new(encoded.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
        let states = self.model.forward(&ids, &ids.zeros_like()?, None)?;
        Ok(normalised(states.squeeze(0)?.sum(0)?.to_vec1()?))
    }

    /// For environments' phrases, of which a change of definitions leaves most as they were.
    pub fn embed_remembering(&self, texts: &[String]) -> Result<Vec<Vector>, Error> {
        let embed = |text: &String| {
            let key = hex::encode(Sha256::new_with_prefix(&self.identity).chain_update(text).finalize());
            if let Some(known) = self.remembered.lock().unwrap().get(&key) {
                return Ok(known.to_vec1()?.into());
            }
            let vector = self.embed(text)?;
            let mut remembered = self.remembered.lock().unwrap();
            if remembered.len() >= MAX_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(key, Tensor::new(&*vector, &Device::Cpu)?);
            Ok(vector)
        };
        texts.iter().map(embed).collect()
    }

    pub fn save_remembered(&self) -> Result<(), Error> {
        let whole = tempfile::NamedTempFile::new_in(self.memory_file.with_file_name(""))?;
        candle_core::safetensors::save(&self.remembered.lock().unwrap(), whole.path())?;
        whole.persist(&self.memory_file).map(drop).map_err(Error::wrap)
    }
}

pub fn normalised(vector: Vec<f32>) -> Vector {
    let length = vector.iter().map(|part| part * part).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    vector.into_iter().map(|part| part / length).collect()
}
