//! What a run can do in its sandbox, and what it cannot.

mod bad_input;
pub mod caps;
mod charts;
mod files;
mod habits;
mod hints;
mod hostile;
mod isolation;
mod network;
mod output;
mod parity;
mod sessions;
mod variables;
