//! The runner's links to the caller of a job and to the queue.

use tokio::io::AsyncBufRead;
use tokio_util::sync::CancellationToken;

use crate::updates::Updates;

pub type ByteStream = Box<dyn AsyncBufRead + Send + Unpin>;

/// Whoever waits for a run.
pub struct Caller {
    /// The bytes of the inputs that the caller sends itself, one after another.
    pub input_bytes: ByteStream,
    pub updates: Updates,
    pub cancel: CancellationToken,
}

impl Caller {
    /// A caller that sends no inputs and takes no updates.
    pub fn silent(cancel: CancellationToken) -> Self {
        Self { input_bytes: Box::new(tokio::io::empty()), updates: Updates::default(), cancel }
    }
}

/// Is told when a job starts or stops waiting without using the CPU, so that the queue can start another job meanwhile.
pub trait Activity: Sync {
    fn set_waiting(&self, is_waiting: bool);

    /// Whether jobs, this one included, are using all of the processors.
    fn is_host_busy(&self) -> bool;
}
