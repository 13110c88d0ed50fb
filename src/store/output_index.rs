//! A cached index of where each of a run's outputs lies in its pack.
//!
//! A record lists up to 50,000 outputs. Parsing it for each download would make fetching them all quadratic.

use std::sync::Arc;

use indexmap::IndexMap;
use quick_cache::{OptionsBuilder, Weighter};
use serde::Deserialize;

use super::{Query, Store, StoreError};
use crate::model::{Name, Output, Problem, RelativePath, RunSummary};

const CACHE_BYTES: u64 = 48 << 20;
const CACHED_RUNS: usize = 256;
/// The estimated memory per output, not counting its path, which is held twice.
const BYTES_PER_OUTPUT: usize = 300;
/// The record of a run with fewer outputs is quick enough to read again.
const MIN_CACHED_OUTPUTS: usize = 100;

pub type Cache = quick_cache::sync::Cache<Name, Arc<OutputIndex>, ByBytes>;

#[derive(Deserialize)]
#[serde(from = "Listing")]
pub struct OutputIndex {
    /// Each output with its offset in the pack, in the order of the run's record.
    outputs: IndexMap<RelativePath, (Output, u64)>,
    pub pack_bytes: u64,
}

/// The part of a run's record that matters here.
#[derive(Default, Deserialize)]
struct Listing {
    outputs: Vec<Output>,
}

impl From<Listing> for OutputIndex {
    fn from(listing: Listing) -> Self {
        let mut index = Self { outputs: IndexMap::with_capacity(listing.outputs.len()), pack_bytes: 0 };
        for output in listing.outputs {
            let offset = index.pack_bytes;
            index.pack_bytes += output.size;
            index.outputs.insert(output.path.clone(), (output, offset));
        }
        index
    }
}

impl OutputIndex {
    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.outputs.values().map(|(output, _)| output)
    }

    /// Returns an output and its offset in the pack.
    pub fn find(&self, run: &RunSummary, path: &RelativePath) -> Result<&(Output, u64), Problem> {
        self.outputs.get(path).ok_or_else(|| run.lacks_output(path, self.outputs.keys()))
    }
}

#[derive(Clone)]
pub struct ByBytes;

impl Weighter<Name, Arc<OutputIndex>> for ByBytes {
    fn weight(&self, _: &Name, index: &Arc<OutputIndex>) -> u64 {
        index.outputs.keys().map(|path| 2 * path.len() + BYTES_PER_OUTPUT).sum::<usize>() as u64
    }
}

pub fn new_cache() -> Cache {
    let options =
        OptionsBuilder::new().shards(1).estimated_items_capacity(CACHED_RUNS).weight_capacity(CACHE_BYTES).build();
    Cache::with_options(options.expect("they are valid"), ByBytes, Default::default(), Default::default())
}

impl Store {
    /// A run's outputs never change once it has any, so a cached index is never out of date.
    pub async fn output_index(&self, run: &RunSummary) -> Result<Arc<OutputIndex>, StoreError> {
        // The guard makes concurrent callers wait, so that they do not all read the record at once.
        let guard = match self.output_indexes.get_value_or_guard_async(&run.id).await {
            Ok(cached) => return Ok(cached),
            Err(guard) => guard,
        };
        let mut query = Query::new("SELECT record FROM runs WHERE id = ");
        query.push_bind(&*run.id);
        let found = self.fetch_json(&run.workspace, query).await?.pop();
        let index: Arc<OutputIndex> = Arc::new(found.unwrap_or_else(|| Listing::default().into()));
        if index.outputs.len() >= MIN_CACHED_OUTPUTS {
            let _ = guard.insert(index.clone());
        }
        Ok(index)
    }
}
