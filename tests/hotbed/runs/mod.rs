//! What a run can do in its sandbox, and what it cannot.

mod bad_input;
pub mod caps;
mod charts;
mod displays;
mod files;
mod habits;
mod hints;
mod hostile;
mod installs;
mod interrupts;
mod isolation;
mod live;
mod magics;
mod network;
mod output;
mod parity;
mod reuse;
mod saves;
pub mod sessions;
mod shell;
mod variables;
mod working_folder;
