//! Whether the host has the memory and disk for another sandbox.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::queue::SlotCount;
use crate::config::{Reserve, usual_slots};
use crate::context::Context;
use crate::engine::Engine;
use crate::store::free_bytes;

pub struct HostCapacity {
    reserve: Reserve,
    pub(super) slots: SlotCount,
    are_slots_set: bool,
    /// None if files are kept in a bucket.
    state_folder: Option<PathBuf>,
    /// Set only if the engine is on this machine, since an engine cannot say how much its machine has free.
    engine_folder: OnceLock<PathBuf>,
}

impl HostCapacity {
    pub fn new(context: &Context) -> Arc<Self> {
        let state_folder = context.config.files.is_none().then(|| context.state_folder.clone());
        Arc::new(Self {
            reserve: context.config.reserve,
            slots: SlotCount::new(context.config.slots.get().into()),
            are_slots_set: context.config.are_slots_set,
            state_folder,
            engine_folder: OnceLock::new(),
        })
    }

    pub fn note_engine(&self, engine: &Engine) {
        // The engine may be in a virtual machine that is smaller than this one, or on a larger server.
        if !self.are_slots_set {
            self.slots.set(usual_slots(engine.cpus() as usize).into());
        }
        let shares_kernel = memory_bytes("MemTotal:").is_some_and(|total| Some(total as i64) == engine.info.mem_total);
        if engine.address.starts_with("unix://") && shares_kernel {
            self.engine_folder.get_or_init(|| engine.info.docker_root_dir.clone().unwrap_or_default().into());
        }
    }

    pub fn has_memory(&self) -> bool {
        self.engine_folder
            .get()
            .and_then(|_| memory_bytes("MemAvailable:"))
            .is_none_or(|free| free >= self.reserve.memory.0)
    }

    /// What the state folder's disk can take before it is down to the reserve.
    pub fn room_for_files(&self) -> u64 {
        self.state_folder.as_deref().map_or(u64::MAX, free_bytes).saturating_sub(self.reserve.disk.0)
    }

    pub fn has_room(&self) -> bool {
        let has_scratch = self.engine_folder.get().is_none_or(|folder| free_bytes(folder) >= self.reserve.disk.0);
        has_scratch && self.room_for_files() > 0 && self.has_memory()
    }
}

fn memory_bytes(label: &str) -> Option<u64> {
    let table = std::fs::read_to_string("/proc/meminfo").ok()?;
    Some(table.split_once(label)?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
