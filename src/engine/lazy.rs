//! Connects to the engine on first use, so that records can still be read while the engine is down.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::Engine;
use crate::model::Problem;

pub struct LazyEngine {
    owner: String,
    engine: OnceCell<Arc<Engine>>,
}

impl LazyEngine {
    pub fn new(owner: &str) -> Arc<Self> {
        Arc::new(Self { owner: owner.to_owned(), engine: OnceCell::new() })
    }

    /// Connecting also removes the containers that this service left behind when it last ran.
    pub async fn get(&self) -> Result<&Arc<Engine>, Problem> {
        let connect = async || {
            let engine = Engine::connect(&self.owner).await?;
            engine.remove_own().await?;
            Ok(Arc::new(engine))
        };
        self.engine.get_or_try_init(connect).await
    }

    pub fn if_connected(&self) -> Option<&Arc<Engine>> {
        self.engine.get()
    }
}
