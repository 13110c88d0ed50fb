//! Live sessions, whose processes go on between calls.
//!
//! One is opened or resumed by an empty run, after which its `keeper` holds its sandbox. Each command and each cell is
//! then a run like any other, except in its `execution`. Whoever wants to save or close the session takes its lock as
//! for any session, and the keeper pauses it meanwhile.

mod access;
mod disk;
pub mod execution;
pub mod keeper;
mod lifecycle;
mod output;
mod processes;
pub mod session;

pub use access::LiveAccess;
pub use disk::{Disk, Watch};
pub use lifecycle::LiveSessions;
pub use processes::Processes;
