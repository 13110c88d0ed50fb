//! Sessions. One is *awake* while it has a process in a sandbox, and *asleep* while it has only a save in the store.

mod directory;
mod files;
mod forks;
mod room;
mod saver;
mod table;
mod upkeep;
mod waker;

pub use directory::Sessions;
pub use files::SessionFiles;
pub use forks::Forks;
pub use room::Room;
pub use saver::{SANDBOX_GONE, Saver};
pub use table::{Process, SessionHandle, SessionTable, Turn};
pub use upkeep::Upkeep;
pub use waker::{Step, Waker, digests};
