//! A sentence-embedding model of the BERT family, run in this process.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use candle_core::{DType, Device, Error, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use tokenizers::{Tokenizer, TruncationParams};

use super::download;
use crate::updates::Updates;

/// The variables that decide which model is loaded, and from where.
pub const VARIABLES: [&str; 4] = ["HOTBED_MODEL", "HF_ENDPOINT", "HF_HUB_OFFLINE", "HF_TOKEN"];
const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const RETRY_AFTER: Duration = Duration::from_secs(300);
/// A task says what it is about early on, and time grows with its length.
const MAX_TOKENS: usize = 48;
const MAX_TEXT_BYTES: usize = 2000;
const MAX_REMEMBERED: usize = 20_000;

/// Of length 1.
pub type Vector = Arc<[f32]>;

/// Loads the model on first need.
#[derive(Default)]
pub struct Embedders(tokio::sync::Mutex<Option<(Result<Arc<Embedder>, String>, Instant)>>);

impl Embedders {
    /// Fails with why there is no model.
    pub async fn get(&self, updates: &Updates) -> Result<Arc<Embedder>, String> {
        let mut last = self.0.lock().await;
        match &*last {
            Some((outcome, when)) if outcome.is_ok() || when.elapsed() < RETRY_AFTER => outcome.clone(),
            _ => last.insert((load(updates).await, Instant::now())).0.clone(),
        }
    }
}

async fn load(updates: &Updates) -> Result<Arc<Embedder>, String> {
    let name =
        std::env::var("HOTBED_MODEL").ok().filter(|name| !name.is_empty()).unwrap_or_else(|| DEFAULT_MODEL.to_owned());
    let folder = match name.as_str() {
        "none" => return Err("HOTBED_MODEL is none".to_owned()),
        folder if folder.starts_with(['/', '.']) || Path::new(folder).is_dir() => folder.into(),
        name => download::fetch(name, updates).await.map_err(|error| format!("{name} was not downloaded: {error}"))?,
    };
    let loaded = tokio::task::spawn_blocking(move || Embedder::load(&folder)).await;
    let loaded = loaded.map_err(|panic| panic.to_string()).and_then(|loaded| loaded.map_err(|error| error.to_string()));
    loaded.map(Arc::new).map_err(|error| format!("{name} was not loaded: {}", error.lines().next().unwrap_or_default()))
}

pub struct Embedder {
    tokenizer: Tokenizer,
    model: BertModel,
    remembered: Mutex<HashMap<String, Vector>>,
}

impl Embedder {
    fn load(folder: &Path) -> Result<Self, Error> {
        let [config, tokenizer, weights] = download::FILES.map(|name| folder.join(name));
        let config = serde_json::from_slice(&std::fs::read(config)?).map_err(Error::wrap)?;
        let mut tokenizer = Tokenizer::from_file(tokenizer).map_err(Error::msg)?;
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(Error::msg)?;
        let weights = VarBuilder::from_buffered_safetensors(std::fs::read(weights)?, DType::F32, &Device::Cpu)?;
        Ok(Self { tokenizer, model: BertModel::load(weights, &config)?, remembered: Mutex::default() })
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
            if let Some(vector) = self.remembered.lock().unwrap().get(text) {
                return Ok(vector.clone());
            }
            let vector = self.embed(text)?;
            let mut remembered = self.remembered.lock().unwrap();
            if remembered.len() >= MAX_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(text.clone(), vector.clone());
            Ok(vector)
        };
        texts.iter().map(embed).collect()
    }
}

pub fn normalised(vector: Vec<f32>) -> Vector {
    let length = vector.iter().map(|part| part * part).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    vector.into_iter().map(|part| part / length).collect()
}
